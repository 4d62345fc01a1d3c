package gitlab

import "github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"

func newAPIRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("POST /oauth/token", (*call).grantToken)
	api := func(pattern string, h handler) { r.Add(httpkit.Prefixed("/api/v4", pattern), h) }
	api("GET /version", signedIn(getVersion))
	api("GET /metadata", signedIn(getVersion))
	api("GET /user", signedIn(func(c *call) (any, error) { return c.userView(c.user), nil }))
	api("GET /users", signedIn((*call).listUsers))
	api("POST /users", adminOnly((*call).createUser))
	api("GET /users/:user", signedIn(withUser(show((*call).userView))))
	api("DELETE /users/:user", adminOnly(withUser((*call).deleteUser)))
	api("POST /users/:user/block", adminOnly(withUser(setBlocked(true))))
	api("POST /users/:user/unblock", adminOnly(withUser(setBlocked(false))))
	api("POST /users/:user/personal_access_tokens", adminOnly(withUser((*call).createToken)))
	api("GET /users/:user/projects", (*call).listProjects)
	api("GET /namespaces", signedIn((*call).listNamespaces))
	api("GET /groups", listNothing)
	api("GET /projects", (*call).listProjects)
	api("POST /projects", signedIn((*call).createProject))
	api("GET /issues", signedIn(issues.list))
	api("GET /merge_requests", signedIn(mergeRequests.list))

	route, change := projectAdders(r, "/api/v4/projects/:project")
	addProjectRoutes(route, change)
	addRepositoryRoutes(route, change)
	addTrackerRoutes(route, change)
	return r
}

// A routeAdder adds a route under a project, for callers with at least the given role.
type routeAdder func(pattern string, need level, h handler)

// projectAdders returns two ways to add a route under a prefix. change is for routes that change a project's contents,
// and so refuse an archived project.
func projectAdders(r *httpkit.Router[*call], prefix string) (route, change routeAdder) {
	route = func(pattern string, need level, h handler) {
		r.Add(httpkit.Prefixed(prefix, pattern), inProject(need, h))
	}
	change = func(pattern string, need level, h handler) {
		r.Add(httpkit.Prefixed(prefix, pattern), inUnarchivedProject(need, h))
	}
	return route, change
}

func addProjectRoutes(route, change routeAdder) {
	route("GET /", guest, func(c *call) (any, error) { return c.projectView(c.project), nil })
	route("PUT /", maintainer, (*call).updateProject)
	route("DELETE /", owner, (*call).deleteProject)
	route("POST /archive", owner, setArchived(true))
	route("POST /unarchive", owner, setArchived(false))
	route("POST /fork", guest, (*call).forkProject)
	route("GET /pipelines", guest, listNothing)

	route("GET /users", guest, (*call).listMembers)
	for _, members := range []string{"/members/all", "/members"} {
		route("GET "+members, guest, (*call).listMembers)
		route("GET "+members+"/:user", guest, withMember(show((*call).memberView)))
	}
	route("POST /members", maintainer, (*call).addMember)
	route("PUT /members/:user", maintainer, withMember((*call).setRole))
	route("DELETE /members/:user", maintainer, withMember((*call).removeMember))

	route("GET /variables", maintainer, (*call).listVariables)
	route("GET /variables/:key", maintainer, withVariable(show((*call).variableView)))
	route("POST /variables", maintainer, (*call).createVariable)
	route("PUT /variables/:key", maintainer, withVariable((*call).setVariable))
	route("DELETE /variables/:key", maintainer, withVariable((*call).deleteVariable))

	route("GET /wikis", guest, (*call).listWiki)
	route("GET /wikis/*slug", guest, withWikiPage(func(_ *call, p *wikiPage) (any, error) { return p.view(), nil }))
	change("POST /wikis", developer, (*call).createWikiPage)
	change("PUT /wikis/*slug", developer, withWikiPage((*call).updateWikiPage))
	change("DELETE /wikis/*slug", developer, withWikiPage((*call).deleteWikiPage))
}

