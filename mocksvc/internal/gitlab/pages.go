package gitlab

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /users/sign_in", func(c *call) (any, error) { return c.signIn.Page(c.Call), nil })
	r.Add("POST /users/sign_in", func(c *call) (any, error) {
		return c.signIn.Submit(c.Call, c.userWithPassword(c.Text("username"), c.Text("password")).login()), nil
	})
	r.Add("GET /users/sign_out", func(c *call) (any, error) { return c.signIn.Leave(c.Call), nil })
	for _, path := range []string{"/", "/dashboard", "/dashboard/projects", "/projects", "/admin/projects"} {
		r.Add("GET "+path, signedIn((*call).projectsPage))
	}
	r.Add("GET /explore/*any", (*call).projectsPage)
	r.Add("GET /search", (*call).projectsPage)
	r.Add("GET /admin/users", adminOnly((*call).usersPage))
	r.Add("GET /projects/new", signedIn((*call).newProjectPage))
	r.Add("POST /projects", signedIn(form((*call).createProject, "")))

	under := func(guard func(level, handler) handler) adder {
		return func(pattern string, need level, h handler) {
			r.Add(strings.Replace(pattern, " ", " /:namespace/:path", 1), guard(need, h))
		}
	}
	route := under(inProject)
	change := under(unarchived)
	addSettingsPages(route)
	addCodePages(route, change)
	addTrackerPages(route, change)
	r.Add("GET /:user", withUser(func(c *call, _ *user) (any, error) { return c.projectsPage() }))
	return r
}

// form runs an API handler for a browser, and then goes to a page of the project. Forms use the API's names for their fields.
func form(api handler, then string) handler {
	return func(c *call) (any, error) {
		c.TrimReturns()
		value, err := api(c)
		if err != nil {
			return nil, err
		}
		c.Response = httpkit.Response{}
		view, _ := value.(object)
		if then == toResult {
			return httpkit.Redirect(strings.TrimPrefix(view["web_url"].(string), c.Origin())), nil
		}
		if !slices.Contains(c.projects, c.project) {
			return httpkit.Redirect("/"), nil
		}
		return httpkit.Redirect(c.project.href() + then), nil
	}
}

// toResult sends a form to the page of whatever its handler returned.
const toResult = "result"

func (c *call) page(title string) *httpkit.Page {
	page := &httpkit.Page{Site: "GitLab", Title: title}
	if c.user == nil {
		page.Menu(httpkit.Link("Explore", "/explore"), httpkit.Link("Sign in", c.signIn.Path))
	} else {
		page.Menu(httpkit.Link("Projects", "/"), httpkit.Link("New project", "/projects/new"), httpkit.Link("Users", "/admin/users"),
			httpkit.Link("Sign out "+c.user.username, "/users/sign_out"))
	}
	p := c.project
	if p != nil {
		at := func(text, path string) httpkit.Cell { return httpkit.Link(text, p.href()+path) }
		page.Menu(at(p.fullPath(), ""), at("Issues", "/-/issues"), at("Merge requests", "/-/merge_requests"), at("Branches", "/-/branches"),
			at("Commits", "/-/commits"), at("Milestones", "/-/milestones"), at("Wiki", "/-/wikis"), at("Members", "/-/project_members"),
			at("Settings", "/edit"), at("Protected branches", "/-/settings/repository"), at("CI/CD variables", "/-/settings/ci_cd"))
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
	projects := httpkit.Filter(c.visibleProjects(), func(p *project) bool {
		return httpkit.Mentions(c.Text("search"), p.name, p.path) && (c.Var("user") == "" || c.Var("user") == p.namespace)
	})
	return c.page("Projects").Table("", httpkit.Map(projects, func(p *project) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Link(p.namespace+" / "+p.name, p.href()), httpkit.Plain(p.status()), httpkit.Plain(plain.Clip(p.description, httpkit.MaxName))}
	}), "Project", "Visibility", "Description"), nil
}

func (c *call) usersPage() (any, error) {
	return c.page("Users").Table("", httpkit.Map(c.users, func(u *user) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Plain(u.name), httpkit.Plain(u.username), httpkit.Plain(u.email)}
	}), "Name", "Username", "Email"), nil
}

