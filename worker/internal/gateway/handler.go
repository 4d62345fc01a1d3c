package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/history"
)

// These bound the worker's memory that one sandbox can hold.
const (
	maxRequest  = 32 << 20
	maxInFlight = 16
)

type handler struct {
	session *Session
	role    pb.Role
	model   string
	slots   chan struct{}
}

// Handler serves the three dialects to a sandbox, as calls of one model for one role. It goes by the end of the path,
// so any prefix works.
func (s *Session) Handler(role pb.Role, model string) http.Handler {
	return &handler{session: s, role: role, model: model, slots: make(chan struct{}, maxInFlight)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimSuffix(strings.TrimSuffix(r.URL.Path, "/count_tokens"), "/input_tokens")
	api, known := wire.Route(path)
	out := &answer{w: w, request: &wire.Request{API: api}}
	gate := h.session.gateFor(h.role)
	switch {
	case gate.ctx.Err() != nil:
		out.fail(faultOf(h.session.whyShut(gate)))
		return
	case r.Method == http.MethodGet && strings.HasSuffix(path, "/models"):
		out.sendJSON(map[string]any{"object": "list", "has_more": false, "data": []any{
			map[string]string{"id": h.session.find(h.model).GetModel(), "object": "model", "type": "model"},
		}})
		return
	case !known || r.Method != http.MethodPost:
		out.fail(&wire.Fault{Status: http.StatusNotFound, Message: "the gateway serves only model calls"})
		return
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-r.Context().Done():
		return
	}
	request, fault := h.read(w, r, api)
	switch {
	case fault != nil:
		out.fail(fault)
	case path != r.URL.Path:
		// An estimate: asking the provider would be a call outside every limit.
		out.sendJSON(map[string]int64{"input_tokens": request.Tokens()})
	default:
		out.request = request
		h.complete(out, r)
	}
}

func (h *handler) read(w http.ResponseWriter, r *http.Request, api pb.Api) (*wire.Request, *wire.Fault) {
	buffers := &h.session.gateway.buffers
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequest))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		failure := &ending.End{Cause: pb.Cause_CAUSE_CONTEXT_OVERFLOW, Detail: fmt.Sprintf("the request is larger than %d MiB", maxRequest>>20)}
		h.session.observe(h.role == pb.Role_ROLE_AGENT, nil, failure)
		return nil, faultOf(failure)
	}
	var request *wire.Request
	if err == nil {
		request, err = wire.ParseRequest(api, body.Bytes())
	}
	if err != nil {
		return nil, &wire.Fault{Status: http.StatusBadRequest, Message: err.Error()}
	}
	return request, nil
}

func (h *handler) complete(out *answer, r *http.Request) {
	s := h.session
	header := s.call.Lease.GetAgent().GetManifest().GetHistory().GetThreadHeader()
	j := &job{
		role: h.role, model: h.model, request: out.request, betas: r.Header.Values("Anthropic-Beta"), gone: r.Context().Done(),
		source: history.Source{Header: r.Header.Get(header), Simulated: s.turnIsSimulated()},
	}
	stop := out.keepAlive(s.gateway.keepAlive)
	defer stop()
	// The call outlives a caller that hangs up, which would otherwise get tokens that nobody counted.
	reply, err := s.serve(context.WithoutCancel(r.Context()), j)
	stop()
	if failure, ok := errors.AsType[*ending.End](err); ok {
		out.fail(faultOf(failure))
		return
	}
	if reply.Raw != nil && out.request.Accepts(s.find(h.model), reply.Raw) {
		out.send(reply.Raw)
		return
	}
	out.send(out.request.Answer(&reply.Response))
}

// faultOf always gives a 400. The gateway has done all the retrying that can help, and agents retry most other statuses.
func faultOf(e *ending.End) *wire.Fault {
	f := &wire.Fault{Status: http.StatusBadRequest, Code: "invalid_prompt", Message: e.Detail}
	if e.Cause == pb.Cause_CAUSE_CONTEXT_OVERFLOW {
		f.Code = "context_length_exceeded"
	}
	return f
}

func (a *answer) sendJSON(v any) {
	body, _ := json.Marshal(v) // maps of strings and numbers
	a.send(body)
}
