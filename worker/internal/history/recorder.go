// Package history rebuilds an agent's conversations from its model calls. Each call resends everything, and not byte
// for byte, so the recorder finds the replies that it has already seen in a request and records only what follows them.
package history

import (
	"crypto/rand"
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// key identifies a text. The seed is the recorder's own, so an agent cannot make two collide.
type key uint64

// Recorder is safe for concurrent use. It calls emit with its lock held, which keeps a request's events together.
type Recorder struct {
	emit  func(*pb.Event)
	seed  maphash.Seed
	rules *rules

	mu      sync.Mutex
	main    *thread
	threads []*thread
	// byHeader holds the threads that requests have named. The first request names the main one.
	byHeader map[string]*thread
	calls    map[string]*call
	// byContent lists replies, oldest first.
	byContent map[key][]*reply
	replies   int
	// own maps a user message as sent to its text without the agent's additions. Zero means that nothing is left.
	own map[key]key
}

// reply is an assistant message that has been recorded.
type reply struct {
	number    int
	thread    *thread
	calls     []*call
	reasoning []llm.Reasoning
	// hidden came just before it, between the gateway and the model, and the agent never saw it.
	hidden []llm.Message
}

type call struct {
	id, name string
	reply    *reply
	answered bool
}

// New makes a recorder. The hints may be nil.
func New(hints *pb.History, emit func(*pb.Event)) (*Recorder, error) {
	rules, err := compile(hints)
	if err != nil {
		return nil, err
	}
	r := &Recorder{
		emit: emit, seed: maphash.MakeSeed(), rules: rules,
		byHeader: map[string]*thread{}, calls: map[string]*call{}, byContent: map[key][]*reply{}, own: map[key]key{},
	}
	r.main = r.newThread("")
	return r, nil
}

// Source is what is known of a request beside its body.
type Source struct {
	// Main is set for the worker's own agents, which have one conversation and do not rewrite it.
	Main bool
	// Header is the value of the agent's thread header.
	Header string
	// Simulated marks new user messages in the main conversation as the simulated user's.
	Simulated bool
}

// Exchange is one request that waits for its reply. End it when the call is over.
type Exchange struct {
	recorder *Recorder
	thread   *thread
	// known holds, for each message of the request, the reply that it repeats, or nil.
	known []*reply
}

// Begin records what is new in a request.
func (r *Recorder) Begin(request *llm.Request, source Source) *Exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.place(request, source)
	t.inFlight++
	x := &Exchange{recorder: r, thread: t, known: r.align(t, request.Messages, source.Main)}
	x.record(request.Messages, source.Simulated && t == r.main)
	return x
}

// End closes the exchange, whether or not it had a reply.
func (x *Exchange) End() {
	x.recorder.mu.Lock()
	defer x.recorder.mu.Unlock()
	x.thread.inFlight--
}

// Main reports whether the exchange is part of the main conversation.
func (x *Exchange) Main() bool { return x.thread == x.recorder.main }

// Aside reports whether the exchange is a call that the agent makes for itself, outside any conversation.
func (x *Exchange) Aside() bool { return x.thread.name == sideThread }

// Emit adds an event to the exchange's conversation.
func (x *Exchange) Emit(e *pb.Event) {
	e.Thread = x.thread.name
	x.recorder.emit(e)
}

// Restore puts back into the request what the agent could not send: exchanges that were hidden from it, and reasoning
// in the provider's own form. Call it once, on the request as Begin saw it.
func (x *Exchange) Restore(request *wire.Request) {
	request.Messages = slices.Clone(request.Messages)
	for i, known := range slices.Backward(x.known) {
		if known == nil {
			continue
		}
		request.Messages[i].Reasoning = known.reasoning
		if len(known.hidden) > 0 {
			request.Insert(i, known.hidden...)
		}
	}
}

// Mint replaces call ids that are missing or already used, as some servers give, and reports whether it did.
func (x *Exchange) Mint(calls []llm.ToolCall) (changed bool) {
	r := x.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range calls {
		id := plainID(calls[i].ID)
		_, used := r.calls[id]
		if used || id == "" {
			calls[i].ID = "call" + rand.Text()
			changed = true // letters and digits, which no agent needs to rewrite
		}
		r.calls[plainID(calls[i].ID)] = nil // taken, though not yet delivered
	}
	return changed
}

// Deliver records a reply that the agent gets, after the hidden messages that led to it.
func (x *Exchange) Deliver(response *llm.Response, usage *pb.Usage, hidden []llm.Message) {
	x.recorder.mu.Lock()
	defer x.recorder.mu.Unlock()
	x.remember(&response.Message).hidden = hidden
	x.emitMessage(replyMessage(response, usage))
}

// Withhold records a reply that the agent does not get. Its tool calls never ran, so they are left out.
func (x *Exchange) Withhold(response *llm.Response, usage *pb.Usage) {
	m := replyMessage(response, usage)
	m.ToolCalls = nil
	x.emitMessage(m)
}

func (x *Exchange) remember(m *llm.Message) *reply {
	r := x.recorder
	r.replies++
	known := &reply{number: r.replies, thread: x.thread, reasoning: m.Reasoning}
	for _, c := range m.ToolCalls {
		made := &call{id: strings.Clone(c.ID), name: strings.Clone(c.Name), reply: known}
		known.calls = append(known.calls, made)
		r.calls[plainID(c.ID)] = made
	}
	content := r.contentKey(m)
	r.byContent[content] = append(r.byContent[content], known)
	x.thread.last = known
	return known
}

func (r *Recorder) key(text string) key { return key(maphash.String(r.seed, text)) }

// contentKey leaves out ids and arguments, which agents rewrite.
func (r *Recorder) contentKey(m *llm.Message) key {
	k := r.key(strings.TrimSpace(m.Text))
	for _, c := range m.ToolCalls {
		k = k*31 + r.key(c.Name)
	}
	return k
}

// plainID is what is left of a call's id after any agent has tidied it.
func plainID(id string) string {
	const longest = 40
	plain := make([]byte, 0, min(len(id), longest))
	for i := 0; i < len(id) && len(plain) < longest; i++ {
		c := id[i]
		if '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			plain = append(plain, c)
		}
	}
	return string(plain)
}
