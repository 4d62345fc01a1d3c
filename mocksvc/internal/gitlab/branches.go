package gitlab

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

// A protection gives the lowest roles that may push and merge to the branches that match its pattern.
type protection struct {
	id          int
	pattern     string
	push, merge level
	allowForce  bool
}

// matches lets one * in the pattern stand for anything, slashes included.
func (p *protection) matches(branch string) bool {
	prefix, suffix, wild := strings.Cut(p.pattern, "*")
	rest, ok := strings.CutPrefix(branch, prefix)
	return ok && (rest == "" && !wild || wild && strings.HasSuffix(rest, suffix))
}

func (p *project) protectionOf(branch string) *protection {
	return httpkit.First(p.protections, func(rule *protection) bool { return rule.matches(branch) })
}

// permits holds for administrators too: where no one may, they may not.
func (c *call) permits(need level) bool { return need != noOne && c.role(c.project) >= need }

func (c *call) mayPush(branch string) error {
	rule := c.project.protectionOf(branch)
	if rule != nil && !c.permits(rule.push) {
		return forbidden("You are not allowed to push code to protected branches on this project")
	}
	return nil
}

// adoptFirstBranch makes a new project's first branch the default one and protects it, as GitLab does.
func (c *call) adoptFirstBranch() {
	p := c.project
	branches := p.repo.Names(repo.Heads)
	if len(branches) > 0 {
		if p.repo.Branch(p.repo.Head) == nil {
			p.repo.Head = branches[0]
		}
		if p.protectionOf(p.repo.Head) == nil {
			p.protections = append(p.protections, &protection{id: c.nextID("protection"), pattern: p.repo.Head, push: maintainer, merge: maintainer})
		}
	}
}

func (p *project) empty() bool { return p.repo.Branch(p.repo.Head) == nil }

func (c *call) branchView(name string) object {
	r := c.project.repo
	rule := c.project.protectionOf(name)
	return object{
		"name": name, "commit": c.commitView(r.Branch(name)), "default": name == r.Head, "protected": rule != nil,
		"merged":              name != r.Head && r.Contains(r.Branch(r.Head), r.Branch(name)),
		"developers_can_push": rule != nil && rule.push == developer, "developers_can_merge": rule != nil && rule.merge == developer,
		"can_push": c.role(c.project) >= developer && c.mayPush(name) == nil,
		"web_url":  c.Origin() + c.project.href() + "/-/tree/" + httpkit.EscapePath(name),
	}
}

func (c *call) listBranches() (any, error) {
	names := httpkit.Filter(c.project.repo.Names(repo.Heads), func(name string) bool { return httpkit.Mentions(c.Text("search"), name) })
	return paged(c, names, c.branchView), nil
}

func (c *call) getBranch() (any, error) {
	if c.project.repo.Branch(c.Var("branch")) == nil {
		return nil, httpkit.NotFound("Branch")
	}
	return c.branchView(c.Var("branch")), nil
}

// createRef points a new branch or tag at the commit that the parameter ref names.
func (c *call) createRef(ref string) error {
	from := c.project.repo.Resolve(c.Text("ref"))
	switch {
	case c.project.repo.Resolve(ref) != nil:
		return httpkit.BadRequest("%s already exists", ref)
	case from == nil:
		return httpkit.BadRequest("Invalid reference name")
	}
	return c.project.repo.SetRef(ref, from.Hash)
}

func (c *call) createBranch() (any, error) {
	name := c.Text("branch")
	if err := cmp.Or(c.Require("branch", "ref"), c.mayPush(name)); err != nil {
		return nil, err
	}
	if err := c.createRef(repo.Heads + name); err != nil {
		return nil, err
	}
	return c.branchView(name), nil
}

func (c *call) deleteBranch() (any, error) {
	name := c.Var("branch")
	p := c.project
	switch {
	case p.repo.Branch(name) == nil:
		return nil, httpkit.NotFound("Branch")
	case name == p.repo.Head:
		return nil, httpkit.BadRequest("The default branch of a project cannot be deleted")
	case p.protectionOf(name) != nil:
		return nil, forbidden("the branch is protected")
	}
	return nil, c.project.repo.SetRef(repo.Heads+name, repo.Hash{})
}

func (c *call) tagView(name string) object {
	commit := c.project.repo.Tag(name)
	return object{"name": name, "target": commit.Hash.String(), "commit": c.commitView(commit), "protected": false}
}

func (c *call) listTags() (any, error) {
	return paged(c, c.project.repo.Names(repo.Tags), c.tagView), nil
}

func (c *call) createTag() (any, error) {
	if err := c.Require("tag_name", "ref"); err != nil {
		return nil, err
	}
	if err := c.createRef(repo.Tags + c.Text("tag_name")); err != nil {
		return nil, err
	}
	return c.tagView(c.Text("tag_name")), nil
}

func (c *call) deleteTag() (any, error) {
	if c.project.repo.Tag(c.Var("tag")) == nil {
		return nil, httpkit.NotFound("Tag")
	}
	return nil, c.project.repo.SetRef(repo.Tags+c.Var("tag"), repo.Hash{})
}

func (l level) description() string {
	return map[level]string{noOne: "No one", developer: "Developers + Maintainers", maintainer: "Maintainers", admin: "Administrators"}[l]
}

func (p *protection) view() object {
	access := func(l level) []object {
		return []object{{"id": p.id, "access_level": int(l), "access_level_description": l.description()}}
	}
	return object{
		"id": p.id, "name": p.pattern, "push_access_levels": access(p.push), "merge_access_levels": access(p.merge),
		"allow_force_push": p.allowForce,
	}
}

func withProtection(next func(*call, *protection) (any, error)) handler {
	return with(func(c *call) (*protection, error) {
		return httpkit.Lookup("Protected Branch", c.project.protections, func(p *protection) bool { return p.pattern == c.Var("branch") })
	}, next)
}

func (c *call) listProtections() (any, error) {
	return paged(c, c.project.protections, (*protection).view), nil
}

func (c *call) protect() (any, error) {
	if err := c.Require("name"); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(c.project.protections, func(p *protection) bool { return p.pattern == c.Text("name") }) {
		return nil, conflict("The protected branch")
	}
	rule := &protection{id: c.nextID("protection"), pattern: c.Text("name"), push: maintainer, merge: maintainer}
	view, err := c.updateProtection(rule)
	if err == nil {
		c.project.protections = append(c.project.protections, rule)
	}
	return view, err
}

func (c *call) updateProtection(rule *protection) (any, error) {
	push := c.accessLevel("push", rule.push)
	merge := c.accessLevel("merge", rule.merge)
	if push.description() == "" || merge.description() == "" {
		return nil, httpkit.BadRequest("An access level must be 0, 30, 40 or 60")
	}
	rule.push = push
	rule.merge = merge
	if c.Has("allow_force_push") {
		rule.allowForce = c.Bool("allow_force_push")
	}
	return rule.view(), nil
}

// accessLevel reads either of the two forms that the API takes.
func (c *call) accessLevel(action string, current level) level {
	key := action + "_access_level"
	if c.Has(key) {
		return level(c.Int(key))
	}
	for _, entry := range c.Objects("allowed_to_" + action) {
		if entry.Has("access_level") && !entry.Bool("_destroy") {
			return level(entry.Int("access_level"))
		}
	}
	return current
}

func (c *call) unprotect(rule *protection) (any, error) {
	c.project.protections = httpkit.Without(c.project.protections, rule)
	return nil, nil
}
