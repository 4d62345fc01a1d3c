package mocksvc

import (
	"cmp"
	"crypto/rand"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// NewModel is a model server that answers from a script, in the dialect that the end of the path names:
// /chat/completions, /responses or /messages. It streams when asked to. Calls to script may overlap.
func NewModel(script func(ModelRequest) ModelReply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api, ok := wire.Route(r.URL.Path)
		if !ok || r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		refuse := func(err error) {
			ModelReply{Status: http.StatusBadRequest, Error: err.Error()}.send(w, &wire.Request{API: api})
		}
		const maxBody = 128 << 20
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err != nil {
			refuse(err)
			return
		}
		call, err := wire.ParseRequest(api, body)
		if err != nil {
			refuse(err)
			return
		}
		reply := script(ModelRequest{
			Request: call.Request,
			API:     api,
			Model:   call.Model,
			Stream:  call.Stream,
			Header:  r.Header,
			Body:    body,
			Key:     cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")),
		})
		if reply.Hang {
			<-r.Context().Done()
			return
		}
		select {
		case <-time.After(reply.Delay):
			reply.send(w, call)
		case <-r.Context().Done():
		}
	})
}

func (r ModelReply) send(w http.ResponseWriter, call *wire.Request) {
	contentType := "application/json"
	body := []byte(r.Raw)
	switch {
	case r.Raw != "":
	case r.Status != 0:
		fault := wire.Fault{Status: r.Status, Code: r.Code, Message: cmp.Or(r.Error, http.StatusText(r.Status))}
		body = fault.Body(call.API)
	default:
		body = call.Answer(r.response(call))
		if call.Stream {
			contentType = "text/event-stream"
		}
	}
	w.Header().Set("Content-Type", contentType)
	if r.RetryAfter > 0 {
		seconds := int(math.Ceil(r.RetryAfter.Seconds()))
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(r.RetryAfter.Milliseconds(), 10))
	}
	w.WriteHeader(cmp.Or(r.Status, http.StatusOK))
	if r.Cut {
		_, _ = w.Write(body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler) // This panic makes the server drop the connection.
	}
	_, _ = w.Write(body)
}

func (r ModelReply) response(call *wire.Request) *llm.Response {
	m := llm.Message{Role: llm.Assistant, Text: r.Text, ToolCalls: slices.Clone(r.Calls)}
	for i := range m.ToolCalls {
		m.ToolCalls[i].ID = cmp.Or(m.ToolCalls[i].ID, "call_"+rand.Text())
	}
	if r.Reasoning != "" {
		m.Reasoning = []llm.Reasoning{{Text: r.Reasoning}}
	}
	usage := llm.Usage{Input: call.Tokens(), Output: wire.Tokens(&m)}
	if r.Usage != nil {
		usage = *r.Usage
	}
	return &llm.Response{Message: m, Finish: r.Finish, Usage: usage, Model: call.Model}
}
