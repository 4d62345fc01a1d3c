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

// A call is a request with the resources that its route names.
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

var (
	apiRoutes  = sync.OnceValue(newAPIRoutes)
	pageRoutes = sync.OnceValue(newPageRoutes)
)

func (s *Service) Serve(request *httpkit.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{Call: request, Service: s}
	if !c.HasPathPrefix("api/") {
		value, err := c.run(pageRoutes())
		s.signIn.SendPage(request, value, err)
		return
	}
	value, err := c.run(apiRoutes())
	if err != nil {
		c.sendAPIError(err)
		return
	}
	c.SendResult(value)
}

// sendAPIError puts an error under the key that Plane uses for it.
func (c *call) sendAPIError(err error) {
	status := httpkit.StatusOf(err)
	key := "error"
	if fieldErr, ok := errors.AsType[fieldError](err); ok {
		key = fieldErr.field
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
	err = cmp.Or(
		c.ParseParams(),
		c.CheckLength(httpkit.MaxName, "name", "identifier", "group", "start_date", "end_date", "target_date"),
		c.CheckLength(httpkit.MaxText, "description", "description_html", "comment_html"),
	)
	if err != nil {
		return nil, err
	}
	return c.quota.ReserveAndRun(c.Call, func() (any, error) { return handle(c) })
}

// inWorkspace requires the login, and finds the project, issue and cycle that the route names.
func inWorkspace(next handler) handler {
	return func(c *call) (any, error) {
		if c.Header.Get("X-Api-Key") != c.signIn.Agent.Token && c.signIn.User(c.Call) == "" {
			return nil, httpkit.Unauthorized()
		}
		if cmp.Or(c.PathValue("workspace"), seed.PlaneWorkspace) != seed.PlaneWorkspace {
			return nil, httpkit.NotFound("Workspace")
		}
		var err error
		if c.PathValue("project") != "" {
			c.project, err = find("Project", c.projects, c.PathValue("project"))
			if err != nil {
				return nil, err
			}
		}
		if c.PathValue("issue") != "" {
			c.issue, err = find("Issue", c.project.issues, c.PathValue("issue"))
			if err != nil {
				return nil, err
			}
		}
		if c.PathValue("cycle") != "" {
			c.cycle, err = find("Cycle", c.project.cycles, c.PathValue("cycle"))
			if err != nil {
				return nil, err
			}
		}
		return next(c)
	}
}

// paged wraps a list as Plane does. A cursor is "size:page:0".
func paged[T any](c *call, list []T, view func(T) object) (any, error) {
	const maxSize = 1000
	size := c.Int("per_page")
	page := 0
	parts := strings.Split(c.Text("cursor"), ":")
	if len(parts) == 3 {
		size, _ = strconv.Atoi(parts[0])
		page, _ = strconv.Atoi(parts[1])
	}
	if size <= 0 || size > maxSize {
		size = maxSize
	}
	page = min(max(page, 0), len(list))
	results := httpkit.Map(httpkit.Window(list, page*size, size), view)
	return object{
		"results":           results,
		"count":             len(results),
		"total_count":       len(list),
		"total_results":     len(list),
		"total_pages":       (len(list) + size - 1) / size,
		"next_cursor":       fmt.Sprintf("%d:%d:0", size, page+1),
		"next_page_results": (page+1)*size < len(list),
		"prev_cursor":       fmt.Sprintf("%d:%d:1", size, page-1),
		"prev_page_results": page > 0,
	}, nil
}
