package web

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// jsonHandler answers with a value as JSON, or with an error as text.
type jsonHandler func(*request) (any, error)

func (h jsonHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parsed, err := parseRequest(r)
	if err != nil {
		writeError(w, err)
		return
	}
	value, err := h(parsed)
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // An error means that the browser has gone.
}

func writeError(w http.ResponseWriter, err error) {
	code := http.StatusBadGateway
	switch status.Code(err) {
	case codes.InvalidArgument, codes.FailedPrecondition:
		code = http.StatusBadRequest
	case codes.NotFound:
		code = http.StatusNotFound
	case codes.PermissionDenied:
		code = http.StatusForbidden
	}
	http.Error(w, status.Convert(err).Message(), code)
}

// request is an API call with its query parsed.
type request struct {
	*http.Request
	run   string
	query url.Values
	// numbers holds those of the numeric parameters that were given.
	numbers map[string]uint32
}

func parseRequest(r *http.Request) (*request, error) {
	parsed := &request{Request: r, run: r.PathValue("run"), query: r.URL.Query(), numbers: map[string]uint32{}}
	for _, name := range []string{"k", "repeat", "of_repeat", "from", "limit", "seq", "index", "step"} {
		text := parsed.query.Get(name)
		if text == "" {
			continue
		}
		n, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "%s is a whole number from 0, not %q", name, text)
		}
		parsed.numbers[name] = uint32(n)
	}
	return parsed, nil
}

// limit returns the page size that was asked for, from 1 to most.
func (r *request) limit(most int) int {
	asked := int(r.numbers["limit"])
	if asked > 0 && asked < most {
		return asked
	}
	return most
}

// text returns a parameter that was typed, without the spaces round it.
func (r *request) text(name string) string { return strings.TrimSpace(r.query.Get(name)) }

func (r *request) attemptKey() *pb.AttemptKey {
	return &pb.AttemptKey{Agent: r.query.Get("agent"), Task: r.query.Get("task"), Repeat: r.numbers["repeat"]}
}

// labels returns the one label that the query asks for, if any. Its name and value are separate parameters, so either
// may hold any text.
func (r *request) labels() map[string]string {
	if !r.query.Has("label") {
		return nil
	}
	return map[string]string{r.query.Get("label"): r.query.Get("value")}
}
