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
	prefix, suffix, hasWildcard := strings.Cut(p.pattern, "*")
	if !hasWildcard {
		return branch == p.pattern
	}
	rest, ok := strings.CutPrefix(branch, prefix)
	return ok && strings.HasSuffix(rest, suffix)
}

// newProtection returns GitLab's default rule, under which maintainers may push and merge.
func (s *Service) newProtection(pattern string) *protection {
	return &protection{id: s.nextID("protection"), pattern: pattern, push: maintainer, merge: maintainer}
}

func (p *project) protectionOf(branch string) *protection {
	return httpkit.First(p.protections, func(rule *protection) bool { return rule.matches(branch) })
}

// permits reports whether the caller has the role that a protection needs. Where that is noOne, even an administrator is
// refused.
func (c *call) permits(need level) bool { return need != noOne && c.role(c.project) >= need }

func (c *call) checkPush(branch string) error {
	rule := c.project.protectionOf(branch)
	if rule != nil && !c.permits(rule.push) {
		return forbidden("You are not allowed to push code to protected branches on this project")
	}
	return nil
}

// description returns "" for a level that a protection cannot have.
func (l level) description() string {
	return map[level]string{
		noOne:      "No one",
		developer:  "Developers + Maintainers",
		maintainer: "Maintainers",
		admin:      "Administrators",
	}[l]
}

func (p *protection) view() object {
	access := func(l level) []object {
		return []object{{"id": p.id, "access_level": int(l), "access_level_description": l.description()}}
	}
	return object{
		"id":                  p.id,
		"name":                p.pattern,
		"push_access_levels":  access(p.push),
		"merge_access_levels": access(p.merge),
		"allow_force_push":    p.allowForce,
	}
}

var withProtection = httpkit.With(func(c *call) (*protection, error) {
	return httpkit.Lookup("Protected Branch", c.project.protections, func(p *protection) bool {
		return p.pattern == c.PathValue("branch")
	})
})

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
	rule := c.newProtection(c.Text("name"))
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
	c.project.protections = httpkit.Remove(c.project.protections, rule)
	return nil, nil
}
