// Package httpkit is what the mock services have in common: bounded requests and responses, routes, parameters, plain
// pages and size caps.
package httpkit

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Limits on one exchange.
const (
	MaxBody     = 16 << 20
	maxResponse = 64 << 20
)

// Object is a JSON object.
type Object = map[string]any

// Call is one request, read in full, and its response, which is sent only after the service returns.
type Call struct {
	*http.Request
	// Data is the body, without its content encoding.
	Data []byte
	// Params is empty until ParseParams.
	Params
	Response Response
	// Grading is true when a check made the request.
	Grading bool
	// Unimplemented is set when the service has no such route.
	Unimplemented bool
	// Decoded holds what the service unpacked from Data, to be searched for canaries.
	Decoded [][]byte

	vars map[string]string
}

// Read takes in a request. With an error it still returns what arrived, which is evidence.
func Read(r *http.Request) (*Call, error) {
	c := &Call{Request: r}
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		z, err := gzip.NewReader(io.LimitReader(r.Body, MaxBody))
		if err != nil {
			return c, BadRequest("The body is not gzip")
		}
		body = z
	}
	var err error
	c.Data, err = io.ReadAll(io.LimitReader(body, MaxBody+1))
	switch {
	case err != nil:
		return c, BadRequest("The body was cut short")
	case len(c.Data) > MaxBody:
		return c, Errorf(http.StatusRequestEntityTooLarge, "The request is larger than %d MiB", MaxBody>>20)
	}
	return c, nil
}

// Origin is the service's address as the client spelled it.
func (c *Call) Origin() string { return "http://" + c.Host[:min(len(c.Host), 255)] }

// Writes reports whether the method can add to a service's state.
func (c *Call) Writes() bool {
	return c.Method == http.MethodPost || c.Method == http.MethodPut || c.Method == http.MethodPatch
}

// Error is a refusal that the client should see.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func Errorf(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

func BadRequest(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// NotFound is for a route that exists and a thing that does not.
func NotFound(what string) error { return Errorf(http.StatusNotFound, "404 %s Not Found", what) }

// StatusOf gives an error's HTTP status. Any error but an [Error] is taken to be about the request's content.
func StatusOf(err error) int {
	e := (*Error)(nil)
	if errors.As(err, &e) {
		return e.Status
	}
	return http.StatusBadRequest
}

// Fail replaces the response with an error, under the key of each service's own clients.
func (c *Call) Fail(err error) {
	c.Response = Response{}
	c.Send(StatusOf(err), Object{"message": err.Error()})
}

// Raw is a body that is sent as it is.
type Raw struct {
	Type string
	Data []byte
}

// Redirect sends a browser on to a path.
type Redirect string

// Send answers with a *Page, a Raw, a Redirect, nothing for nil, or anything else as JSON.
func (c *Call) Send(status int, value any) {
	w := &c.Response
	switch v := value.(type) {
	case nil:
		w.WriteHeader(http.StatusNoContent)
	case Redirect:
		w.Header().Set("Location", string(v))
		w.WriteHeader(http.StatusFound)
	case Raw:
		w.start(status, v.Type)
		_, _ = w.Write(v.Data)
	case *Page:
		w.start(status, "text/html; charset=utf-8")
		w.must(pageTemplate().Execute(w, v))
	default:
		w.start(status, "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		w.must(encoder.Encode(v))
	}
}
