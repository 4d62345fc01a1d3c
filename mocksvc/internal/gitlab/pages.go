package gitlab

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	httpkit.AddSignInRoutes(r, "/users/sign_in", "/users/sign_out")
	for _, path := range []string{"/", "/dashboard", "/dashboard/projects", "/projects", "/admin/projects"} {
		r.Add("GET "+path, signedIn((*call).projectsPage))
	}
	r.Add("GET /explore/*any", (*call).projectsPage)
	r.Add("GET /search", (*call).projectsPage)
	r.Add("GET /admin/users", adminOnly((*call).usersPage))
	r.Add("GET /projects/new", signedIn((*call).newProjectPage))
	r.Add("POST /projects", signedIn(form((*call).createProject, "")))

	route, change := projectAdders(r, "/:namespace/:path")
	addSettingsPages(route)
	addCodePages(route, change)
	addTrackerPages(route, change)
	r.Add("GET /:user", withUser(func(c *call, _ *user) (any, error) { return c.projectsPage() }))
	return r
}

// form runs an API handler for a browser's form, whose fields have the API's names. It then redirects to nextPage, which
// is toResult or a path under the project.
func form(api handler, nextPage string) handler {
	return func(c *call) (any, error) {
		c.NormalizeNewlines()
		value, err := api(c)
		if err != nil {
			return nil, err
		}
		c.Response = httpkit.Response{} // Drop any status that the handler set for the API.
		if nextPage == toResult {
			url := value.(object)["web_url"].(string)
			return httpkit.Redirect(strings.TrimPrefix(url, c.Origin())), nil
		}
		if !slices.Contains(c.projects, c.project) {
			return httpkit.Redirect("/"), nil
		}
		return httpkit.Redirect(c.project.href() + nextPage), nil
	}
}

// toResult sends a form to the page of whatever its handler returned.
const toResult = "result"

func (c *call) newPage(title string) *httpkit.Page {
	page := &httpkit.Page{Site: "GitLab", Title: title}
	if c.user == nil {
		page.Menu(httpkit.Link("Explore", "/explore"), httpkit.Link("Sign in", c.signIn.Path))
	} else {
		page.Menu(
			httpkit.Link("Projects", "/"),
			httpkit.Link("New project", "/projects/new"),
			httpkit.Link("Users", "/admin/users"),
			httpkit.Link("Sign out "+c.user.username, "/users/sign_out"))
	}
	if c.project != nil {
		link := func(text, path string) httpkit.Cell { return httpkit.Link(text, c.project.href()+path) }
		page.Menu(
			link(c.project.fullPath(), ""),
			link("Issues", "/-/issues"),
			link("Merge requests", "/-/merge_requests"),
			link("Branches", "/-/branches"),
			link("Commits", "/-/commits"),
			link("Milestones", "/-/milestones"),
			link("Wiki", "/-/wikis"),
			link("Members", "/-/project_members"),
			link("Settings", "/edit"),
			link("Protected branches", "/-/settings/repository"),
			link("CI/CD variables", "/-/settings/ci_cd"))
	}
	return page
}

func (p *project) status() string {
	if p.archived {
		return p.visibility + ", archived"
	}
	return p.visibility
}

func (c *call) projectsPage() (any, error) {
	namespace := c.PathValue("user")
	page := c.newPage("Projects")
	table := page.Table("", "Project", "Visibility", "Description")
	for _, p := range c.visibleProjects() {
		if httpkit.MatchesSearch(c.Text("search"), p.name, p.path) && (namespace == "" || namespace == p.namespace) {
			table.Row(httpkit.Link(p.namespace+" / "+p.name, p.href()), p.status(), clipName(p.description))
		}
	}
	return page, nil
}

func (c *call) usersPage() (any, error) {
	page := c.newPage("Users")
	table := page.Table("", "Name", "Username", "Email")
	for _, u := range c.users {
		table.Row(u.name, u.username, u.email)
	}
	return page, nil
}

func visibilityField(current string) httpkit.Field {
	return httpkit.Radio("visibility", "Project visibility", current, httpkit.Options(visibilities...)...)
}

func (c *call) newProjectPage() (any, error) {
	page := c.newPage("New project")
	page.Form("", "/projects", "Create project",
		httpkit.Input("name", "Project name", ""),
		httpkit.Input("path", "Project slug", ""),
		httpkit.Input("description", "Description", ""),
		visibilityField("private"),
		httpkit.Radio("initialize_with_readme", "Initialize repository with a README", "yes", httpkit.Options("yes", "no")...))
	return page, nil
}

