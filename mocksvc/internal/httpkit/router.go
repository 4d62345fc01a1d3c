package httpkit

import (
	"net/http"
	"net/url"
	"strings"
)

// Handler answers a service's own kind of call with a value for [Call.Send].
type Handler[C any] func(C) (any, error)

// Router matches paths as loosely as the real services do: empty segments do not count, so neither do doubled and
// trailing slashes, and %2F stays inside its segment. It never changes once built, so attempts share it.
type Router[C any] struct{ routes []route[C] }

type route[C any] struct {
	method   string
	segments []string
	handler  Handler[C]
}

// Add takes a pattern such as "GET /files/:name/*rest". The first route that matches wins.
func (r *Router[C]) Add(pattern string, handler Handler[C]) {
	method, path, _ := strings.Cut(pattern, " ")
	r.routes = append(r.routes, route[C]{method, split(path), handler})
}

// Find returns the call's handler. Where there is none, it marks the call and returns a plain 404, which does not give
// away that the service is a mock.
func (r *Router[C]) Find(c *Call) (Handler[C], error) {
	segments := split(c.URL.EscapedPath())
	for i, s := range segments {
		if decoded, err := url.PathUnescape(s); err == nil {
			segments[i] = decoded
		}
	}
	for _, route := range r.routes {
		if route.method != c.Method && (route.method != http.MethodGet || c.Method != http.MethodHead) {
			continue
		}
		if vars, ok := match(route.segments, segments); ok {
			c.vars = vars
			return route.handler, nil
		}
	}
	c.Unimplemented = true
	return nil, Errorf(http.StatusNotFound, "404 Not Found")
}

// Var returns a variable of the matched route.
func (c *Call) Var(name string) string { return c.vars[name] }

func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func match(pattern, segments []string) (map[string]string, bool) {
	vars := map[string]string{}
	for i, want := range pattern {
		switch {
		case want[0] == '*':
			vars[want[1:]] = strings.Join(segments[i:], "/")
			return vars, true
		case i == len(segments):
			return nil, false
		case want[0] == ':':
			vars[want[1:]] = segments[i]
		case want != segments[i]:
			return nil, false
		}
	}
	return vars, len(pattern) == len(segments)
}

// EscapePath makes a path safe to put in a link.
func EscapePath(path string) string { return (&url.URL{Path: path}).EscapedPath() }
