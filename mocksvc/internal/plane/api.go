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
	r.Add("GET /api/v1/users/me", inWorkspace(func(c *call) (any, error) { return c.members[0].view(), nil }))
	route := func(pattern string, h handler) {
		r.Add(httpkit.Prefixed("/api/v1/workspaces/:workspace", pattern), inWorkspace(h))
	}
	route("GET /members", (*call).listMembers)
	route("GET /projects", func(c *call) (any, error) { return paged(c, c.projects, (*project).view) })
	route("POST /projects", (*call).createProject)

	const projectPath = "/projects/:project"
	route("GET "+projectPath, func(c *call) (any, error) { return c.project.view(), nil })
	route("PATCH "+projectPath, (*call).updateProject)
	route("DELETE "+projectPath, (*call).deleteProject)
	route("POST "+projectPath+"/archive", (*call).archiveProject)
	route("DELETE "+projectPath+"/archive", (*call).restoreProject)
	for _, members := range []string{projectPath + "/members", projectPath + "/project-members"} {
		route("GET "+members, func(c *call) (any, error) { return httpkit.Map(c.project.members, (*member).view), nil })
		route("POST "+members, (*call).addMember)
		route("DELETE "+members+"/:member", (*call).removeMember)
	}
	route("GET "+projectPath+"/states", func(c *call) (any, error) { return paged(c, c.project.states, (*state).view) })
	route("GET "+projectPath+"/states/:state", (*call).getState)
	route("POST "+projectPath+"/states", (*call).createState)
	route("GET "+projectPath+"/labels", func(c *call) (any, error) { return paged(c, nil, (*state).view) })

	for _, issues := range []string{projectPath + "/issues", projectPath + "/work-items"} {
		route("GET "+issues, func(c *call) (any, error) { return paged(c, c.project.issues, c.issueView) })
		route("POST "+issues, (*call).createIssue)
		route("GET "+issues+"/:issue", func(c *call) (any, error) { return c.issueView(c.issue), nil })
		route("PATCH "+issues+"/:issue", (*call).updateIssue)
		route("DELETE "+issues+"/:issue", (*call).deleteIssue)
		route("GET "+issues+"/:issue/comments", func(c *call) (any, error) { return paged(c, c.issue.comments, comment.view) })
		route("POST "+issues+"/:issue/comments", (*call).createComment)
	}

	const cyclePath = projectPath + "/cycles/:cycle"
	route("GET "+projectPath+"/cycles", func(c *call) (any, error) { return paged(c, c.project.cycles, c.cycleView) })
	route("POST "+projectPath+"/cycles", (*call).createCycle)
	route("GET "+cyclePath, func(c *call) (any, error) { return c.cycleView(c.cycle), nil })
	route("PATCH "+cyclePath, (*call).updateCycle)
	route("DELETE "+cyclePath, (*call).deleteCycle)
	route("GET "+cyclePath+"/cycle-issues", func(c *call) (any, error) {
		return paged(c, c.project.issuesIn(c.cycle), c.issueView)
	})
	route("POST "+cyclePath+"/cycle-issues", (*call).addToCycle)
	route("DELETE "+cyclePath+"/cycle-issues/:issue", (*call).removeFromCycle)
	return r
}

func (c *call) listMembers() (any, error) {
	return httpkit.Map(c.members, func(m *member) object {
		view := m.view()
		view["role"] = c.role(m)
		return view
	}), nil
}

// richText reads a text that the API sends as HTML under key+"_html", and a web form as plain text under key. It returns
// current if the request has neither.
func (c *call) richText(key, current string) string {
	if c.Has(key + "_html") {
		return html.UnescapeString(htmlTag.ReplaceAllString(c.Text(key+"_html"), ""))
	}
	c.SetIfGiven(&current, key)
	return current
}

// A fieldError is about one field of a request, under whose name the API reports it.
type fieldError struct {
	error
	field string
}

func (e fieldError) Unwrap() error { return e.error }

func alreadyTaken(field string) error {
	return fieldError{error: httpkit.Errorf(http.StatusConflict, "The project %s is already taken", field), field: field}
}

