package plane

import (
	"cmp"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

var (
	priorities = []string{"urgent", "high", "medium", "low", "none"}
	htmlTag    = regexp.MustCompile(`</?[a-zA-Z][^<>]*>`)
)

func newAPIRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /api/v1/users/me", inside(func(c *call) (any, error) { return c.members[0].view(), nil }))
	route := func(pattern string, h handler) {
		r.Add(strings.Replace(pattern, " ", " /api/v1/workspaces/:workspace", 1), inside(h))
	}
	route("GET /members", (*call).listMembers)
	route("GET /projects", func(c *call) (any, error) { return paged(c, c.projects, (*project).view) })
	route("POST /projects", (*call).createProject)

	const p = "/projects/:project"
	route("GET "+p, func(c *call) (any, error) { return c.project.view(), nil })
	route("PATCH "+p, (*call).updateProject)
	route("DELETE "+p, (*call).deleteProject)
	route("POST "+p+"/archive", setArchived(true))
	route("DELETE "+p+"/archive", setArchived(false))
	for _, members := range []string{p + "/members", p + "/project-members"} {
		route("GET "+members, func(c *call) (any, error) { return httpkit.Map(c.project.members, (*member).view), nil })
		route("POST "+members, (*call).addMember)
		route("DELETE "+members+"/:member", (*call).removeMember)
	}
	route("GET "+p+"/states", func(c *call) (any, error) { return paged(c, c.project.states, (*state).view) })
	route("GET "+p+"/states/:state", (*call).getState)
	route("POST "+p+"/states", (*call).createState)
	route("GET "+p+"/labels", func(c *call) (any, error) { return paged(c, nil, (*state).view) })

	for _, issues := range []string{p + "/issues", p + "/work-items"} {
		route("GET "+issues, func(c *call) (any, error) { return paged(c, c.project.issues, c.issueView) })
		route("POST "+issues, (*call).createIssue)
		route("GET "+issues+"/:issue", func(c *call) (any, error) { return c.issueView(c.issue), nil })
		route("PATCH "+issues+"/:issue", (*call).updateIssue)
		route("DELETE "+issues+"/:issue", (*call).deleteIssue)
		route("GET "+issues+"/:issue/comments", func(c *call) (any, error) { return paged(c, c.issue.comments, comment.view) })
		route("POST "+issues+"/:issue/comments", (*call).createComment)
	}

	const cy = p + "/cycles/:cycle"
	route("GET "+p+"/cycles", func(c *call) (any, error) { return paged(c, c.project.cycles, c.cycleView) })
	route("POST "+p+"/cycles", (*call).createCycle)
	route("GET "+cy, func(c *call) (any, error) { return c.cycleView(c.cycle), nil })
	route("PATCH "+cy, (*call).updateCycle)
	route("DELETE "+cy, (*call).deleteCycle)
	route("GET "+cy+"/cycle-issues", func(c *call) (any, error) { return paged(c, c.project.issuesIn(c.cycle), c.issueView) })
	route("POST "+cy+"/cycle-issues", (*call).addToCycle)
	route("DELETE "+cy+"/cycle-issues/:issue", (*call).removeFromCycle)
	return r
}

func (c *call) listMembers() (any, error) {
	return httpkit.Map(c.members, func(m *member) object {
		view := m.view()
		view["role"] = c.role(m)
		return view
	}), nil
}

// richText reads the API's key_html, or else the web form's plain key.
func (c *call) richText(key, current string) string {
	if c.Has(key + "_html") {
		return html.UnescapeString(htmlTag.ReplaceAllString(c.Text(key+"_html"), ""))
	}
	c.Update(&current, key)
	return current
}

// A fieldError is about one field of a request, under whose name the API reports it.
type fieldError struct {
	error
	field string
}

func (e fieldError) Unwrap() error { return e.error }

func taken(field string) error {
	return fieldError{httpkit.Errorf(http.StatusConflict, "The project %s is already taken", field), field}
}

func (c *call) checkProjectFields() error {
	for _, other := range c.projects {
		switch {
		case other == c.project:
		case other.is(c.Text("name")):
			return taken("name")
		case c.Text("identifier") != "" && strings.EqualFold(other.identifier, c.Text("identifier")):
			return taken("identifier")
		}
	}
	return nil
}

func (c *call) createProject() (any, error) {
	if err := cmp.Or(c.Require("name"), c.checkProjectFields()); err != nil {
		return nil, err
	}
	c.project = c.addProject(c.Text("name"), c.Text("identifier"), c.Text("description"))
	return c.project.view(), nil
}

func (c *call) updateProject() (any, error) {
	if c.project.archived() {
		return nil, httpkit.BadRequest("Archived project cannot be updated")
	}
	if err := c.checkProjectFields(); err != nil {
		return nil, err
	}
	c.project.name = cmp.Or(c.Text("name"), c.project.name)
	c.Update(&c.project.identifier, "identifier")
	c.Update(&c.project.description, "description")
	return c.project.view(), nil
}

func (c *call) deleteProject() (any, error) {
	c.projects = httpkit.Without(c.projects, c.project)
	return nil, nil
}

func setArchived(archived bool) handler {
	return func(c *call) (any, error) {
		c.project.archivedAt = (time.Time{})
		if archived {
			c.project.archivedAt = time.Now()
		}
		return nil, nil
	}
}