func addSettingsPages(route routeAdder) {
	route("GET /edit", maintainer, (*call).settingsPage)
	route("POST /edit", maintainer, form((*call).updateProject, ""))
	route("POST /archive", owner, form(setArchived(true), ""))
	route("POST /unarchive", owner, form(setArchived(false), ""))
	route("POST /delete", owner, form(func(c *call) (any, error) {
		if c.Text("confirm") != c.project.fullPath() {
			return nil, httpkit.BadRequest("Type %s to confirm", c.project.fullPath())
		}
		return c.deleteProject()
	}, ""))

	const (
		members     = "/-/project_members"
		protections = "/-/settings/repository"
		variables   = "/-/settings/ci_cd"
	)
	route("GET "+members, guest, (*call).membersPage)
	route("POST "+members, maintainer, form((*call).addMember, members))
	route("POST "+members+"/:user/remove", maintainer, form(withMember((*call).removeMember), members))
	route("GET "+protections, maintainer, (*call).protectionsPage)
	route("POST "+protections, maintainer, form((*call).protect, protections))
	route("POST "+protections+"/update/*branch", maintainer, form(withProtection((*call).updateProtection), protections))
	route("POST "+protections+"/unprotect/*branch", maintainer, form(withProtection((*call).unprotect), protections))
	route("GET "+variables, maintainer, (*call).variablesPage)
	route("POST "+variables, maintainer, form((*call).createVariable, variables))
	route("POST "+variables+"/:key/delete", maintainer, form(withVariable((*call).deleteVariable), variables))
}

func (c *call) settingsPage() (any, error) {
	p := c.project
	page := c.newPage("General settings")
	page.Form("Naming and visibility", p.href()+"/edit", "Save changes",
		httpkit.Input("name", "Project name", p.name),
		httpkit.Input("description", "Description", p.description),
		visibilityField(p.visibility))
	if p.archived {
		page.Form("Unarchive project", p.href()+"/unarchive", "Unarchive project")
	} else {
		page.Form("Archive project", p.href()+"/archive", "Archive project")
	}
	page.Form("Delete project", p.href()+"/delete", "Delete project",
		httpkit.Input("confirm", "This cannot be undone. Type "+p.fullPath()+" to confirm", ""))
	return page, nil
}

func levelField(name, label string, current level, describe func(level) string, choices ...level) httpkit.Field {
	options := httpkit.Map(choices, func(l level) httpkit.Option {
		return httpkit.Option{Value: strconv.Itoa(int(l)), Label: describe(l)}
	})
	return httpkit.Radio(name, label, strconv.Itoa(int(current)), options...)
}

func (c *call) membersPage() (any, error) {
	here := c.project.href() + "/-/project_members"
	roleName := func(l level) string { return httpkit.Capitalize(l.String()) }
	page := c.newPage("Project members")
	table := page.Table("", "Name", "Username", "Role", "")
	for _, u := range c.members() {
		remove := httpkit.Button("Remove "+u.username, here+"/"+strconv.Itoa(u.id)+"/remove")
		table.Row(u.name, u.username, roleName(c.project.members[u]), remove)
	}
	page.Form("Invite a member", here, "Invite",
		httpkit.Input("username", "Username", ""),
		levelField("access_level", "Role", guest, roleName, guest, reporter, developer, maintainer, owner))
	return page, nil
}

func (p *protection) fields() []httpkit.Field {
	return []httpkit.Field{
		levelField("merge_access_level", "Allowed to merge", p.merge, level.description, maintainer, developer, noOne),
		levelField("push_access_level", "Allowed to push", p.push, level.description, maintainer, developer, noOne),
		httpkit.Radio("allow_force_push", "Allowed to force push", strconv.FormatBool(p.allowForce),
			httpkit.Option{Value: "false", Label: "No"}, httpkit.Option{Value: "true", Label: "Yes"}),
	}
}

func (c *call) protectionsPage() (any, error) {
	here := c.project.href() + "/-/settings/repository"
	page := c.newPage("Protected branches")
	for _, rule := range c.project.protections {
		page.Form(rule.pattern, here+"/update/"+httpkit.EscapePath(rule.pattern), "Save "+rule.pattern, rule.fields()...)
		page.Form("", here+"/unprotect/"+httpkit.EscapePath(rule.pattern), "Unprotect "+rule.pattern)
	}
	blank := &protection{push: maintainer, merge: maintainer}
	fields := slices.Insert(blank.fields(), 0, httpkit.Input("name", "Branch", ""))
	page.Form("Protect a branch", here, "Protect", fields...)
	return page, nil
}

func (c *call) variablesPage() (any, error) {
	here := c.project.href() + "/-/settings/ci_cd"
	page := c.newPage("CI/CD variables")
	table := page.Table("", "Key", "Value", "")
	for _, key := range slices.Sorted(maps.Keys(c.project.variables)) {
		table.Row(key, c.project.variables[key], httpkit.Button("Delete "+key, here+"/"+httpkit.EscapePath(key)+"/delete"))
	}
	page.Form("Add a variable", here, "Add variable", httpkit.Input("key", "Key", ""), httpkit.Input("value", "Value", ""))
	return page, nil
}