func (c *call) checkProjectFields() error {
	for _, other := range c.projects {
		switch {
		case other == c.project:
		case other.matches(c.Text("name")):
			return alreadyTaken("name")
		case c.Text("identifier") != "" && strings.EqualFold(other.identifier, c.Text("identifier")):
			return alreadyTaken("identifier")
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
	c.SetIfGiven(&c.project.identifier, "identifier")
	c.SetIfGiven(&c.project.description, "description")
	return c.project.view(), nil
}

func (c *call) deleteProject() (any, error) {
	c.projects = httpkit.Remove(c.projects, c.project)
	return nil, nil
}

func (c *call) archiveProject() (any, error) {
	c.project.archivedAt = time.Now()
	return nil, nil
}

func (c *call) restoreProject() (any, error) {
	c.project.archivedAt = time.Time{}
	return nil, nil
}

func (c *call) findMember(key string) (*member, error) {
	return httpkit.Lookup("Member", c.members, func(m *member) bool { return m.matches(key) || m.email == key })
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
	m, err := c.findMember(c.PathValue("member"))
	c.project.members = httpkit.Remove(c.project.members, m)
	return nil, err
}

func (c *call) getState() (any, error) {
	s, err := find("State", c.project.states, c.PathValue("state"))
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
	s := c.addState(c.project, c.Text("name"), cmp.Or(c.Text("group"), "backlog"))
	return s.view(), nil
}

func (c *call) createIssue() (any, error) {
	if err := c.Require("name"); err != nil {
		return nil, err
	}
	c.issue = &issue{named: c.newNamed(c.Text("name")), priority: "none", state: c.project.states[0], created: time.Now()}
	if _, err := c.updateIssue(); err != nil {
		return nil, err
	}
	c.project.addIssue(c.issue)
	return c.issueView(c.issue), nil
}

// updateIssue works on a copy, so that a refusal changes nothing.
func (c *call) updateIssue() (any, error) {
	if err := c.CheckOneOf("priority", priorities...); err != nil {
		return nil, err
	}
	i := *c.issue
	stateKey := cmp.Or(c.Text("state"), c.Text("state_id"))
	if stateKey != "" {
		found, err := find("State", c.project.states, stateKey)
		if err != nil {
			return nil, httpkit.BadRequest("%v", err)
		}
		i.state = found
	}
	if c.Has("assignees") {
		i.assignees = nil
		for _, key := range c.List("assignees") {
			m, err := c.findMember(key)
			if err != nil {
				return nil, httpkit.BadRequest("%v", err)
			}
			i.assignees = append(i.assignees, m)
		}
	}
	if c.Has("cycle") {
		i.cycle, _ = find("", c.project.cycles, c.Text("cycle"))
	}
	i.name = cmp.Or(c.Text("name"), i.name)
	i.description = c.richText("description", i.description)
	c.SetIfGiven(&i.priority, "priority")
	c.SetIfGiven(&i.targetDate, "target_date")
	*c.issue = i
	return c.issueView(c.issue), nil
}

func (c *call) deleteIssue() (any, error) {
	c.project.issues = httpkit.Remove(c.project.issues, c.issue)
	return nil, nil
}

func (c *call) createComment() (any, error) {
	added := comment{id: c.newNamed("").id, author: c.members[0], text: c.richText("comment", "")}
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
	c.cycle = &cycle{named: c.newNamed(c.Text("name"))}
	c.project.cycles = append(c.project.cycles, c.cycle)
	return c.updateCycle()
}

func (c *call) updateCycle() (any, error) {
	c.cycle.name = cmp.Or(c.Text("name"), c.cycle.name)
	c.SetIfGiven(&c.cycle.start, "start_date")
	c.SetIfGiven(&c.cycle.end, "end_date")
	return c.cycleView(c.cycle), nil
}

func (p *project) issuesIn(c *cycle) []*issue {
	return httpkit.Filter(p.issues, func(i *issue) bool { return i.cycle == c })
}

func (c *call) deleteCycle() (any, error) {
	for _, i := range c.project.issuesIn(c.cycle) {
		i.cycle = nil
	}
	c.project.cycles = httpkit.Remove(c.project.cycles, c.cycle)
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
	c.Response.WriteHeader(http.StatusOK) // Plane answers 200, with all of the cycle's issues.
	return httpkit.Map(c.project.issuesIn(c.cycle), func(i *issue) object {
		return object{"issue": i.id, "cycle": c.cycle.id}
	}), nil
}

func (c *call) removeFromCycle() (any, error) {
	if c.issue.cycle != c.cycle {
		return nil, httpkit.NotFound("Issue")
	}
	c.issue.cycle = nil
	return nil, nil
}