func addRepositoryRoutes(route, change routeAdder) {
	route("GET /repository/tree", guest, (*call).listTree)
	route("GET /repository/files/:file", guest, (*call).getFile)
	route("GET /repository/files/:file/raw", guest, (*call).getRawFile)
	change("POST /repository/files/:file", developer, changeFile("create"))
	change("PUT /repository/files/:file", developer, changeFile("update"))
	change("DELETE /repository/files/:file", developer, changeFile("delete"))

	route("GET /repository/commits", guest, (*call).listCommits)
	route("GET /repository/commits/:revision", guest, withCommit(show((*call).commitView)))
	route("GET /repository/commits/:revision/diff", guest, withCommit((*call).getCommitDiff))
	change("POST /repository/commits", developer, (*call).createCommit)
	route("GET /repository/compare", guest, (*call).compare)

	route("GET /repository/branches", guest, (*call).listBranches)
	route("GET /repository/branches/*branch", guest, (*call).getBranch)
	change("POST /repository/branches", developer, (*call).createBranch)
	change("DELETE /repository/branches/*branch", developer, (*call).deleteBranch)
	route("GET /repository/tags", guest, (*call).listTags)
	change("POST /repository/tags", developer, (*call).createTag)
	change("DELETE /repository/tags/*tag", maintainer, (*call).deleteTag)

	route("GET /protected_branches", guest, (*call).listProtections)
	route("GET /protected_branches/*branch", guest, withProtection(func(_ *call, p *protection) (any, error) {
		return p.view(), nil
	}))
	route("POST /protected_branches", maintainer, (*call).protect)
	route("PATCH /protected_branches/*branch", maintainer, withProtection((*call).updateProtection))
	route("DELETE /protected_branches/*branch", maintainer, withProtection((*call).unprotect))
}

func addTrackerRoutes(route, change routeAdder) {
	for _, k := range []kind{issues, mergeRequests} {
		all := "/" + string(k)
		route("GET "+all, guest, k.list)
		route("GET "+all+"/:iid", guest, k.withItem(show((*call).itemView)))
		change("PUT "+all+"/:iid", reporter, k.withItem((*call).updateItem))
		change("DELETE "+all+"/:iid", owner, k.withItem((*call).deleteItem))
		route("GET "+all+"/:iid/notes", guest, k.withItem((*call).listNotes))
		change("POST "+all+"/:iid/notes", guest, k.withItem((*call).createNote))
	}
	change("POST /issues", guest, (*call).createIssue)
	change("POST /merge_requests", developer, (*call).createMergeRequest)
	change("PUT /merge_requests/:iid/merge", developer, mergeRequests.withItem((*call).merge))
	change("POST /merge_requests/:iid/approve", developer, mergeRequests.withItem((*call).approve))
	route("GET /merge_requests/:iid/commits", guest, mergeRequests.withItem((*call).listMergeCommits))
	route("GET /merge_requests/:iid/diffs", guest, mergeRequests.withItem((*call).listMergeDiffs))
	route("GET /merge_requests/:iid/changes", guest, mergeRequests.withItem((*call).getMergeChanges))
	route("GET /labels", guest, (*call).listLabels)

	route("GET /milestones", guest, (*call).listMilestones)
	route("GET /milestones/:milestone", guest, withMilestone(func(c *call, m *milestone) (any, error) {
		return m.view(c.project), nil
	}))
	change("POST /milestones", reporter, (*call).createMilestone)
	change("PUT /milestones/:milestone", reporter, withMilestone((*call).updateMilestone))
	change("DELETE /milestones/:milestone", reporter, withMilestone((*call).deleteMilestone))
}

// show makes a handler that only returns a view of its resource.
func show[T, V any](view func(*call, T) V) func(*call, T) (any, error) {
	return func(c *call, resource T) (any, error) { return view(c, resource), nil }
}

func getVersion(*call) (any, error) {
	return object{"version": "17.5.1", "revision": "e8dca573167", "enterprise": false}, nil
}

// listNothing answers for a kind of resource that this GitLab never has.
func listNothing(*call) (any, error) { return []object{}, nil }
