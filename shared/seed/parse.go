package seed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Limits on one service's seed.
const (
	maxSeed      = 8 << 20
	maxPathDepth = 32
)

type checker interface{ check() error }

// Shape returns an empty seed for a kind of service: a *GitLab, *OwnCloud, *Plane or *Chat. It is nil for any other kind.
func Shape(kind string) any {
	return map[string]any{KindGitLab: &GitLab{}, KindOwnCloud: &OwnCloud{}, KindPlane: &Plane{}, KindChat: &Chat{}}[kind]
}

// Parse checks a service's declaration and returns its seed, in that kind's [Shape]. An error names the entry at fault.
func Parse(service *pb.Service) (any, error) {
	shape, ok := Shape(service.GetKind()).(checker)
	if !ok {
		return nil, fmt.Errorf("unknown service %q: there are gitlab, owncloud, plane and chat", service.GetKind())
	}
	err := first(oneOf("base", service.Base, Company), checkFiles(service), decode(service.Seed, shape))
	if err == nil {
		err = shape.check()
	}
	if err != nil {
		return nil, fmt.Errorf("service %s: %w", service.Kind, err)
	}
	return shape, nil
}

func decode(text string, shape any) error {
	if len(text) > maxSeed {
		return fmt.Errorf("the seed is over %d MiB", maxSeed>>20)
	}
	if strings.TrimSpace(text) == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(shape)
	wrong := (*json.UnmarshalTypeError)(nil)
	if errors.As(err, &wrong) {
		return fmt.Errorf("%s cannot be a %s: want a %s", wrong.Field, wrong.Value, wrong.Type.Kind())
	}
	return err
}

func checkFiles(service *pb.Service) error {
	if len(service.Files) > 0 && service.Kind != KindOwnCloud {
		return errors.New("only owncloud takes a folder of files")
	}
	var paths []string
	for _, f := range service.Files {
		paths = append(paths, f.Path)
	}
	return checkPaths(paths)
}

func (g *GitLab) check() error {
	return first(
		each("user", g.Users, func(u GitLabUser) (string, error) { return u.Username, slug(u.Username) }),
		each("project", g.Projects, func(p Project) (string, error) { return p.Path, p.check() }),
	)
}

func (p Project) check() error {
	branches := []string{p.DefaultBranch}
	if p.DefaultBranch == "" {
		branches[0] = "main"
	}
	var milestones []string
	for _, m := range p.Milestones {
		milestones = append(milestones, m.Title)
	}
	errs := []error{oneOf("visibility", p.Visibility, "private", "internal", "public"), checkPaths(keys(p.Files))}
	for _, part := range strings.SplitN(p.Path, "/", 2) {
		errs = append(errs, slug(part))
	}
	for _, c := range p.Commits {
		if c.Branch != "" && !slices.Contains(branches, c.Branch) {
			branches = append(branches, c.Branch)
		}
		errs = append(errs, required("a commit's message", c.Message), checkPaths(append(keys(c.Files), c.Delete...)))
	}
	for _, user := range keys(p.Members) {
		errs = append(errs, required("the role of "+user, p.Members[user]),
			oneOf("the role of "+user, p.Members[user], "guest", "reporter", "developer", "maintainer", "owner"))
	}
	for _, rule := range p.Protected {
		errs = append(errs, required("a protection's branch", rule.Branch),
			oneOf("push", rule.Push, "none", "developer", "maintainer"), oneOf("merge", rule.Merge, "none", "developer", "maintainer"))
	}
	for _, i := range p.Issues {
		errs = append(errs, i.check(milestones, "opened", "closed"))
	}
	for _, m := range p.MergeRequests {
		errs = append(errs, m.check(milestones, "opened", "closed", "merged"), required("a merge request's source", m.Source),
			oneOf("source", m.Source, branches...), oneOf("target", m.Target, branches...))
	}
	return first(errs...)
}

func (i Issue) check(milestones []string, states ...string) error {
	return first(required("a title", i.Title), oneOf("state", i.State, states...),
		oneOf("milestone", i.Milestone, milestones...), checkMessages(i.Comments))
}

func (o *OwnCloud) check() error {
	paths := append(keys(o.Files), o.Folders...)
	for _, s := range o.Shares {
		paths = append(paths, s.Path)
	}
	return checkPaths(paths)
}

func (p *Plane) check() error {
	return first(
		each("member", p.Members, func(m PlaneMember) (string, error) { return m.Name, nil }),
		each("project", p.Projects, func(p PlaneProject) (string, error) { return p.Name, p.check() }),
	)
}

func (p PlaneProject) check() error {
	var cycles []string
	errs := []error{each("cycle", p.Cycles, func(c Cycle) (string, error) {
		cycles = append(cycles, c.Name)
		return c.Name, nil
	})}
	for _, i := range p.Issues {
		errs = append(errs, required("an issue's name", i.Name), oneOf("cycle", i.Cycle, cycles...), checkMessages(i.Comments),
			oneOf("state", i.State, "Backlog", "Todo", "In Progress", "Done", "Cancelled"),
			oneOf("priority", i.Priority, "urgent", "high", "medium", "low", "none"))
	}
	return first(errs...)
}

func (c *Chat) check() error {
	return first(
		each("user", c.Users, func(u ChatUser) (string, error) { return u.Username, slug(u.Username) }),
		each("channel", c.Channels, func(c Channel) (string, error) { return c.Name, first(slug(c.Name), checkMessages(c.Messages)) }),
		checkMessages(c.Direct),
	)
}

func checkMessages(messages []Message) error {
	for _, m := range messages {
		if err := first(required("a message's user", m.User), required("a message's text", m.Text)); err != nil {
			return err
		}
	}
	return nil
}

// each checks a list whose entries must have distinct names.
func each[T any](what string, list []T, check func(T) (name string, err error)) error {
	seen := map[string]bool{}
	for i, entry := range list {
		name, err := check(entry)
		switch {
		case name == "":
			return fmt.Errorf("%s %d has no name", what, i+1)
		case seen[name]:
			return fmt.Errorf("%s %q is given twice", what, name)
		case err != nil:
			return fmt.Errorf("%s %q: %w", what, name, err)
		}
		seen[name] = true
	}
	return nil
}

func checkPaths(paths []string) error {
	for _, path := range paths {
		clean := strings.Trim(path, "/")
		if !fs.ValidPath(clean) || clean == "." || strings.Count(clean, "/") >= maxPathDepth {
			return fmt.Errorf("path %q must be at most %d names joined by /, none of them . or .. or empty", path, maxPathDepth)
		}
	}
	return nil
}

var slugPattern = regexp.MustCompile(`^\w[\w.-]{0,254}$`)

func slug(name string) error {
	if !slugPattern.MatchString(name) {
		return fmt.Errorf("%q must be made of letters, digits, _, - and dots", name)
	}
	return nil
}

func required(what, value string) error {
	if value == "" {
		return fmt.Errorf("%s is missing", what)
	}
	return nil
}

// oneOf lets an empty value pass, since that means the default.
func oneOf(what, value string, allowed ...string) error {
	if value != "" && !slices.Contains(allowed, value) {
		return fmt.Errorf("%s is %q, which is not one of %q", what, value, allowed)
	}
	return nil
}

func keys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }

func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
