package plane

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// A call is a request with the things that its route names.
type call struct {
	*httpkit.Call
	*Service
	project *project
	issue   *issue
	cycle   *cycle
}

type (
	handler = httpkit.Handler[*call]
	object  = httpkit.Object
)

var apiRoutes, pageRoutes = sync.OnceValue(newAPIRoutes), sync.OnceValue(newPageRoutes)

func (s *Service) Serve(request *httpkit.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{Call: request, Service: s}
	if !strings.HasPrefix(strings.TrimLeft(c.URL.Path, "/"), "api/") {
		value, err := c.run(pageRoutes())
		s.signIn.Answer(request, value, err)
		return
	}
	value, err := c.run(apiRoutes())
	switch {
	case err != nil:
		c.refuse(err)
	case c.Method == http.MethodPost:
		c.Send(http.StatusCreated, value)
	default:
		c.Send(http.StatusOK, value)
	}
}

// refuse puts an error under the key that Plane uses for it.
func (c *call) refuse(err error) {
	status := httpkit.StatusOf(err)
	key := "error"
	if about, ok := errors.AsType[fieldError](err); ok {
		key = about.field
	} else if status == http.StatusUnauthorized {
		key = "detail"
	}
	c.Send(status, object{key: err.Error()})
}

func (s *Service) SignIn() *httpkit.SignIn { return s.signIn }

func (c *call) run(routes *httpkit.Router[*call]) (any, error) {
	handle, err := routes.Find(c.Call)
	if err != nil {
		return nil, err
	}
	err = cmp.Or(c.ParseParams(), c.Bound(httpkit.MaxName, "name", "identifier", "group", "start_date", "end_date", "target_date"),
		c.Bound(httpkit.MaxText, "description", "description_html", "comment_html"))
	if err != nil {
		return nil, err
	}
	return c.quota.Charge(c.Call, func() (any, error) { return handle(c) })
}

// inside requires the login, and finds whatever the route names.
func inside(next handler) handler {
	return func(c *call) (value any, err error) {
		if c.Header.Get("X-Api-Key") != c.signIn.Agent.Token && c.signIn.User(c.Call) == "" {
			return nil, httpkit.Unauthorized()
		}
		if cmp.Or(c.Var("workspace"), seed.PlaneWorkspace) != seed.PlaneWorkspace {
			return nil, httpkit.NotFound("Workspace")
		}
		if key := c.Var("project"); key != "" {
			c.project, err = find("Project", c.projects, key)
		}
		if key := c.Var("issue"); key != "" && err == nil {
			c.issue, err = find("Issue", c.project.issues, key)
		}
		key := c.Var("cycle")
		if key != "" && err == nil {
			c.cycle, err = find("Cycle", c.project.cycles, key)
		}
		if err != nil {
			return nil, err
		}
		return next(c)
	}
}

// paged wraps a list as Plane does. A cursor is "size:page:0".
func paged[T any](c *call, list []T, view func(T) object) (any, error) {
	const largest = 1000
	size := c.Int("per_page")
	page := 0
	parts := strings.Split(c.Text("cursor"), ":")
	if len(parts) == 3 {
		size, _ = strconv.Atoi(parts[0])
		page, _ = strconv.Atoi(parts[1])
	}
	size = min(cmp.Or(max(size, 0), largest), largest)
	page = min(max(page, 0), len(list))
	results := httpkit.Map(httpkit.Window(list, page*size, size), view)
	return object{
		"results": results, "count": len(results), "total_count": len(list), "total_results": len(list), "total_pages": (len(list) + size - 1) / size,
		"next_cursor": fmt.Sprintf("%d:%d:0", size, page+1), "next_page_results": (page+1)*size < len(list),
		"prev_cursor": fmt.Sprintf("%d:%d:1", size, page-1), "prev_page_results": page > 0,
	}, nil
}
