package gitlab

import (
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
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
