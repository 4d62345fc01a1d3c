package httpkit

import (
	"net/http"
	"net/url"
	"strings"
)

// Handler answers a call with a value for [Call.Send]. C is the service's own type for a call.
type Handler[C any] func(C) (any, error)

// Router matches paths as loosely as the real services do: empty segments do not count, so neither do doubled and
// trailing slashes, and %2F stays inside its segment. It never changes once built, so attempts share it.
type Router[C any] struct{ routes []route[C] }

type route[C any] struct {
	method   string
	segments []string
	handler  Handler[C]
}

// Add takes a pattern such as "GET /files/:name/*rest", whose variables the handler reads with PathValue. The first
// route that matches wins.
func (r *Router[C]) Add(pattern string, handler Handler[C]) {
	method, path, _ := strings.Cut(pattern, " ")
	r.routes = append(r.routes, route[C]{method: method, segments: split(path), handler: handler})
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
			for name, value := range vars {
				c.SetPathValue(name, value)
			}
			return route.handler, nil
		}
	}
	c.Unimplemented = true
	return nil, Errorf(http.StatusNotFound, "404 Not Found")
}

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

// With makes a wrapper for handlers that take a resource, such as an issue. find looks up the one that the request names.
func With[C, T any](find func(C) (T, error)) func(next func(C, T) (any, error)) Handler[C] {
	return func(next func(C, T) (any, error)) Handler[C] {
		return func(c C) (any, error) {
			resource, err := find(c)
			if err != nil {
				return nil, err
			}
			return next(c, resource)
		}
	}
}

// Prefixed puts a prefix before the path of a pattern such as "GET /files".
func Prefixed(prefix, pattern string) string { return strings.Replace(pattern, " ", " "+prefix, 1) }