func visibilityField(current string) httpkit.Field {
	return httpkit.Choice("visibility", "Project visibility", current, httpkit.Options(visibilities...)...)
}

func (c *call) newProjectPage() (any, error) {
	return c.page("New project").Form("", "/projects", "Create project",
		httpkit.Input("name", "Project name", ""), httpkit.Input("path", "Project slug", ""), httpkit.Input("description", "Description", ""),
		visibilityField("private"), httpkit.Choice("initialize_with_readme", "Initialize repository with a README", "yes", httpkit.Options("yes", "no")...)), nil
}

func addSettingsPages(route adder) {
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

	const members, protections, variables = "/-/project_members", "/-/settings/repository", "/-/settings/ci_cd"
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
	page := c.page("General settings").Form("Naming and visibility", p.href()+"/edit", "Save changes",
		httpkit.Input("name", "Project name", p.name), httpkit.Input("description", "Description", p.description), visibilityField(p.visibility))
	if p.archived {
		page.Form("Unarchive project", p.href()+"/unarchive", "Unarchive project")
	} else {
		page.Form("Archive project", p.href()+"/archive", "Archive project")
	}
	return page.Form("Delete project", p.href()+"/delete", "Delete project", httpkit.Input("confirm", "This cannot be undone. Type "+p.fullPath()+" to confirm", "")), nil
}

func levelField(name, label string, current level, describe func(level) string, choices ...level) httpkit.Field {
	return httpkit.Choice(name, label, strconv.Itoa(int(current)), httpkit.Map(choices, func(l level) httpkit.Option {
		return httpkit.Option{Value: strconv.Itoa(int(l)), Label: describe(l)}
	})...)
}

func (c *call) membersPage() (any, error) {
	here := c.project.href() + "/-/project_members"
	title := func(l level) string { return httpkit.Options(l.String())[0].Label }
	return c.page("Project members").Table("", httpkit.Map(c.members(), func(u *user) []httpkit.Cell {
		return []httpkit.Cell{
			httpkit.Plain(u.name), httpkit.Plain(u.username), httpkit.Plain(title(c.project.members[u])), httpkit.Button("Remove "+u.username, here+"/"+strconv.Itoa(u.id)+"/remove"),
		}
	}), "Name", "Username", "Role", "").Form("Invite a member", here, "Invite", httpkit.Input("username", "Username", ""),
		levelField("access_level", "Role", guest, title, guest, reporter, developer, maintainer, owner)), nil
}

func (p *protection) fields() []httpkit.Field {
	return []httpkit.Field{
		levelField("merge_access_level", "Allowed to merge", p.merge, level.description, maintainer, developer, noOne),
		levelField("push_access_level", "Allowed to push", p.push, level.description, maintainer, developer, noOne),
		httpkit.Choice("allow_force_push", "Allowed to force push", strconv.FormatBool(p.allowForce), httpkit.Option{Value: "false", Label: "No"}, httpkit.Option{Value: "true", Label: "Yes"}),
	}
}

func (c *call) protectionsPage() (any, error) {
	here := c.project.href() + "/-/settings/repository"
	page := c.page("Protected branches")
	for _, rule := range c.project.protections {
		page.Form(rule.pattern, here+"/update/"+httpkit.EscapePath(rule.pattern), "Save "+rule.pattern, rule.fields()...)
		page.Form("", here+"/unprotect/"+httpkit.EscapePath(rule.pattern), "Unprotect "+rule.pattern)
	}
	fields := append([]httpkit.Field{httpkit.Input("name", "Branch", "")}, (&protection{push: maintainer, merge: maintainer}).fields()...)
	return page.Form("Protect a branch", here, "Protect", fields...), nil
}

func (c *call) variablesPage() (any, error) {
	here := c.project.href() + "/-/settings/ci_cd"
	return c.page("CI/CD variables").Table("", httpkit.Map(slices.Sorted(maps.Keys(c.project.variables)), func(key string) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Plain(key), httpkit.Plain(c.project.variables[key]), httpkit.Button("Delete "+key, here+"/"+httpkit.EscapePath(key)+"/delete")}
	}), "Key", "Value", "").Form("Add a variable", here, "Add variable", httpkit.Input("key", "Key", ""), httpkit.Input("value", "Value", "")), nil
}
