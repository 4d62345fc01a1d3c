package gitlab

import (
	"maps"
	"slices"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

// State is what checks see as state.gitlab. docs/reference/services.md describes it.
func (s *Service) State() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	var excerpts httpkit.Excerpts
	users := object{}
	projects := object{}
	for _, u := range s.users {
		users[u.username] = object{"name": u.name, "admin": u.admin, "blocked": u.blocked, "tokens": len(u.tokens)}
	}
	for _, p := range s.projects {
		projects[p.fullPath()] = p.state(&excerpts)
	}
	return object{"users": users, "projects": projects}
}

func (p *project) state(e *httpkit.Excerpts) object {
	members := object{}
	protected := object{}
	wiki := object{}
	variables := object{}
	branches := object{}
	for u, role := range p.members {
		members[u.username] = role.String()
	}
	for _, rule := range p.protections {
		protected[rule.pattern] = object{"push": rule.push.String(), "merge": rule.merge.String(), "force_push": rule.allowForce}
	}
	for _, page := range p.wiki {
		wiki[page.title] = e.Of(page.content)
	}
	for _, key := range slices.Sorted(maps.Keys(p.variables)) {
		variables[key] = e.Of(p.variables[key])
	}
	head := p.repo.Branch(p.repo.Head)
	files := p.changedFiles(e, nil, head)
	for _, name := range p.repo.Names(repo.Heads) {
		tip := p.repo.Branch(name)
		branches[name] = object{
			"commit": tip.Hash.String(), "protected": p.protectionOf(name) != nil, "messages": p.messages(e, tip), "changed": p.changedFiles(e, head, tip),
		}
	}
	describe := func(i *item) object { return i.recorded(e) }
	return object{
		"id": p.id, "name": p.name, "description": e.Of(p.description), "visibility": p.visibility, "archived": p.archived,
		"default_branch": p.repo.Head, "files": files, "branches": branches, "tags": p.repo.Names(repo.Tags),
		"members": members, "protected": protected, "wiki": wiki, "variables": variables,
		"milestones": httpkit.Map(p.milestones, (*milestone).name),
		"issues":     httpkit.Map(p.issues.items, describe), "merge_requests": httpkit.Map(p.merges.items, describe),
	}
}

// changedFiles gives the text of each file of to that from lacks or has otherwise, or nil if the ration is spent.
func (p *project) changedFiles(e *httpkit.Excerpts, from, to *repo.Commit) any {
	if !e.Spend(0) {
		return nil
	}
	before, err := p.repo.Files(from)
	if err != nil {
		return nil
	}
	after, err := p.repo.Files(to)
	if err != nil || !e.Spend(len(before)+len(after)) {
		return nil
	}
	texts := object{}
	for _, path := range after.Paths() {
		if before[path] != after[path] {
			if !e.Spend(len(path)) {
				return nil
			}
			texts[path] = e.OfFile(p.repo.Content(after[path]))
		}
	}
	return texts
}

// messages gives the titles of a branch's latest commits, or nil if the ration is spent.
func (p *project) messages(e *httpkit.Excerpts, tip *repo.Commit) any {
	if !e.Spend(0) {
		return nil
	}
	log := p.repo.Log(tip)
	e.Spend(len(log))
	return httpkit.Map(httpkit.Window(log, 0, 100), func(c *repo.Commit) any { return e.Of(c.Title()) })
}

func (u *user) login() string {
	if u == nil {
		return ""
	}
	return u.username
}

func (i *item) recorded(e *httpkit.Excerpts) object {
	state := object{
		"iid": i.iid, "title": i.title, "description": e.Of(i.description), "state": i.state, "author": i.author.login(),
		"assignee": i.assignee.login(), "labels": append([]string{}, i.labels...), "milestone": i.milestone.name(),
		"comments": httpkit.Map(i.notes, func(n note) object { return object{"user": n.author.login(), "text": e.Of(n.body)} }),
	}
	if i.kind == mergeRequests {
		state["source"], state["target"], state["approved_by"] = i.source, i.target, httpkit.Map(i.approvers, (*user).login)
	}
	return state
}
