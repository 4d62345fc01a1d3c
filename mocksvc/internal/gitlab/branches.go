package gitlab

import (
	"cmp"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

// adoptFirstBranch makes a new project's first branch the default one and protects it, as GitLab does.
func (c *call) adoptFirstBranch() {
	p := c.project
	branches := p.repo.RefNames(repo.Heads)
	if len(branches) == 0 {
		return
	}
	if p.empty() {
		p.repo.Head = branches[0]
	}
	if p.protectionOf(p.repo.Head) == nil {
		p.protections = append(p.protections, c.newProtection(p.repo.Head))
	}
}

func (p *project) empty() bool { return p.repo.Branch(p.repo.Head) == nil }

func (c *call) branchView(name string) object {
	r := c.project.repo
	rule := c.project.protectionOf(name)
	return object{
		"name":                 name,
		"commit":               c.commitView(r.Branch(name)),
		"default":              name == r.Head,
		"protected":            rule != nil,
		"merged":               name != r.Head && r.Contains(r.Branch(r.Head), r.Branch(name)),
		"developers_can_push":  rule != nil && rule.push == developer,
		"developers_can_merge": rule != nil && rule.merge == developer,
		"can_push":             c.role(c.project) >= developer && c.checkPush(name) == nil,
		"web_url":              c.Origin() + c.project.href() + "/-/tree/" + httpkit.EscapePath(name),
	}
}

func (c *call) listBranches() (any, error) {
	names := httpkit.Filter(c.project.repo.RefNames(repo.Heads), func(name string) bool {
		return httpkit.MatchesSearch(c.Text("search"), name)
	})
	return paged(c, names, c.branchView), nil
}

func (c *call) getBranch() (any, error) {
	if c.project.repo.Branch(c.PathValue("branch")) == nil {
		return nil, httpkit.NotFound("Branch")
	}
	return c.branchView(c.PathValue("branch")), nil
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
	if err := cmp.Or(c.Require("branch", "ref"), c.checkPush(name)); err != nil {
		return nil, err
	}
	if err := c.createRef(repo.Heads + name); err != nil {
		return nil, err
	}
	return c.branchView(name), nil
}

func (c *call) deleteBranch() (any, error) {
	name := c.PathValue("branch")
	p := c.project
	switch {
	case p.repo.Branch(name) == nil:
		return nil, httpkit.NotFound("Branch")
	case name == p.repo.Head:
		return nil, httpkit.BadRequest("The default branch of a project cannot be deleted")
	case p.protectionOf(name) != nil:
		return nil, forbidden("the branch is protected")
	}
	return nil, p.repo.SetRef(repo.Heads+name, repo.Hash{})
}

func (c *call) tagView(name string) object {
	commit := c.project.repo.Tag(name)
	return object{"name": name, "target": commit.Hash.String(), "commit": c.commitView(commit), "protected": false}
}

func (c *call) listTags() (any, error) {
	return paged(c, c.project.repo.RefNames(repo.Tags), c.tagView), nil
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
	if c.project.repo.Tag(c.PathValue("tag")) == nil {
		return nil, httpkit.NotFound("Tag")
	}
	return nil, c.project.repo.SetRef(repo.Tags+c.PathValue("tag"), repo.Hash{})
}
