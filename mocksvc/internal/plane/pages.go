package plane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/web"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

const home = "/" + seed.PlaneWorkspace + "/projects/"

func newPageRoutes() *web.Router[*call] {
	r := &web.Router[*call]{}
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
			return web.Redirect(home), nil
		}
		return web.Redirect(c.project.href(then)), nil
	}
}

func (p *project) href(page string) string { return home + p.id + "/" + page + "/" }

func (c *call) page(title string) *web.Page {
	page := (&web.Page{Site: "Plane", Title: title}).Menu(web.Link("Projects", home), web.Link("Sign out", "/sign-out"))
	p := c.project
	if p != nil {
		page.Menu(web.Plain(p.name+":"), web.Link("Issues", p.href("issues")), web.Link("Cycles", p.href("cycles")), web.Link("Settings", p.href("settings")))
	}
	return page
}

func (c *call) projectsPage() (any, error) {
	return c.page("Projects").Table("", web.Map(c.projects, func(p *project) []web.Cell {
		name := p.name
		if p.archived() {
			name += " (archived)"
		}
		return []web.Cell{web.Link(name, p.href("issues")), web.Plain(p.identifier), web.Plain(p.description)}
	}), "Project", "Identifier", "Description").Form("Add project", home, "Create project",
		web.Input("name", "Project name", ""), web.Input("identifier", "Project ID", ""), web.Area("description", "Description", "")), nil
}

func (i *issue) assigneeNames() string {
	return strings.Join(web.Map(i.assignees, (*member).label), ", ")
}

func (c *call) issueFields(i *issue) []web.Field {
	states := web.Map(c.project.states, func(s *state) web.Option { return web.Option{Value: s.name, Label: s.name} })
	return []web.Field{
		web.Input("name", "Title", i.name), web.Area("description", "Description", i.description),
		web.Choice("state", "State", i.state.name, states...), web.Choice("priority", "Priority", i.priority, web.Options(priorities...)...),
		web.Input("assignees", "Assignees (comma-separated)", i.assigneeNames()), web.Input("cycle", "Cycle", i.cycle.label()),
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
	return c.page(title).Table("", web.Map(issues, func(i *issue) []web.Cell {
		return []web.Cell{
			web.Link(fmt.Sprintf("%s-%d %s", p.identifier, i.number, i.name), p.href("issues/"+i.id)),
			web.Plain(i.state.name), web.Plain(i.priority), web.Plain(i.assigneeNames()), web.Plain(i.cycle.label()),
		}
	}), "Issue", "State", "Priority", "Assignees", "Cycle").
		Form("Add issue", p.href("issues"), "Create issue", c.issueFields(&issue{state: p.states[0], priority: "none", cycle: c.cycle})...), nil
}

func (c *call) issuePage() (any, error) {
	i := c.issue
	here := c.project.href("issues/" + c.issue.id)
	return c.page(i.name).Text("", fmt.Sprintf("State: %s\nPriority: %s\nAssignees: %s", i.state.name, i.priority, i.assigneeNames())).Text("", i.description).
		Table("Comments", web.Map(i.comments, func(m comment) []web.Cell { return []web.Cell{web.Plain(m.author.name), web.Plain(m.text)} }), "Author", "Comment").
		Form("", here+"comments", "Comment", web.Area("comment", "Add a comment", "")).
		Form("Edit", here, "Update issue", c.issueFields(i)...).Form("", here+"delete", "Delete issue"), nil
}

func (c *call) cyclesPage() (any, error) {
	p := c.project
	return c.page("Cycles").Table("", web.Map(p.cycles, func(cy *cycle) []web.Cell {
		return []web.Cell{web.Link(cy.name, p.href("cycles/"+cy.id)), web.Plain(cy.start), web.Plain(cy.end)}
	}), "Cycle", "Start", "End").Form("Add cycle", p.href("cycles"), "Create cycle",
		web.Input("name", "Title", ""), web.Input("start_date", "Start (YYYY-MM-DD)", ""), web.Input("end_date", "End (YYYY-MM-DD)", "")), nil
}

func (c *call) settingsPage() (any, error) {
	p := c.project
	page := c.page("Settings").Form("General", p.href("settings"), "Update project", web.Input("name", "Project name", p.name), web.Area("description", "Description", p.description))
	page.Table("Members", web.Map(c.members, func(m *member) []web.Cell {
		if slices.Contains(p.members, m) {
			return []web.Cell{web.Plain(m.name), web.Plain("member"), web.Button("Remove "+m.name, p.href("members/"+m.id+"/remove"))}
		}
		return []web.Cell{web.Plain(m.name), web.Plain("not a member"), web.Button("Add "+m.name, p.href("members"), web.Hidden("member", m.id))}
	}), "Name", "Status", "")
	if p.archived() {
		page.Form("Archive", p.href("restore"), "Restore project")
	} else {
		page.Form("Archive", p.href("archive"), "Archive project")
	}
	return page.Text("Delete", "All of the project's data is removed for good.").Form("", p.href("delete"), "Delete project"), nil
}
