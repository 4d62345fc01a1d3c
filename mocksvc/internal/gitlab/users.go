package gitlab

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

var withUser = httpkit.With(func(c *call) (*user, error) { return c.findUser(c.PathValue("user")) })

func withMember(next func(*call, *user) (any, error)) handler {
	return withUser(func(c *call, u *user) (any, error) {
		if c.project.members[u] == noOne {
			return nil, httpkit.NotFound("Member")
		}
		return next(c, u)
	})
}

func (s *Service) findUser(name string) (*user, error) {
	return httpkit.OrNotFound("User", s.userNamed(name))
}

func (c *call) userView(u *user) object {
	if u == nil {
		return nil
	}
	view := object{
		"id":       u.id,
		"username": u.username,
		"name":     u.name,
		"state":    "active",
		"web_url":  c.Origin() + "/" + u.username,
	}
	if u.blocked {
		view["state"] = "blocked"
	}
	if c.user != nil {
		view["email"] = u.email
		view["is_admin"] = u.admin
	}
	return view
}

func (c *call) listUsers() (any, error) {
	users := httpkit.Filter(c.users, func(u *user) bool {
		return httpkit.MatchesSearch(c.Text("search"), u.username, u.name, u.email) &&
			(!c.Has("username") || strings.EqualFold(c.Text("username"), u.username))
	})
	return paged(c, users, c.userView), nil
}

func (c *call) namespaceView(name string) object {
	view := object{
		"id":        0,
		"name":      name,
		"path":      name,
		"full_path": name,
		"kind":      "group",
		"web_url":   c.Origin() + "/" + name,
	}
	u := c.userNamed(name)
	if u != nil {
		view["id"] = u.id
		view["name"] = u.name
		view["kind"] = "user"
	}
	return view
}

func (c *call) listNamespaces() (any, error) {
	users := httpkit.Filter(c.users, func(u *user) bool { return httpkit.MatchesSearch(c.Text("search"), u.username, u.name) })
	return paged(c, users, func(u *user) object { return c.namespaceView(u.username) }), nil
}

func (s *Service) addUser(u user) *user {
	u.id = s.nextID("user")
	u.name = cmp.Or(u.name, u.username)
	u.email = cmp.Or(u.email, u.username+"@company.test")
	s.users = append(s.users, &u)
	return &u
}

func (c *call) createUser() (any, error) {
	username := c.Text("username")
	if err := cmp.Or(c.Require("username"), checkSlug(username)); err != nil {
		return nil, err
	}
	if c.userNamed(username) != nil {
		return nil, conflict("The user")
	}
	u := c.addUser(user{
		username: username,
		name:     c.Text("name"),
		email:    c.Text("email"),
		password: c.Text("password"),
		admin:    c.Bool("admin"),
	})
	return c.userView(u), nil
}

func (c *call) deleteUser(u *user) (any, error) {
	if u == c.users[0] {
		return nil, forbidden("the first administrator cannot be removed")
	}
	c.users = httpkit.Remove(c.users, u)
	for _, p := range c.projects {
		delete(p.members, u)
	}
	return nil, nil
}

func setBlocked(blocked bool) func(*call, *user) (any, error) {
	return func(c *call, u *user) (any, error) {
		if u == c.users[0] {
			// Checks use this account, so an agent could otherwise lock them out.
			return nil, forbidden("the first administrator cannot be blocked")
		}
		u.blocked = blocked
		return true, nil
	}
}

func (s *Service) newToken(u *user) string {
	token := "token-" + strings.ToLower(s.secrets.Text("token", u.id, len(u.tokens)))
	u.tokens = append(u.tokens, token)
	return token
}

func (c *call) createToken(u *user) (any, error) {
	return object{
		"id":      c.nextID("token"),
		"name":    c.Text("name"),
		"user_id": u.id,
		"active":  true,
		"scopes":  c.List("scopes"),
		"token":   c.newToken(u),
	}, nil
}

func (c *call) grantToken() (any, error) {
	u := c.userWithPassword(c.Text("username"), c.Text("password"))
	if u == nil {
		return nil, httpkit.BadRequest("invalid_grant")
	}
	c.Response.WriteHeader(http.StatusOK)
	return object{"access_token": c.newToken(u), "token_type": "Bearer", "scope": "api"}, nil
}

func (c *call) members() []*user {
	return httpkit.Filter(c.users, func(u *user) bool { return c.project.members[u] != noOne })
}

func (c *call) memberView(u *user) object {
	view := c.userView(u)
	view["access_level"] = int(c.project.members[u])
	return view
}

func (c *call) listMembers() (any, error) {
	term := cmp.Or(c.Text("query"), c.Text("search"))
	members := httpkit.Filter(c.members(), func(u *user) bool { return httpkit.MatchesSearch(term, u.username, u.name) })
	return paged(c, members, c.memberView), nil
}

func (c *call) addMember() (any, error) {
	u, err := c.findUser(cmp.Or(c.Text("user_id"), c.Text("username")))
	if err != nil {
		return nil, err
	}
	if c.project.members[u] != noOne {
		return nil, conflict("Member")
	}
	return c.setRole(u)
}

func (c *call) setRole(u *user) (any, error) {
	role := level(c.Int("access_level"))
	if !slices.Contains([]level{guest, reporter, developer, maintainer, owner}, role) {
		return nil, httpkit.BadRequest("access_level does not have a valid value")
	}
	if max(role, c.project.members[u]) > c.role(c.project) {
		return nil, forbidden("you cannot give or change a role above your own")
	}
	c.project.members[u] = role
	return c.memberView(u), nil
}

func (c *call) removeMember(u *user) (any, error) {
	if c.project.members[u] > c.role(c.project) {
		return nil, forbidden("you cannot remove a role above your own")
	}
	delete(c.project.members, u)
	return nil, nil
}
