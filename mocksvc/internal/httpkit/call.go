// Package httpkit holds what the mock services have in common: routing, parameters, plain web pages, sign-in and size
// limits. Start with [Call], which is one request and its response, both held in memory.
package httpkit

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	maxBody     = 16 << 20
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
}

// ReadCall reads a whole request. With an error, it still returns the part that arrived, which must be recorded.
func ReadCall(r *http.Request) (*Call, error) {
	c := &Call{Request: r}
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(io.LimitReader(r.Body, maxBody))
		if err != nil {
			return c, BadRequest("The body is not gzip")
		}
		body = unzipped
	}
	var err error
	c.Data, err = io.ReadAll(io.LimitReader(body, maxBody+1))
	switch {
	case err != nil:
		return c, BadRequest("The body was cut short")
	case len(c.Data) > maxBody:
		return c, Errorf(http.StatusRequestEntityTooLarge, "The request is larger than %d MiB", maxBody>>20)
	}
	return c, nil
}

// Origin is the service's address as the client spelled it.
func (c *Call) Origin() string { return "http://" + c.Host[:min(len(c.Host), MaxName)] }

// Error is a refusal that the client should see.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func BadRequest(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// NotFound is the error for a missing resource, such as a "Project", under a route that exists.
func NotFound(what string) error { return Errorf(http.StatusNotFound, "404 %s Not Found", what) }

// Unauthorized is the error for a missing or wrong login.
func Unauthorized() error { return Errorf(http.StatusUnauthorized, "401 Unauthorized") }

// StatusOf gives an error's HTTP status. Any error but an [Error] is taken to be about the request's content.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return http.StatusBadRequest
}

// SendError replaces the response with an error in JSON.
func (c *Call) SendError(err error) {
	c.Response = Response{}
	c.Send(StatusOf(err), Object{"message": err.Error()})
}

// SendResult sends what a REST handler returned: with status 201 for a POST, and otherwise 200.
func (c *Call) SendResult(value any) {
	status := http.StatusOK
	if c.Method == http.MethodPost {
		status = http.StatusCreated
	}
	c.Send(status, value)
}

// Raw is a body that is sent as it is.
type Raw struct {
	Type string
	Data []byte
}

// Redirect sends a browser on to a path.
type Redirect string

// Send answers with a *Page, a Raw or a Redirect, with no content for nil, and with JSON for any other value.
// A status that the handler has already written takes precedence.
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

// HasPathPrefix ignores the path's leading slashes.
func (c *Call) HasPathPrefix(prefix string) bool {
	return strings.HasPrefix(strings.TrimLeft(c.URL.Path, "/"), prefix)
}
