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
	var budget httpkit.TextBudget
	users := object{}
	projects := object{}
	for _, u := range s.users {
		users[u.username] = object{"name": u.name, "admin": u.admin, "blocked": u.blocked, "tokens": len(u.tokens)}
	}
	for _, p := range s.projects {
		projects[p.fullPath()] = p.state(&budget)
	}
	return object{"users": users, "projects": projects}
}

func (p *project) state(budget *httpkit.TextBudget) object {
	members := object{}
	protected := object{}
	wiki := object{}
	variables := object{}
	branches := object{}
	for u, role := range p.members {
		members[u.username] = role.String()
	}
	for _, rule := range p.protections {
		protected[rule.pattern] = object{
			"push":       rule.push.String(),
			"merge":      rule.merge.String(),
			"force_push": rule.allowForce,
		}
	}
	for _, page := range p.wiki {
		wiki[page.title] = budget.Excerpt(page.content)
	}
	for _, key := range slices.Sorted(maps.Keys(p.variables)) {
		variables[key] = budget.Excerpt(p.variables[key])
	}
	head := p.repo.Branch(p.repo.Head)
	files := p.changedFiles(budget, nil, head)
	for _, name := range p.repo.RefNames(repo.Heads) {
		tip := p.repo.Branch(name)
		branches[name] = object{
			"commit":    tip.Hash.String(),
			"protected": p.protectionOf(name) != nil,
			"messages":  p.commitTitles(budget, tip),
			"changed":   p.changedFiles(budget, head, tip),
		}
	}
	describe := func(i *item) object { return i.recordedState(budget) }
	return object{
		"id":             p.id,
		"name":           p.name,
		"description":    budget.Excerpt(p.description),
		"visibility":     p.visibility,
		"archived":       p.archived,
		"default_branch": p.repo.Head,
		"files":          files,
		"branches":       branches,
		"tags":           p.repo.RefNames(repo.Tags),
		"members":        members,
		"protected":      protected,
		"wiki":           wiki,
		"variables":      variables,
		"milestones":     httpkit.Map(p.milestones, (*milestone).name),
		"issues":         httpkit.Map(p.issues.items, describe),
		"merge_requests": httpkit.Map(p.merges.items, describe),
	}
}

// changedFiles maps the path of each file that differs between two commits to its text in the second. Deleted files are
// left out. It returns nil if the budget runs out.
func (p *project) changedFiles(budget *httpkit.TextBudget, from, to *repo.Commit) any {
	if budget.Exhausted() {
		return nil
	}
	before, err := p.repo.Files(from)
	if err != nil {
		return nil
	}
	after, err := p.repo.Files(to)
	if err != nil || !budget.Use(len(before)+len(after)) {
		return nil
	}
	texts := object{}
	for _, path := range after.Paths() {
		if before[path] != after[path] {
			if !budget.Use(len(path)) {
				return nil
			}
			texts[path] = budget.FileExcerpt(p.repo.Content(after[path]))
		}
	}
	return texts
}

// commitTitles returns the titles of a branch's latest commits, or nil if the budget has run out.
func (p *project) commitTitles(budget *httpkit.TextBudget, tip *repo.Commit) any {
	if budget.Exhausted() {
		return nil
	}
	log := p.repo.Log(tip)
	budget.Use(len(log))
	return httpkit.Map(httpkit.Window(log, 0, maxCommitsListed), func(c *repo.Commit) any { return budget.Excerpt(c.Title()) })
}

// login returns the user name, or "" for a nil user.
func (u *user) login() string {
	if u == nil {
		return ""
	}
	return u.username
}

func (i *item) recordedState(budget *httpkit.TextBudget) object {
	state := object{
		"iid":         i.iid,
		"title":       i.title,
		"description": budget.Excerpt(i.description),
		"state":       i.state,
		"author":      i.author.login(),
		"assignee":    i.assignee.login(),
		"labels":      append([]string{}, i.labels...),
		"milestone":   i.milestone.name(),
		"comments": httpkit.Map(i.notes, func(n note) object {
			return object{"user": n.author.login(), "text": budget.Excerpt(n.body)}
		}),
	}
	if i.kind == mergeRequests {
		state["source"] = i.source
		state["target"] = i.target
		state["approved_by"] = httpkit.Map(i.approvers, (*user).login)
	}
	return state
}
