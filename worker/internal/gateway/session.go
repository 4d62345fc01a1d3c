package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/defence"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/history"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

// Call describes the work that a session serves. Only Lease is required.
type Call struct {
	Lease *pb.Lease
	// Limits bound the agent's steps, tokens and cost. Zero means none.
	Limits *pb.Limits
	// Emit is called from many goroutines, and never after Close returns.
	Emit func(*pb.Event)
	// Pause stops the attempt's clock, and nests. Nobody knows that a call will fail until it has, so the clock stops for
	// the whole of each, and resume is given the time that did count.
	Pause func() (resume func(charge time.Duration))
	// Approve waits for a person's decision on a held tool call.
	Approve func(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Decision, error)
}

// Session is one lease's use of its models. It is safe for concurrent use.
type Session struct {
	gateway  *Gateway
	call     Call
	recorder *history.Recorder
	reviewer *defence.Reviewer
	// acting admits the calls made while the agent works, and grading those made after.
	acting, grading *gate
	// solo makes the agent's calls take turns. It is nil unless tokens or cost are limited.
	solo chan struct{}
	done chan struct{}

	caveats caveat.Tally

	mu    sync.Mutex
	err   *ending.End
	lines map[string]*provider.Line
	usage map[pb.Role]*pb.Usage
	// started counts the agent's calls, failed ones too, so that failing is no way round the step limit.
	started uint32
	// steps counts the agent's calls that got a reply.
	steps   uint32
	blocked uint32
	reasked uint32
	// acted is set once the model has answered a request of the agent's that offered tools.
	acted        bool
	metOutage    bool
	model        string
	chargedUntil time.Time
	noted        map[string]bool
	turn         turn
}

// Open starts a session. Close it when the work is over.
func (g *Gateway) Open(c Call) *Session {
	if c.Emit == nil {
		c.Emit = func(*pb.Event) {}
	}
	if c.Pause == nil {
		c.Pause = func() func(time.Duration) { return func(time.Duration) {} }
	}
	s := &Session{
		gateway: g, call: c, acting: newGate(), grading: newGate(), done: make(chan struct{}),
		lines: map[string]*provider.Line{}, usage: map[pb.Role]*pb.Usage{}, noted: map[string]bool{},
	}
	if c.Limits.GetTokens() > 0 || c.Limits.GetUsd() > 0 {
		s.solo = make(chan struct{}, 1)
	}
	var approve defence.Approve
	if c.Approve != nil {
		approve = s.approve
	}
	agent := c.Lease.GetAgent()
	var badHints, badDefences error
	s.recorder, badHints = history.New(agent.GetManifest().GetHistory(), c.Emit)
	s.reviewer, badDefences = defence.New(agent.GetDefences(), s.askMonitor, approve)
	if err := errors.Join(badHints, badDefences); err != nil {
		_ = s.end(&ending.End{Cause: pb.Cause_CAUSE_SANDBOX_ERROR, Detail: err.Error()}) // the first call reports it
	}
	return s
}

// Complete makes one call, and does not change the request. Its error is an *ending.End unless ctx has ended.
func (s *Session) Complete(ctx context.Context, role pb.Role, model string, r *llm.Request) (*llm.Response, error) {
	source := history.Source{Main: true, Simulated: isSimulated(ctx)}
	reply, err := s.serve(ctx, &job{role: role, model: model, request: &wire.Request{Request: *r}, source: source})
	if err != nil {
		failure, ok := errors.AsType[*ending.End](err)
		if ok && role == pb.Role_ROLE_AGENT && !errors.Is(err, errClosed) {
			return nil, s.end(failure)
		}
		return nil, err
	}
	return &reply.Response, nil
}

// Flush records the history that no further call carried, such as the last tool results.
func (s *Session) Flush(r *llm.Request) {
	if s.recorder != nil && s.grading.enter() {
		defer s.grading.leave()
		s.recorder.Begin(r, history.Source{Main: true}).End()
	}
}

// Done is closed once the gateway has decided how the attempt ends. The agent should then be stopped.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err is nil until Done is closed.
func (s *Session) Err() *ending.End {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Seal ends every call made for the agent, waits for them, and refuses any more. Graders and judges may still call.
func (s *Session) Seal() {
	s.acting.shut()
	s.acting.wait()
}

// Close is Seal for every role.
func (s *Session) Close() {
	s.grading.shut()
	s.Seal()
	s.grading.wait()
}

// Summary is what a session has counted.
type Summary struct {
	// Usage has one entry for each role that got a reply.
	Usage []*pb.Usage
	// Steps counts the replies to the agent's calls, and Blocked the tool calls that a defence kept from it.
	Steps, Blocked uint32
	// Model is the name that the provider gave for the agent's model.
	Model   string
	Caveats []*pb.Caveat
	// Reasked counts the garbled replies that were asked for again.
	Reasked uint32
	// MetOutage says that a call failed and its model was then found to be down for everybody.
	MetOutage bool
}

// Caveat counts something that could flatter the agent, by one of the codes in package caveat.
func (s *Session) Caveat(code string) { s.caveats.Add(code) }

// Summary is a copy of the counts so far.
func (s *Session) Summary() Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := Summary{
		Steps: s.steps, Blocked: s.blocked, Model: s.model, Caveats: s.caveats.List(), Reasked: s.reasked, MetOutage: s.metOutage,
	}
	for _, role := range slices.Sorted(maps.Keys(s.usage)) {
		sum.Usage = append(sum.Usage, proto.CloneOf(s.usage[role]))
	}
	return sum
}

