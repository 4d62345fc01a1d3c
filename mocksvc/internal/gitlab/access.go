package gitlab

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

// A level is a role, by GitLab's number for it.
type level int

const (
	noOne      level = 0
	guest      level = 10
	reporter   level = 20
	developer  level = 30
	maintainer level = 40
	owner      level = 50
	admin      level = 60
)

var levels = map[string]level{
	"none":       noOne,
	"guest":      guest,
	"reporter":   reporter,
	"developer":  developer,
	"maintainer": maintainer,
	"owner":      owner,
	"admin":      admin,
}

func (l level) String() string {
	for name, other := range levels {
		if other == l {
			return name
		}
	}
	return strconv.Itoa(int(l))
}

// authenticate leaves c.user nil for a request with no credentials, and refuses wrong ones.
func (c *call) authenticate() error {
	token := cmp.Or(c.Header.Get("Private-Token"), c.Text("private_token"), c.Text("access_token"))
	if bearer, ok := strings.CutPrefix(c.Header.Get("Authorization"), "Bearer "); ok {
		token = bearer
	}
	name, secret, basic := c.BasicAuth()
	switch {
	case token != "":
		c.user = c.userWithToken(token)
	case basic:
		c.user = cmp.Or(c.userWithPassword(name, secret), c.userWithToken(secret))
	default:
		u := c.userNamed(c.signIn.User(c.Call))
		if u != nil && !u.blocked {
			c.user = u
		}
		return nil
	}
	if c.user == nil {
		return httpkit.Unauthorized()
	}
	return nil
}

func (s *Service) userWithToken(token string) *user {
	return httpkit.First(s.users, func(u *user) bool { return !u.blocked && slices.Contains(u.tokens, token) })
}

func (s *Service) userWithPassword(name, password string) *user {
	return httpkit.First(s.users, func(u *user) bool {
		return !u.blocked && (u.username == name || u.email == name) && password != "" && u.password == password
	})
}

// role is the caller's level in a project. Whoever may see a project is at least its guest.
func (c *call) role(p *project) level {
	switch {
	case c.user != nil && c.user.admin:
		return admin
	case p.members[c.user] != noOne:
		return p.members[c.user]
	case p.visibility == "public" || (p.visibility == "internal" && c.user != nil):
		return guest
	}
	return noOne
}

func signedIn(next handler) handler {
	return func(c *call) (any, error) {
		if c.user == nil {
			return nil, httpkit.Unauthorized()
		}
		return next(c)
	}
}

func adminOnly(next handler) handler {
	return signedIn(func(c *call) (any, error) {
		if !c.user.admin {
			return nil, forbidden("only an administrator can do this")
		}
		return next(c)
	})
}

// inProject finds the route's project, and requires a role in it.
func inProject(need level, next handler) handler {
	return func(c *call) (any, error) {
		name := cmp.Or(c.PathValue("project"), c.PathValue("namespace")+"/"+c.PathValue("path"))
		if err := c.selectProject(name, need); err != nil {
			return nil, err
		}
		return next(c)
	}
}

// selectProject sets c.project, and requires the caller to have a role in it. Without signing in, a caller can only read
// a public project.
func (c *call) selectProject(name string, need level) error {
	c.project = c.projectNamed(name)
	readOnly := c.Method == http.MethodGet || c.Method == http.MethodHead || c.PathValue("service") == repo.UploadPack
	hidden := c.project == nil || c.role(c.project) == noOne
	switch {
	case c.user == nil && (hidden || need > guest || !readOnly):
		return httpkit.Unauthorized()
	case hidden:
		return httpkit.NotFound("Project")
	case c.role(c.project) < need:
		return forbidden("your role in this project is too low")
	}
	return nil
}

// inUnarchivedProject is like inProject, but also refuses an archived project, whose contents cannot be changed.
func inUnarchivedProject(need level, next handler) handler {
	return inProject(need, func(c *call) (any, error) {
		if c.project.archived {
			return nil, forbidden("the project is archived")
		}
		return next(c)
	})
}
