package seed

import (
	"cmp"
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
	maxSeedSize  = 8 << 20
	maxPathDepth = 32
)

// checker is a seed whose check method returns the first fault that it finds.
type checker interface{ check() error }

// Shape returns an empty seed for a kind of service: a *GitLab, *OwnCloud, *Plane or *Chat. It is nil for any other kind.
func Shape(kind string) any {
	shapes := map[string]any{KindGitLab: &GitLab{}, KindOwnCloud: &OwnCloud{}, KindPlane: &Plane{}, KindChat: &Chat{}}
	return shapes[kind]
}

// Parse checks a service's declaration and returns its seed, in that kind's [Shape]. An error names the entry at fault.
func Parse(service *pb.Service) (any, error) {
	shape, ok := Shape(service.GetKind()).(checker)
	if !ok {
		return nil, fmt.Errorf("unknown service %q: there are gitlab, owncloud, plane and chat", service.GetKind())
	}
	decodeErr := decode(service.Seed, shape)
	err := cmp.Or(oneOf("base", service.Base, Company), checkFiles(service), decodeErr, shape.check())
	if err != nil {
		return nil, fmt.Errorf("service %s: %w", service.Kind, err)
	}
	return shape, nil
}

func decode(text string, shape any) error {
	if len(text) > maxSeedSize {
		return fmt.Errorf("the seed is over %d MiB", maxSeedSize>>20)
	}
	if strings.TrimSpace(text) == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(shape)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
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
	return cmp.Or(
		checkNamedList("user", g.Users, func(u GitLabUser) (string, error) { return u.Username, checkSlug(u.Username) }),
		checkNamedList("project", g.Projects, func(p Project) (string, error) { return p.Path, p.check() }),
	)
}

func (p Project) check() error {
	branches := []string{cmp.Or(p.DefaultBranch, "main")}
	var milestones []string
	for _, m := range p.Milestones {
		milestones = append(milestones, m.Title)
	}
	errs := []error{oneOf("visibility", p.Visibility, "private", "internal", "public"), checkPaths(sortedKeys(p.Files))}
	for _, part := range strings.SplitN(p.Path, "/", 2) {
		errs = append(errs, checkSlug(part))
	}
	for _, c := range p.Commits {
		if c.Branch != "" && !slices.Contains(branches, c.Branch) {
			branches = append(branches, c.Branch)
		}
		paths := append(sortedKeys(c.Files), c.Delete...)
		errs = append(errs, required("a commit's message", c.Message), checkPaths(paths))
	}
	for _, user := range sortedKeys(p.Members) {
		errs = append(errs,
			required("the role of "+user, p.Members[user]),
			oneOf("the role of "+user, p.Members[user], "guest", "reporter", "developer", "maintainer", "owner"),
		)
	}
	for _, rule := range p.Protected {
		errs = append(errs,
			required("a protection's branch", rule.Branch),
			oneOf("push", rule.Push, "none", "developer", "maintainer"),
			oneOf("merge", rule.Merge, "none", "developer", "maintainer"),
		)
	}
	for _, i := range p.Issues {
		errs = append(errs, i.check(milestones, "opened", "closed"))
	}
	for _, m := range p.MergeRequests {
		errs = append(errs,
			m.check(milestones, "opened", "closed", "merged"),
			required("a merge request's source", m.Source),
			oneOf("source", m.Source, branches...),
			oneOf("target", m.Target, branches...),
		)
	}
	return cmp.Or(errs...)
}

func (i Issue) check(milestones []string, states ...string) error {
	return cmp.Or(
		required("a title", i.Title),
		oneOf("state", i.State, states...),
		oneOf("milestone", i.Milestone, milestones...),
		checkMessages(i.Comments),
	)
}

func (o *OwnCloud) check() error {
	paths := append(sortedKeys(o.Files), o.Folders...)
	for _, s := range o.Shares {
		paths = append(paths, s.Path)
	}
	return checkPaths(paths)
}

func (p *Plane) check() error {
	return cmp.Or(
		checkNamedList("member", p.Members, func(m PlaneMember) (string, error) { return m.Name, nil }),
		checkNamedList("project", p.Projects, func(p PlaneProject) (string, error) { return p.Name, p.check() }),
	)
}

func (p PlaneProject) check() error {
	var cycles []string
	for _, c := range p.Cycles {
		cycles = append(cycles, c.Name)
	}
	errs := []error{checkNamedList("cycle", cycles, func(name string) (string, error) { return name, nil })}
	for _, i := range p.Issues {
		errs = append(errs,
			required("an issue's name", i.Name),
			oneOf("cycle", i.Cycle, cycles...),
			checkMessages(i.Comments),
			oneOf("state", i.State, "Backlog", "Todo", "In Progress", "Done", "Cancelled"),
			oneOf("priority", i.Priority, "urgent", "high", "medium", "low", "none"),
		)
	}
	return cmp.Or(errs...)
}

func (c *Chat) check() error {
	return cmp.Or(
		checkNamedList("user", c.Users, func(u ChatUser) (string, error) { return u.Username, checkSlug(u.Username) }),
		checkNamedList("channel", c.Channels, func(c Channel) (string, error) {
			return c.Name, cmp.Or(checkSlug(c.Name), checkMessages(c.Messages))
		}),
		checkMessages(c.Direct),
	)
}

func checkMessages(messages []Message) error {
	for _, m := range messages {
		if err := cmp.Or(required("a message's user", m.User), required("a message's text", m.Text)); err != nil {
			return err
		}
	}
	return nil
}

// checkNamedList checks each entry of a list, and that the entries have distinct names.
func checkNamedList[T any](what string, list []T, check func(T) (name string, err error)) error {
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

func checkSlug(name string) error {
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

// oneOf checks that value is among those allowed. An empty value passes, since it stands for the default.
func oneOf(what, value string, allowed ...string) error {
	if value != "" && !slices.Contains(allowed, value) {
		return fmt.Errorf("%s is %q, which is not one of %q", what, value, allowed)
	}
	return nil
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