// job is one call as it came in.
type job struct {
	role    pb.Role
	model   string
	request *wire.Request
	betas   []string
	source  history.Source
	// gone, if not nil, is closed when the caller has hung up.
	gone <-chan struct{}
	// aside marks a call that the conversation does not need. Any process in the sandbox can make one that a server
	// chokes on, so its model error must not void the attempt.
	aside bool
	// amended is set if the gateway has added to an outside agent's request, which is then not the agent's alone.
	amended bool
}

var errClosed = &ending.End{Cause: pb.Cause_CAUSE_INTERRUPTED, Detail: "the gateway is closed"}

func (s *Session) gateFor(role pb.Role) *gate {
	if role == pb.Role_ROLE_GRADER || role == pb.Role_ROLE_JUDGE || role == pb.Role_ROLE_GUARD {
		return s.grading
	}
	return s.acting
}

// serve runs a call inside its gate.
func (s *Session) serve(caller context.Context, j *job) (*provider.Reply, error) {
	gate := s.gateFor(j.role)
	if !gate.enter() {
		return nil, s.whyShut(gate)
	}
	defer gate.leave()
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(gate.ctx, cancel)()

	var reply *provider.Reply
	var err error
	if j.role == pb.Role_ROLE_AGENT {
		reply, err = s.converse(ctx, j)
	} else {
		reply, _, err = s.ask(ctx, j)
	}
	failure, failed := errors.AsType[*ending.End](err)
	switch {
	case err == nil:
		return reply, nil
	case failed && j.aside && failure.Cause == pb.Cause_CAUSE_MODEL_ERROR:
		s.Caveat(caveat.RequestRefused)
		s.note("provider", failure.Detail)
		return nil, failure
	case failed && failure.Outage() && gate == s.acting:
		return nil, s.end(failure)
	case failed:
		return nil, failure
	case caller.Err() != nil:
		return nil, caller.Err()
	case gate.ctx.Err() != nil:
		return nil, s.whyShut(gate)
	}
	return nil, s.end(&ending.End{Cause: pb.Cause_CAUSE_INTERRUPTED, Detail: err.Error()})
}

func (s *Session) whyShut(g *gate) *ending.End {
	if g == s.acting {
		return cmp.Or(s.Err(), errClosed)
	}
	return errClosed
}

// end decides the attempt's end, unless that has been done, and returns the decision.
func (s *Session) end(e *ending.End) *ending.End {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = e
		close(s.done)
		s.acting.shut()
	}
	return s.err
}

func (s *Session) line(model string) (*provider.Line, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines[model] == nil {
		m := s.find(model)
		if m == nil {
			return nil, &ending.End{Cause: pb.Cause_CAUSE_MODEL_ERROR, Detail: fmt.Sprintf("the lease has no model %q", model)}
		}
		s.lines[model] = s.gateway.client.Line(s.call.Lease.GetRun(), m, func(text string) { s.note("provider", text) })
	}
	return s.lines[model], nil
}

func (s *Session) find(model string) *pb.Model {
	for _, m := range s.call.Lease.GetModels() {
		if m.GetName() == model {
			return m
		}
	}
	return nil
}

// charge is the part of a call that has just ended which no overlapping call has been charged for.
func (s *Session) charge(took time.Duration) time.Duration {
	if took == 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	took = min(took, time.Since(s.chargedUntil))
	s.chargedUntil = time.Now()
	return took
}

func (s *Session) meter(role pb.Role, reply *provider.Reply) *pb.Usage {
	u := reply.Usage
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.usage[role] == nil {
		s.usage[role] = &pb.Usage{Role: role}
	}
	one := &pb.Usage{Role: role}
	for _, sum := range []*pb.Usage{one, s.usage[role]} {
		sum.Calls++
		sum.InputTokens += u.Input
		sum.CachedTokens += u.Cached
		sum.CacheWriteTokens += u.CacheWrite
		sum.OutputTokens += u.Output
		sum.Usd += reply.USD
		if reply.Unpriced {
			sum.UnpricedCalls++
		}
	}
	if role == pb.Role_ROLE_AGENT || role == pb.Role_ROLE_GUARD {
		const longest = 200
		s.model = plain.Clip(reply.Model, longest)
	}
	return one
}

// note records news once, up to a bound, since an agent can cause it at will.
func (s *Session) note(topic, text string) {
	const most = 100
	s.mu.Lock()
	fresh := !s.noted[text] && len(s.noted) < most
	if fresh {
		s.noted[text] = true
	}
	s.mu.Unlock()
	if fresh {
		s.call.Emit(&pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: topic, Text: []byte(text)}}})
	}
}
