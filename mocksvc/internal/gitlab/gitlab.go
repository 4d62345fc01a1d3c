// Package gitlab mocks GitLab: its REST API, git over HTTP, and plain web pages.
package gitlab

import (
	"cmp"
	"net/http"
	"slices"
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
	lastID   map[string]int // By kind of thing.
	quota    httpkit.Quota
	signIn   *httpkit.SignIn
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

// A level is a role, by GitLab's number for it.
type level int

const (
	noOne      level = 0
	guest      level = 10
	reporter   level = 20
	developer  level = 30
	maintainer level = 40
	owner      level = 50
	admin      level = 60
)

var levels = map[string]level{
	"none": noOne, "guest": guest, "reporter": reporter, "developer": developer, "maintainer": maintainer, "owner": owner,
	"admin": admin,
}

func (l level) String() string {
	for name, other := range levels {
		if other == l {
			return name
		}
	}
	return strconv.Itoa(int(l))
}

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

var apiRoutes, gitRoutes, pageRoutes = sync.OnceValue(newAPIRoutes), sync.OnceValue(newGitRoutes), sync.OnceValue(newPageRoutes)

func (s *Service) Serve(request *httpkit.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{Call: request, Service: s}
	path := strings.TrimLeft(c.URL.Path, "/")
	switch {
	case strings.HasPrefix(path, "api/") || strings.HasPrefix(path, "oauth/"):
		c.answerAPI(c.run(apiRoutes()))
	case isGit(path):
		c.serveGit()
	default:
		value, err := c.run(pageRoutes())
		s.signIn.Answer(request, value, err)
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
		c.Bound(httpkit.MaxName, "name", "path", "title", "username", "email", "branch", "key", "due_date", "start_date"),
		c.Bound(httpkit.MaxText, "description", "body", "value", "commit_message"),
	)
	if err != nil {
		return nil, err
	}
	return c.quota.Charge(c.Call, func() (any, error) { return handle(c) })
}

func (c *call) answerAPI(value any, err error) {
	switch {
	case err != nil:
		c.Fail(err)
	case c.Method == http.MethodPost:
		c.Send(http.StatusCreated, value)
	default:
		c.Send(http.StatusOK, value)
	}
}

// authenticate leaves c.user nil for a request with no credentials, and refuses wrong ones.
func (c *call) authenticate() error {
	token := cmp.Or(c.Header.Get("Private-Token"), c.Text("private_token"), c.Text("access_token"))
	if bearer, ok := strings.CutPrefix(c.Header.Get("Authorization"), "Bearer "); ok {
		token = bearer
	}
	name, secret, basic := c.BasicAuth()
	switch {
	case token != "":
		c.user = c.userWithToken(token)
	case basic:
		c.user = cmp.Or(c.userWithPassword(name, secret), c.userWithToken(secret))
	default:
		u := c.userNamed(c.signIn.User(c.Call))
		if u != nil && !u.blocked {
			c.user = u
		}
		return nil
	}
	if c.user == nil {
		return httpkit.Unauthorized()
	}
	return nil
}

func (s *Service) userWithToken(token string) *user {
	return httpkit.First(s.users, func(u *user) bool { return !u.blocked && slices.Contains(u.tokens, token) })
}

func (s *Service) userWithPassword(name, password string) *user {
	return httpkit.First(s.users, func(u *user) bool {
		return !u.blocked && (u.username == name || u.email == name) && password != "" && u.password == password
	})
}

// userNamed takes a user name or an id.
func (s *Service) userNamed(name string) *user {
	name = strings.TrimPrefix(name, "@")
	return httpkit.First(s.users, func(u *user) bool { return strings.EqualFold(u.username, name) || strconv.Itoa(u.id) == name })
}

// projectNamed takes a full path or an id.
func (s *Service) projectNamed(name string) *project {
	return httpkit.First(s.projects, func(p *project) bool { return strings.EqualFold(p.fullPath(), name) || strconv.Itoa(p.id) == name })
}

func (s *Service) nextID(kind string) int {
	s.lastID[kind]++
	return s.lastID[kind]
}

// role is the caller's level in a project. Whoever may see a project is at least its guest.
func (c *call) role(p *project) level {
	switch {
	case c.user != nil && c.user.admin:
		return admin
	case p.members[c.user] != noOne:
		return p.members[c.user]
	case p.visibility == "public" || (p.visibility == "internal" && c.user != nil):
		return guest
	}
	return noOne
}

func forbidden(why string) error {
	return httpkit.Errorf(http.StatusForbidden, "403 Forbidden - %s", why)
}

func conflict(what string) error {
	return httpkit.Errorf(http.StatusConflict, "%s already exists", what)
}

func signedIn(next handler) handler {
	return func(c *call) (any, error) {
		if c.user == nil {
			return nil, httpkit.Unauthorized()
		}
		return next(c)
	}
}

func adminOnly(next handler) handler {
	return signedIn(func(c *call) (any, error) {
		if !c.user.admin {
			return nil, forbidden("only an administrator can do this")
		}
		return next(c)
	})
}

// inProject finds the route's project, and requires a role in it.
func inProject(need level, next handler) handler {
	return func(c *call) (any, error) {
		if err := c.enter(cmp.Or(c.Var("project"), c.Var("namespace")+"/"+c.Var("path")), need); err != nil {
			return nil, err
		}
		return next(c)
	}
}

func (c *call) enter(name string, need level) error {
	c.project = c.projectNamed(name)
	reads := c.Method == http.MethodGet || c.Method == http.MethodHead || c.Var("service") == repo.UploadPack
	hidden := c.project == nil || c.role(c.project) == noOne
	switch {
	case c.user == nil && (hidden || need > guest || !reads):
		return httpkit.Unauthorized()
	case hidden:
		return httpkit.NotFound("Project")
	case c.role(c.project) < need:
		return forbidden("your role in this project is too low")
	}
	return nil
}

// unarchived refuses a change to an archived project's contents.
func unarchived(need level, next handler) handler {
	return inProject(need, func(c *call) (any, error) {
		if c.project.archived {
			return nil, forbidden("the project is archived")
		}
		return next(c)
	})
}

// paged returns the page that the request asks for, and says in the headers where the others are.
func paged[T, U any](c *call, list []T, view func(T) U) []U {
	page := max(c.Int("page"), 1)
	size := min(cmp.Or(max(c.Int("per_page"), 0), 20), 100)
	last := max((len(list)+size-1)/size, 1)
	header := c.Response.Header()
	for name, value := range map[string]int{"X-Page": page, "X-Per-Page": size, "X-Total": len(list), "X-Total-Pages": last} {
		header.Set(name, strconv.Itoa(value))
	}
	header.Set("X-Prev-Page", "")
	header.Set("X-Next-Page", "")
	var links []string
	link := func(relation string, to int) string {
		query := c.URL.Query()
		query.Set("page", strconv.Itoa(to))
		links = append(links, "<"+c.Origin()+c.URL.EscapedPath()+"?"+query.Encode()+`>; rel="`+relation+`"`)
		return strconv.Itoa(to)
	}
	if page > 1 {
		header.Set("X-Prev-Page", link("prev", page-1))
	}
	if page < last {
		header.Set("X-Next-Page", link("next", page+1))
	}
	link("first", 1)
	link("last", last)
	header.Set("Link", strings.Join(links, ", "))
	return httpkit.Map(httpkit.Window(list, (page-1)*size, size), view)
}

// newestFirst is GitLab's default order, unless the request asks for the other.
func newestFirst[T any](c *call, list []T) []T {
	if c.Text("sort") != "asc" {
		list = slices.Clone(list)
		slices.Reverse(list)
	}
	return list
}
