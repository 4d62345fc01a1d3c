package plane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

const projectsPath = "/" + seed.PlaneWorkspace + "/projects/"

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	httpkit.AddSignInRoutes(r, "/sign-in", "/sign-out")
	for _, path := range []string{"/", "/:workspace", "/:workspace/projects"} {
		r.Add("GET "+path, inWorkspace((*call).projectsPage))
	}
	r.Add("POST /:workspace/projects", inWorkspace(form((*call).createProject, "issues")))

	route := func(pattern string, h handler) {
		r.Add(httpkit.Prefixed("/:workspace/projects/:project", pattern), inWorkspace(h))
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
	route("POST /archive", form((*call).archiveProject, "settings"))
	route("POST /restore", form((*call).restoreProject, "settings"))
	route("POST /delete", form((*call).deleteProject, ""))
	return r
}

// form runs an API handler for a browser's form, and then redirects to a page of the project, if the project still
// exists.
func form(api handler, nextPage string) handler {
	return func(c *call) (any, error) {
		c.NormalizeNewlines()
		if _, err := api(c); err != nil {
			return nil, err
		}
		if !slices.Contains(c.projects, c.project) {
			return httpkit.Redirect(projectsPath), nil
		}
		return httpkit.Redirect(c.project.href(nextPage)), nil
	}
}

func (p *project) href(page string) string { return projectsPath + p.id + "/" + page + "/" }

func (c *call) newPage(title string) *httpkit.Page {
	page := &httpkit.Page{Site: "Plane", Title: title}
	page.Menu(httpkit.Link("Projects", projectsPath), httpkit.Link("Sign out", "/sign-out"))
	p := c.project
	if p != nil {
		page.Menu(
			httpkit.Cell{Text: p.name + ":"},
			httpkit.Link("Issues", p.href("issues")),
			httpkit.Link("Cycles", p.href("cycles")),
			httpkit.Link("Settings", p.href("settings")))
	}
	return page
}

func (c *call) projectsPage() (any, error) {
	page := c.newPage("Projects")
	table := page.Table("", "Project", "Identifier", "Description")
	for _, p := range c.projects {
		name := p.name
		if p.archived() {
			name += " (archived)"
		}
		table.Row(httpkit.Link(name, p.href("issues")), p.identifier, p.description)
	}
	page.Form("Add project", projectsPath, "Create project",
		httpkit.Input("name", "Project name", ""),
		httpkit.Input("identifier", "Project ID", ""),
		httpkit.TextArea("description", "Description", ""))
	return page, nil
}

func (i *issue) assigneeNames() string {
	return strings.Join(httpkit.Map(i.assignees, (*member).label), ", ")
}

func (c *call) issueFields(i *issue) []httpkit.Field {
	states := httpkit.Map(c.project.states, func(s *state) httpkit.Option {
		return httpkit.Option{
			Value: s.name,
			Label: s.name,
		}
	})
	return []httpkit.Field{
		httpkit.Input("name", "Title", i.name),
		httpkit.TextArea("description", "Description", i.description),
		httpkit.Radio("state", "State", i.state.name, states...),
		httpkit.Radio("priority", "Priority", i.priority, httpkit.Options(priorities...)...),
		httpkit.Input("assignees", "Assignees (comma-separated)", i.assigneeNames()),
		httpkit.Input("cycle", "Cycle", i.cycle.label()),
	}
}

func (c *call) issuesPage() (any, error) {
	p := c.project
	page := c.newPage("Issues")
	issues := p.issues
	if c.cycle != nil {
		page.Title = c.cycle.name
		issues = p.issuesIn(c.cycle)
	}
	table := page.Table("", "Issue", "State", "Priority", "Assignees", "Cycle")
	for _, i := range issues {
		title := fmt.Sprintf("%s-%d %s", p.identifier, i.number, i.name)
		table.Row(httpkit.Link(title, p.href("issues/"+i.id)), i.state.name, i.priority, i.assigneeNames(), i.cycle.label())
	}
	blank := &issue{state: p.states[0], priority: "none", cycle: c.cycle}
	page.Form("Add issue", p.href("issues"), "Create issue", c.issueFields(blank)...)
	return page, nil
}

func (c *call) issuePage() (any, error) {
	i := c.issue
	here := c.project.href("issues/" + i.id)
	page := c.newPage(i.name)
	page.Text("", fmt.Sprintf("State: %s\nPriority: %s\nAssignees: %s", i.state.name, i.priority, i.assigneeNames()))
	page.Text("", i.description)
	table := page.Table("Comments", "Author", "Comment")
	for _, comment := range i.comments {
		table.Row(comment.author.name, comment.text)
	}
	page.Form("", here+"comments", "Comment", httpkit.TextArea("comment", "Add a comment", ""))
	page.Form("Edit", here, "Update issue", c.issueFields(i)...)
	page.Form("", here+"delete", "Delete issue")
	return page, nil
}

func (c *call) cyclesPage() (any, error) {
	p := c.project
	page := c.newPage("Cycles")
	table := page.Table("", "Cycle", "Start", "End")
	for _, cycle := range p.cycles {
		table.Row(httpkit.Link(cycle.name, p.href("cycles/"+cycle.id)), cycle.start, cycle.end)
	}
	page.Form("Add cycle", p.href("cycles"), "Create cycle",
		httpkit.Input("name", "Title", ""),
		httpkit.Input("start_date", "Start (YYYY-MM-DD)", ""),
		httpkit.Input("end_date", "End (YYYY-MM-DD)", ""))
	return page, nil
}

func (c *call) settingsPage() (any, error) {
	p := c.project
	page := c.newPage("Settings")
	page.Form("General", p.href("settings"), "Update project",
		httpkit.Input("name", "Project name", p.name),
		httpkit.TextArea("description", "Description", p.description))
	table := page.Table("Members", "Name", "Status", "")
	for _, m := range c.members {
		if slices.Contains(p.members, m) {
			table.Row(m.name, "member", httpkit.Button("Remove "+m.name, p.href("members/"+m.id+"/remove")))
		} else {
			table.Row(m.name, "not a member", httpkit.Button("Add "+m.name, p.href("members"), httpkit.Hidden("member", m.id)))
		}
	}
	if p.archived() {
		page.Form("Archive", p.href("restore"), "Restore project")
	} else {
		page.Form("Archive", p.href("archive"), "Archive project")
	}
	page.Text("Delete", "All of the project's data is removed for good.")
	page.Form("", p.href("delete"), "Delete project")
	return page, nil
}