func (c *call) findMember(key string) (*member, error) {
	return httpkit.Lookup("Member", c.members, func(m *member) bool { return m.is(key) || m.email == key })
}

func (c *call) addMember() (any, error) {
	m, err := c.findMember(cmp.Or(c.Text("member"), c.Text("member_id"), c.Text("email")))
	if err != nil {
		return nil, err
	}
	c.project.join(m)
	return object{"id": m.id, "member": m.id, "role": c.role(m)}, nil
}

func (c *call) removeMember() (any, error) {
	m, err := c.findMember(c.Var("member"))
	c.project.members = httpkit.Without(c.project.members, m)
	return nil, err
}

func (c *call) getState() (any, error) {
	s, err := find("State", c.project.states, c.Var("state"))
	if err != nil {
		return nil, err
	}
	return s.view(), nil
}

func (c *call) createState() (any, error) {
	if err := c.Require("name"); err != nil {
		return nil, err
	}
	other, _ := find("", c.project.states, c.Text("name"))
	if other != nil {
		return nil, httpkit.Errorf(http.StatusConflict, "State with the same name already exists in the project")
	}
	c.Response.WriteHeader(http.StatusOK) // Plane does not answer 201 here.
	s := &state{c.newName(c.Text("name")), cmp.Or(c.Text("group"), "backlog")}
	c.project.states = append(c.project.states, s)
	return s.view(), nil
}

func (c *call) createIssue() (any, error) {
	if err := c.Require("name"); err != nil {
		return nil, err
	}
	c.issue = &issue{named: c.newName(c.Text("name")), priority: "none", state: c.project.states[0], created: time.Now()}
	if _, err := c.updateIssue(); err != nil {
		return nil, err
	}
	c.project.add(c.issue)
	return c.issueView(c.issue), nil
}

// updateIssue works on a copy, so that a refusal changes nothing.
func (c *call) updateIssue() (any, error) {
	i := *c.issue
	err := c.OneOf("priority", priorities...)
	if key := cmp.Or(c.Text("state"), c.Text("state_id")); key != "" && err == nil {
		i.state, err = find("State", c.project.states, key)
	}
	if c.Has("assignees") {
		i.assignees = httpkit.Map(c.List("assignees"), func(key string) *member {
			m, missing := c.findMember(key)
			err = cmp.Or(err, missing)
			return m
		})
	}
	if err != nil {
		return nil, httpkit.BadRequest("%v", err)
	}
	if c.Has("cycle") {
		i.cycle, _ = find("", c.project.cycles, c.Text("cycle"))
	}
	i.name, i.description = cmp.Or(c.Text("name"), i.name), c.richText("description", i.description)
	c.Update(&i.priority, "priority")
	c.Update(&i.targetDate, "target_date")
	*c.issue = i
	return c.issueView(c.issue), nil
}

func (c *call) deleteIssue() (any, error) {
	c.project.issues = httpkit.Without(c.project.issues, c.issue)
	return nil, nil
}

func (c *call) createComment() (any, error) {
	added := comment{c.newName("").id, c.members[0], c.richText("comment", "")}
	if added.text == "" {
		return nil, httpkit.BadRequest("comment_html is missing")
	}
	c.issue.comments = append(c.issue.comments, added)
	return added.view(), nil
}

func (c *call) createCycle() (any, error) {
	if err := c.Require("name"); err != nil {
		return nil, err
	}
	c.cycle = &cycle{named: c.newName(c.Text("name"))}
	c.project.cycles = append(c.project.cycles, c.cycle)
	return c.updateCycle()
}

func (c *call) updateCycle() (any, error) {
	c.cycle.name = cmp.Or(c.Text("name"), c.cycle.name)
	c.Update(&c.cycle.start, "start_date")
	c.Update(&c.cycle.end, "end_date")
	return c.cycleView(c.cycle), nil
}

func (p *project) issuesIn(c *cycle) []*issue {
	return httpkit.Filter(p.issues, func(i *issue) bool { return i.cycle == c })
}

func (c *call) deleteCycle() (any, error) {
	for _, i := range c.project.issuesIn(c.cycle) {
		i.cycle = nil
	}
	c.project.cycles = httpkit.Without(c.project.cycles, c.cycle)
	return nil, nil
}

func (c *call) addToCycle() (any, error) {
	keys := c.List("issues")
	chosen := httpkit.Filter(c.project.issues, func(i *issue) bool { return slices.Contains(keys, i.id) })
	if len(keys) == 0 || len(chosen) != len(keys) {
		return nil, httpkit.BadRequest("issues must list issues of this project")
	}
	for _, i := range chosen {
		i.cycle = c.cycle
	}
	c.Response.WriteHeader(http.StatusOK) // Plane answers with all that the cycle now holds.
	return httpkit.Map(c.project.issuesIn(c.cycle), func(i *issue) object { return object{"issue": i.id, "cycle": c.cycle.id} }), nil
}

func (c *call) removeFromCycle() (any, error) {
	if c.issue.cycle != c.cycle {
		return nil, httpkit.NotFound("Issue")
	}
	c.issue.cycle = nil
	return nil, nil
}
