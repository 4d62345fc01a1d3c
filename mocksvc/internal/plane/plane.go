// Package plane mocks the Plane project tracker: its REST API and plain web pages. plane.go has the data, serve.go
// handles a request, and api.go and pages.go list the routes.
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
	idCount  int
	quota    httpkit.Quota
	signIn   *httpkit.SignIn
}

// named is embedded in every resource that can be found by its id or by its name.
type named struct{ id, name string }

func (n *named) matches(key string) bool { return n.id == key || strings.EqualFold(n.name, key) }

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

// find looks a resource up by its id or its name. The error names what kind of resource was not found.
func find[T any, P interface {
	*T
	matches(string) bool
}](what string, list []*T, key string) (*T, error) {
	return httpkit.Lookup(what, list, func(item *T) bool { return P(item).matches(key) })
}

// newNamed gives a name an id that is the same in every attempt.
func (s *Service) newNamed(name string) named {
	s.idCount++
	id := uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%d %s", s.idCount, name))
	return named{id: id.String(), name: name}
}

// New starts from the layers in order. A project replaces an earlier layer's of the same name.
func New(layers []*seed.Plane, secrets httpkit.Secrets) *Service {
	s := &Service{signIn: httpkit.NewSignIn(seed.KindPlane, "Plane", "/sign-in", "plane_session", secrets)}
	s.ensureMember("agent").email = s.signIn.Agent.User
	for _, layer := range layers {
		for _, from := range layer.Members {
			m := s.ensureMember(from.Name)
			m.id = cmp.Or(from.ID, m.id)
			m.email = cmp.Or(from.Email, m.email)
		}
		for _, from := range layer.Projects {
			s.projects = slices.DeleteFunc(s.projects, func(p *project) bool { return p.matches(from.Name) })
			s.seedProject(from)
		}
	}
	return s
}

// ensureMember returns the member of that name, who is created if need be.
func (s *Service) ensureMember(name string) *member {
	m, _ := find("", s.members, name)
	if m == nil {
		mailbox := strings.ToLower(strings.ReplaceAll(name, " ", "."))
		m = &member{named: s.newNamed(name), email: mailbox + "@company.test"}
		s.members = append(s.members, m)
	}
	return m
}

func (s *Service) addProject(name, identifier, description string) *project {
	if identifier == "" {
		const length = 5
		letters := []rune(strings.ToUpper(strings.Join(strings.Fields(name), "")))
		identifier = string(httpkit.Window(letters, 0, length))
	}
	p := &project{named: s.newNamed(name), identifier: identifier, description: description}
	p.join(s.members[0])
	s.addState(p, "Backlog", "backlog")
	s.addState(p, "Todo", "unstarted")
	s.addState(p, "In Progress", "started")
	s.addState(p, "Done", "completed")
	s.addState(p, "Cancelled", "cancelled")
	s.projects = append(s.projects, p)
	return p
}

func (s *Service) addState(p *project, name, group string) *state {
	added := &state{named: s.newNamed(name), group: group}
	p.states = append(p.states, added)
	return added
}

func (p *project) join(m *member) { p.members = httpkit.AppendUnique(p.members, m) }

func (p *project) addIssue(i *issue) {
	p.lastNumber++
	i.number = p.lastNumber
	p.issues = append(p.issues, i)
}

func (s *Service) seedProject(from seed.PlaneProject) {
	p := s.addProject(from.Name, from.Identifier, from.Description)
	p.id = cmp.Or(from.ID, p.id)
	for _, c := range from.Cycles {
		p.cycles = append(p.cycles, &cycle{named: s.newNamed(c.Name), start: c.Start, end: c.End})
	}
	for n, from := range from.Issues {
		i := &issue{
			named:       s.newNamed(from.Name),
			description: from.Description,
			priority:    cmp.Or(from.Priority, "none"),
			created:     httpkit.SeedTime(10 * n),
		}
		i.state, _ = find("", p.states, cmp.Or(from.State, "Backlog"))
		i.cycle, _ = find("", p.cycles, from.Cycle)
		i.assignees = httpkit.Map(from.Assignees, s.ensureMember)
		for _, m := range i.assignees {
			p.join(m)
		}
		for _, c := range from.Comments {
			i.comments = append(i.comments, comment{id: s.newNamed("").id, author: s.ensureMember(c.User), text: c.Text})
		}
		p.addIssue(i)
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
	var budget httpkit.TextBudget
	projects := object{}
	for _, p := range s.projects {
		issues := httpkit.Map(p.issues, func(i *issue) object {
			return object{
				"name":        i.name,
				"description": budget.Excerpt(i.description),
				"state":       i.state.name,
				"priority":    i.priority,
				"assignees":   httpkit.Map(i.assignees, (*member).label),
				"cycle":       i.cycle.label(),
				"comments": httpkit.Map(i.comments, func(c comment) object {
					return object{"user": c.author.name, "text": budget.Excerpt(c.text)}
				}),
			}
		})
		projects[p.name] = object{
			"archived": p.archived(),
			"members":  httpkit.Map(p.members, (*member).label),
			"cycles":   httpkit.Map(p.cycles, (*cycle).label),
			"issues":   issues,
		}
	}
	return object{"projects": projects}
}
