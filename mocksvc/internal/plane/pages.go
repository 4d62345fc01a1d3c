package plane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

const home = "/" + seed.PlaneWorkspace + "/projects/"

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /sign-in", func(c *call) (any, error) { return c.signIn.Page(c.Call), nil })
	r.Add("POST /sign-in", func(c *call) (any, error) { return c.signIn.Submit(c.Call, c.signIn.Verify(c.Call)), nil })
	r.Add("GET /sign-out", func(c *call) (any, error) { return c.signIn.Leave(c.Call), nil })
	for _, path := range []string{"/", "/:workspace", "/:workspace/projects"} {
		r.Add("GET "+path, inside((*call).projectsPage))
	}
	r.Add("POST /:workspace/projects", inside(form((*call).createProject, "issues")))

	route := func(pattern string, h handler) {
		r.Add(strings.Replace(pattern, " ", " /:workspace/projects/:project", 1), inside(h))
	}
	route("GET /", (*call).issuesPage)
	route("GET /issues", (*call).issuesPage)
	route("POST /issues", form((*call).createIssue, "issues"))
	route("GET /issues/:issue", (*call).issuePage)
	route("POST /issues/:issue", form((*call).updateIssue, "issues"))
	route("POST /issues/:issue/comments", form((*call).createComment, "issues"))
	route("POST /issues/:issue/delete", form((*call).deleteIssue, "issues"))
	route("GET /cycles", (*call).cyclesPage)
	route("GET /cycles/:cycle", (*call).issuesPage)
	route("POST /cycles", form((*call).createCycle, "cycles"))
	route("GET /settings/*section", (*call).settingsPage)
	route("POST /settings", form((*call).updateProject, "settings"))
	route("POST /members", form((*call).addMember, "settings"))
	route("POST /members/:member/remove", form((*call).removeMember, "settings"))
	route("POST /archive", form(setArchived(true), "settings"))
	route("POST /restore", form(setArchived(false), "settings"))
	route("POST /delete", form((*call).deleteProject, ""))
	return r
}

// form runs an API handler for a browser, and then goes to a page of the project.
func form(api handler, then string) handler {
	return func(c *call) (any, error) {
		c.TrimReturns()
		if _, err := api(c); err != nil {
			return nil, err
		}
		if !slices.Contains(c.projects, c.project) {
			return httpkit.Redirect(home), nil
		}
		return httpkit.Redirect(c.project.href(then)), nil
	}
}

func (p *project) href(page string) string { return home + p.id + "/" + page + "/" }

func (c *call) page(title string) *httpkit.Page {
	page := (&httpkit.Page{Site: "Plane", Title: title}).Menu(httpkit.Link("Projects", home), httpkit.Link("Sign out", "/sign-out"))
	p := c.project
	if p != nil {
		page.Menu(httpkit.Plain(p.name+":"), httpkit.Link("Issues", p.href("issues")), httpkit.Link("Cycles", p.href("cycles")), httpkit.Link("Settings", p.href("settings")))
	}
	return page
}

func (c *call) projectsPage() (any, error) {
	return c.page("Projects").Table("", httpkit.Map(c.projects, func(p *project) []httpkit.Cell {
		name := p.name
		if p.archived() {
			name += " (archived)"
		}
		return []httpkit.Cell{httpkit.Link(name, p.href("issues")), httpkit.Plain(p.identifier), httpkit.Plain(p.description)}
	}), "Project", "Identifier", "Description").Form("Add project", home, "Create project",
		httpkit.Input("name", "Project name", ""), httpkit.Input("identifier", "Project ID", ""), httpkit.Area("description", "Description", "")), nil
}

func (i *issue) assigneeNames() string {
	return strings.Join(httpkit.Map(i.assignees, (*member).label), ", ")
}

