// Package gitlab mocks GitLab: its REST API, git over HTTP, and plain web pages. Start with [Service.Serve], which picks
// among them. routes.go lists the API, and each kind of resource has a file with its handlers. The pages' forms reuse
// those handlers.
package gitlab

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

// Service is one attempt's GitLab.
type Service struct {
	mu       sync.Mutex
	users    []*user // The first is the agent's.
	projects []*project
	lastID   map[string]int // By kind of resource.
	quota    httpkit.Quota
	signIn   *httpkit.SignIn
	secrets  httpkit.Secrets
	// began is the date from which new commits count, or zero if they go by the clock.
	began time.Time
}

type user struct {
	id                              int
	username, name, email, password string
	tokens                          []string
	admin, blocked                  bool
}

type project struct {
	id                                             int
	namespace, path, name, description, visibility string
	archived                                       bool
	created                                        time.Time
	repo                                           *repo.Repo
	members                                        map[*user]level
	protections                                    []*protection
	milestones                                     []*milestone
	issues, merges                                 tracker
	wiki                                           []*wikiPage
	variables                                      map[string]string
}

func (p *project) fullPath() string { return p.namespace + "/" + p.path }
func (p *project) href() string     { return "/" + p.fullPath() }

// A call is a request with who made it and, under a project's routes, that project.
type call struct {
	*httpkit.Call
	*Service
	user    *user // Nil when nobody is signed in.
	project *project
}

type (
	handler = httpkit.Handler[*call]
	object  = httpkit.Object
)

var (
	apiRoutes  = sync.OnceValue(newAPIRoutes)
	gitRoutes  = sync.OnceValue(newGitRoutes)
	pageRoutes = sync.OnceValue(newPageRoutes)
)

func (s *Service) Serve(request *httpkit.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{Call: request, Service: s}
	switch {
	case c.HasPathPrefix("api/") || c.HasPathPrefix("oauth/"):
		value, err := c.run(apiRoutes())
		if err != nil {
			c.SendError(err)
			return
		}
		c.SendResult(value)
	case isGitPath(c.URL.Path):
		c.serveGit()
	default:
		value, err := c.run(pageRoutes())
		s.signIn.SendPage(request, value, err)
	}
}

func (s *Service) SignIn() *httpkit.SignIn { return s.signIn }

func (c *call) run(routes *httpkit.Router[*call]) (any, error) {
	handle, err := routes.Find(c.Call)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.ParseParams(), c.authenticate()); err != nil {
		return nil, err
	}
	err = cmp.Or(
		c.CheckLength(httpkit.MaxName, "name", "path", "title", "username", "email", "branch", "key", "due_date", "start_date"),
		c.CheckLength(httpkit.MaxText, "description", "body", "value", "commit_message"),
	)
	if err != nil {
		return nil, err
	}
	return c.quota.ReserveAndRun(c.Call, func() (any, error) { return handle(c) })
}

// userNamed takes a user name or an id, and returns nil if there is no such user.
func (s *Service) userNamed(name string) *user {
	name = strings.TrimPrefix(name, "@")
	return httpkit.First(s.users, func(u *user) bool { return strings.EqualFold(u.username, name) || strconv.Itoa(u.id) == name })
}

// projectNamed takes a full path or an id, and returns nil if there is no such project.
func (s *Service) projectNamed(name string) *project {
	return httpkit.First(s.projects, func(p *project) bool {
		return strings.EqualFold(p.fullPath(), name) || strconv.Itoa(p.id) == name
	})
}

func (s *Service) nextID(kind string) int {
	s.lastID[kind]++
	return s.lastID[kind]
}

func forbidden(why string) error {
	return httpkit.Errorf(http.StatusForbidden, "403 Forbidden - %s", why)
}

func conflict(what string) error {
	return httpkit.Errorf(http.StatusConflict, "%s already exists", what)
}
