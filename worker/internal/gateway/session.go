package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/defence"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/history"
	"github.com/gauntlet-grid/gauntlet/worker/internal/mcptool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
	"github.com/gauntlet-grid/gauntlet/worker/internal/replay"
)

// maxNotes bounds the notes that one session adds to a trajectory, since an agent can cause them at will.
const maxNotes = 100

// SessionConfig describes the work that a session serves. Only Lease is required.
type SessionConfig struct {
	Lease *pb.Lease
	// Limits bound the agent's steps, tokens and cost. Zero means no limit.
	Limits *pb.Limits
	// Emit adds an event to the trajectory. It is called from many goroutines, and never after Close returns.
	Emit func(*pb.Event)
	// Pause stops the attempt's clock, and pauses may overlap. Nobody knows that a call will fail until it has, so the
	// clock stops for the whole of each call, and resume is given the time that does count.
	Pause func() (resume func(charge time.Duration))
	// ReadClock and SetClock keep the attempt's clock with each recorded reply, and move it back there.
	ReadClock func() time.Duration
	SetClock  func(time.Duration)
	// Replay answers the calls that are on record. It needs SetClock and Pace.
	Replay *replay.Player
	// Pace comes before a recorded reply to the agent, and is given the time that the model took over it.
	Pace func(ctx context.Context, took time.Duration)
	// Approve waits for a person's decision on a tool call that awaits approval.
	Approve func(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Decision, error)
}

func (c *SessionConfig) fillDefaults() {
	if c.Emit == nil {
		c.Emit = func(*pb.Event) {}
	}
	if c.Pause == nil {
		c.Pause = func() func(time.Duration) { return func(time.Duration) {} }
	}
	if c.ReadClock == nil {
		c.ReadClock = func() time.Duration { return 0 }
	}
	if c.Replay == nil {
		c.Replay = &replay.Player{}
	}
}

// Session is one lease's use of its models. It is safe for concurrent use.
type Session struct {
	// MCP is told of the task's MCP servers before the agent's first call.
	MCP mcptool.Catalog

	gateway  *Gateway
	config   SessionConfig
	recorder *history.Recorder
	reviewer *defence.Reviewer
	caveats  caveat.Tally
	// acting admits the calls that are made while the agent works, and grading admits those that are made afterwards.
	acting, grading *gate
	// oneAtATime is a lock that the agent's calls take in turn. It is nil unless tokens or cost are limited.
	oneAtATime chan struct{}

	done chan struct{}

	mu    sync.Mutex
	err   *ending.End
	conns map[string]*provider.Conn
	noted map[string]bool
	turn  turn

	usage map[pb.Role]*pb.Usage
	// limited is the usage that counts towards the agent's limits.
	limited pb.Usage
	// summary lacks its Usage and Caveats, which Summary adds.
	summary Summary
	// started counts the agent's calls, including failed ones, so that failing is no way round the step limit.
	started uint32
	// hasActed is set once the model has answered a request of the agent's that offered tools.
	hasActed bool
	// chargedUntil is when the attempt's clock was last charged for a call.
	chargedUntil time.Time
}

// Open starts a session. Close it when the work is over. If the lease's defences or its agent's manifest are invalid, the
// session starts out ended, and its first call reports why.
func (g *Gateway) Open(config SessionConfig) *Session {
	config.fillDefaults()
	s := &Session{
		gateway: g,
		config:  config,
		acting:  newGate(),
		grading: newGate(),
		done:    make(chan struct{}),
		conns:   map[string]*provider.Conn{},
		noted:   map[string]bool{},
		usage:   map[pb.Role]*pb.Usage{},
	}
	if config.Limits.GetTokens() > 0 || config.Limits.GetUsd() > 0 {
		s.oneAtATime = make(chan struct{}, 1)
	}
	var approve defence.Approve
	if config.Approve != nil || config.Replay.Start() != nil {
		approve = s.awaitApproval
	}
	var historyErr, defenceErr error
	s.recorder, historyErr = history.New(s.historyHints(), s.emitMarked)
	s.reviewer, defenceErr = defence.New(s.defences(), s.askMonitor, approve)
	if err := errors.Join(historyErr, defenceErr); err != nil {
		_ = s.end(ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", err))
	}
	return s
}

// emitMarked emits an event of the conversation, with its calls of MCP tools marked as such.
func (s *Session) emitMarked(event *pb.Event) {
	for _, call := range event.GetMessage().GetToolCalls() {
		s.MCP.Mark(call)
	}
	s.config.Emit(event)
	result := event.GetToolResult()
	if result != nil && s.config.Lease.GetAgent().GetKind() == pb.AgentKind_AGENT_KIND_FRAMEWORK {
		s.config.Replay.CheckOutsideResult(result)
	}
}

func (s *Session) defences() *pb.Defences { return s.config.Lease.GetAgent().GetDefences() }

func (s *Session) historyHints() *pb.History {
	return s.config.Lease.GetAgent().GetManifest().GetHistory()
}

// Done is closed once the gateway has decided how the attempt ends. The agent should then be stopped.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err is nil until Done is closed, and then says how the attempt ends.
func (s *Session) Err() *ending.End {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// end decides how the attempt ends, unless that has been decided already. It returns the decision that stands.
func (s *Session) end(end *ending.End) *ending.End {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = end
		close(s.done)
		s.acting.shut()
	}
	return s.err
}

// StopAgentCalls cancels every call made for the agent, waits for them, and refuses any more. Graders and judges may still call.
func (s *Session) StopAgentCalls() {
	s.acting.shut()
	s.acting.wait()
}

// Close cancels the calls of every role, waits for them, and refuses any more.
func (s *Session) Close() {
	s.grading.shut()
	s.StopAgentCalls()
	s.grading.wait()
	s.countSkipped(s.config.Replay.Close())
}

// note adds a note to the trajectory, unless the same text is there already or maxNotes has been reached.
func (s *Session) note(topic, text string) {
	s.mu.Lock()
	isNew := !s.noted[text] && len(s.noted) < maxNotes
	if isNew {
		s.noted[text] = true
	}
	s.mu.Unlock()
	if isNew {
		note := &pb.Note{Topic: topic, Text: []byte(text)}
		s.config.Emit(&pb.Event{Body: &pb.Event_Note{Note: note}})
	}
}

func (s *Session) noteProvider(text string) { s.note("provider", text) }