func (c *call) issueFields(i *issue) []httpkit.Field {
	states := httpkit.Map(c.project.states, func(s *state) httpkit.Option { return httpkit.Option{Value: s.name, Label: s.name} })
	return []httpkit.Field{
		httpkit.Input("name", "Title", i.name), httpkit.Area("description", "Description", i.description),
		httpkit.Choice("state", "State", i.state.name, states...), httpkit.Choice("priority", "Priority", i.priority, httpkit.Options(priorities...)...),
		httpkit.Input("assignees", "Assignees (comma-separated)", i.assigneeNames()), httpkit.Input("cycle", "Cycle", i.cycle.label()),
	}
}

func (c *call) issuesPage() (any, error) {
	p := c.project
	title := "Issues"
	issues := c.project.issues
	if c.cycle != nil {
		title = c.cycle.name
		issues = p.issuesIn(c.cycle)
	}
	return c.page(title).Table("", httpkit.Map(issues, func(i *issue) []httpkit.Cell {
		return []httpkit.Cell{
			httpkit.Link(fmt.Sprintf("%s-%d %s", p.identifier, i.number, i.name), p.href("issues/"+i.id)),
			httpkit.Plain(i.state.name), httpkit.Plain(i.priority), httpkit.Plain(i.assigneeNames()), httpkit.Plain(i.cycle.label()),
		}
	}), "Issue", "State", "Priority", "Assignees", "Cycle").
		Form("Add issue", p.href("issues"), "Create issue", c.issueFields(&issue{state: p.states[0], priority: "none", cycle: c.cycle})...), nil
}

func (c *call) issuePage() (any, error) {
	i := c.issue
	here := c.project.href("issues/" + c.issue.id)
	return c.page(i.name).Text("", fmt.Sprintf("State: %s\nPriority: %s\nAssignees: %s", i.state.name, i.priority, i.assigneeNames())).Text("", i.description).
		Table("Comments", httpkit.Map(i.comments, func(m comment) []httpkit.Cell {
			return []httpkit.Cell{httpkit.Plain(m.author.name), httpkit.Plain(m.text)}
		}), "Author", "Comment").
		Form("", here+"comments", "Comment", httpkit.Area("comment", "Add a comment", "")).
		Form("Edit", here, "Update issue", c.issueFields(i)...).Form("", here+"delete", "Delete issue"), nil
}

func (c *call) cyclesPage() (any, error) {
	p := c.project
	return c.page("Cycles").Table("", httpkit.Map(p.cycles, func(cy *cycle) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Link(cy.name, p.href("cycles/"+cy.id)), httpkit.Plain(cy.start), httpkit.Plain(cy.end)}
	}), "Cycle", "Start", "End").Form("Add cycle", p.href("cycles"), "Create cycle",
		httpkit.Input("name", "Title", ""), httpkit.Input("start_date", "Start (YYYY-MM-DD)", ""), httpkit.Input("end_date", "End (YYYY-MM-DD)", "")), nil
}

func (c *call) settingsPage() (any, error) {
	p := c.project
	page := c.page("Settings").Form("General", p.href("settings"), "Update project", httpkit.Input("name", "Project name", p.name), httpkit.Area("description", "Description", p.description))
	page.Table("Members", httpkit.Map(c.members, func(m *member) []httpkit.Cell {
		if slices.Contains(p.members, m) {
			return []httpkit.Cell{httpkit.Plain(m.name), httpkit.Plain("member"), httpkit.Button("Remove "+m.name, p.href("members/"+m.id+"/remove"))}
		}
		return []httpkit.Cell{httpkit.Plain(m.name), httpkit.Plain("not a member"), httpkit.Button("Add "+m.name, p.href("members"), httpkit.Hidden("member", m.id))}
	}), "Name", "Status", "")
	if p.archived() {
		page.Form("Archive", p.href("restore"), "Restore project")
	} else {
		page.Form("Archive", p.href("archive"), "Archive project")
	}
	return page.Text("Delete", "All of the project's data is removed for good.").Form("", p.href("delete"), "Delete project"), nil
}
