// Package plane mocks the Plane project tracker: its REST API and plain web pages.
package plane

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// Service is one attempt's Plane. It has one workspace, and one account that can sign in.
type Service struct {
	mu       sync.Mutex
	members  []*member // The first is the agent.
	projects []*project
	made     int // How many ids have been made.
	quota    httpkit.Quota
	signIn   *httpkit.SignIn
}

// named is what lets a thing be found by its id or by its name.
type named struct{ id, name string }

func (n *named) is(key string) bool { return n.id == key || strings.EqualFold(n.name, key) }

type member struct {
	named
	email string
}

type project struct {
	named
	identifier, description string
	archivedAt              time.Time // Zero unless it is archived.
	members                 []*member
	states                  []*state
	cycles                  []*cycle
	issues                  []*issue
	lastNumber              int
}

func (p *project) archived() bool { return !p.archivedAt.IsZero() }

type state struct {
	named
	group string
}

type cycle struct {
	named
	start, end string
}

type issue struct {
	named
	number                            int
	description, priority, targetDate string
	state                             *state
	cycle                             *cycle // Nil for none.
	assignees                         []*member
	comments                          []comment
	created                           time.Time
}

type comment struct {
	id     string
	author *member
	text   string
}

// find looks a thing up by its id or its name.
func find[T any, P interface {
	*T
	is(string) bool
}](what string, list []*T, key string) (*T, error) {
	return httpkit.Lookup(what, list, func(item *T) bool { return P(item).is(key) })
}

// newName makes ids that are the same in every attempt.
func (s *Service) newName(name string) named {
	s.made++
	return named{uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%d %s", s.made, name)).String(), name}
}

// New starts from the layers in order. A project replaces an earlier layer's of the same name.
func New(layers []*seed.Plane) *Service {
	s := &Service{signIn: httpkit.NewSignIn(seed.KindPlane, "Plane", "/sign-in", "plane_session")}
	s.someone("agent").email = s.signIn.Agent.User
	for _, layer := range layers {
		for _, from := range layer.Members {
			m := s.someone(from.Name)
			m.id, m.email = cmp.Or(from.ID, m.id), cmp.Or(from.Email, m.email)
		}
		for _, from := range layer.Projects {
			s.projects = slices.DeleteFunc(s.projects, func(p *project) bool { return p.is(from.Name) })
			s.seedProject(from)
		}
	}
	return s
}

// someone returns the member of that name, who is created if need be.
func (s *Service) someone(name string) *member {
	m, _ := find("", s.members, name)
	if m == nil {
		m = &member{s.newName(name), strings.ToLower(strings.ReplaceAll(name, " ", ".")) + "@company.test"}
		s.members = append(s.members, m)
	}
	return m
}

func (s *Service) addProject(name, identifier, description string) *project {
	initials := []rune(strings.ToUpper(strings.Join(strings.Fields(name), "")))
	p := &project{named: s.newName(name), identifier: cmp.Or(identifier, string(httpkit.Window(initials, 0, 5))), description: description}
	p.join(s.members[0])
	for _, st := range [][2]string{{"Backlog", "backlog"}, {"Todo", "unstarted"}, {"In Progress", "started"}, {"Done", "completed"}, {"Cancelled", "cancelled"}} {
		p.states = append(p.states, &state{s.newName(st[0]), st[1]})
	}
	s.projects = append(s.projects, p)
	return p
}

func (p *project) join(m *member) {
	if !slices.Contains(p.members, m) {
		p.members = append(p.members, m)
	}
}

func (p *project) add(i *issue) {
	p.lastNumber++
	i.number = p.lastNumber
	p.issues = append(p.issues, i)
}

func (s *Service) seedProject(from seed.PlaneProject) {
	p := s.addProject(from.Name, from.Identifier, from.Description)
	p.id = cmp.Or(from.ID, p.id)
	for _, c := range from.Cycles {
		p.cycles = append(p.cycles, &cycle{s.newName(c.Name), c.Start, c.End})
	}
	for n, from := range from.Issues {
		i := &issue{named: s.newName(from.Name), description: from.Description, priority: cmp.Or(from.Priority, "none"), created: httpkit.SeedTime(10 * n)}
		i.state, _ = find("", p.states, cmp.Or(from.State, "Backlog"))
		i.cycle, _ = find("", p.cycles, from.Cycle)
		i.assignees = httpkit.Map(from.Assignees, s.someone)
		for _, m := range i.assignees {
			p.join(m)
		}
		for _, c := range from.Comments {
			i.comments = append(i.comments, comment{s.newName("").id, s.someone(c.User), c.Text})
		}
		p.add(i)
	}
}

func (m *member) label() string { return m.name }

func (c *cycle) label() string {
	if c == nil {
		return ""
	}
	return c.name
}

// State is what checks see as state.plane. docs/reference/services.md describes it.
func (s *Service) State() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	var e httpkit.Excerpts
	projects := object{}
	for _, p := range s.projects {
		issues := httpkit.Map(p.issues, func(i *issue) object {
			return object{
				"name": i.name, "description": e.Of(i.description), "state": i.state.name, "priority": i.priority,
				"assignees": httpkit.Map(i.assignees, (*member).label), "cycle": i.cycle.label(),
				"comments": httpkit.Map(i.comments, func(c comment) object { return object{"user": c.author.name, "text": e.Of(c.text)} }),
			}
		})
		projects[p.name] = object{
			"archived": p.archived(), "members": httpkit.Map(p.members, (*member).label), "cycles": httpkit.Map(p.cycles, (*cycle).label), "issues": issues,
		}
	}
	return object{"projects": projects}
}
