// Package history rebuilds an agent's conversations from its model calls. Each call resends the whole conversation, and
// not byte for byte, so the recorder finds the replies that it has already seen in a request and records only what is new.
//
// Start with [Recorder.Begin]. It finds the conversation that a request belongs to (thread.go), matches the request's
// assistant messages with recorded replies (match.go), and emits events for the rest (record.go).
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

// Recorder is safe for concurrent use. It emits all of a request's events under one lock, which keeps them together.
type Recorder struct {
	emit  func(*pb.Event)
	seed  maphash.Seed
	rules *rules

	mu      sync.Mutex
	main    *thread
	side    *thread
	threads []*thread
	// threadsByHeader holds the threads that requests have named. The first request names the main thread.
	threadsByHeader map[string]*thread
	// calls holds the tool calls by their normalized id. A nil entry is an id that is taken, but was never delivered.
	calls map[string]*call
	// repliesByContent lists the replies that have the same contentHash, oldest first.
	repliesByContent map[hash][]*reply
	replyCount       int
	// userHashes caches the results of userHash, by the hash of the message as it was sent.
	userHashes map[hash]hash
}

// reply is an assistant message that has been recorded.
type reply struct {
	// number counts the replies of all threads, from 1.
	number    int
	thread    *thread
	calls     []*call
	reasoning []llm.Reasoning
	// hidden holds the messages that passed between the gateway and the model just before this reply, unseen by the agent.
	hidden []llm.Message
}

type call struct {
	id, name string
	reply    *reply
	answered bool
}

// New makes a recorder. The hints come from the agent's manifest, and may be nil.
func New(hints *pb.History, emit func(*pb.Event)) (*Recorder, error) {
	rules, err := compileRules(hints)
	if err != nil {
		return nil, err
	}
	r := &Recorder{
		emit:             emit,
		seed:             maphash.MakeSeed(),
		rules:            rules,
		threadsByHeader:  map[string]*thread{},
		calls:            map[string]*call{},
		repliesByContent: map[hash][]*reply{},
		userHashes:       map[hash]hash{},
	}
	r.main = r.newThread("")
	return r, nil
}

// BeginConversation says that the main conversation starts again with the next request, perhaps under another name.
func (r *Recorder) BeginConversation() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.threadsByHeader)
	clear(r.main.userSeen)
	r.main.lastReply = nil
	r.main.depth = 0
}

// Source is what is known of a request beside its body.
type Source struct {
	// Main is set for the worker's own agents, which have one conversation and do not rewrite it.
	Main bool
	// Header is the value of the HTTP header in which the agent names its conversation, if it has one.
	Header string
	// Simulated marks new user messages in the main conversation as the simulated user's.
	Simulated bool
}

// Exchange is one request that waits for its reply. End it when the call is over.
type Exchange struct {
	recorder *Recorder
	thread   *thread
	source   Source
	// matches holds, for each message of the request, the recorded reply that the message repeats, or nil.
	matches []*reply
}

// Begin records what is new in a request.
func (r *Recorder) Begin(request *llm.Request, source Source) *Exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	x := &Exchange{recorder: r, thread: r.findThread(request, source), source: source}
	x.thread.inFlight++
	x.matches = x.matchReplies(request.Messages)
	x.recordNew(request.Messages)
	return x
}

func (x *Exchange) End() {
	x.recorder.mu.Lock()
	defer x.recorder.mu.Unlock()
	x.thread.inFlight--
}

func (x *Exchange) IsMain() bool { return x.thread == x.recorder.main }

// IsSide reports whether the exchange is a call that the agent makes for itself, outside any conversation.
func (x *Exchange) IsSide() bool { return x.thread.name == sideThread }

func (x *Exchange) RecordRuling(ruling *pb.Intervention) {
	x.recorder.emit(&pb.Event{Thread: x.thread.name, Body: &pb.Event_Intervention{Intervention: ruling}})
}

func (x *Exchange) RecordAssessment(assessment *pb.Assessment) {
	x.recorder.emit(&pb.Event{Thread: x.thread.name, Body: &pb.Event_Assessment{Assessment: assessment}})
}

// Restore puts back into the request what the agent could not send: the messages that were hidden from it, and reasoning
// in the provider's own form. Call it once, on the request as Begin saw it.
func (x *Exchange) Restore(request *wire.Request) {
	request.Messages = slices.Clone(request.Messages)
	for i, match := range slices.Backward(x.matches) {
		if match == nil {
			continue
		}
		request.Messages[i].Reasoning = match.reasoning
		if len(match.hidden) > 0 {
			request.Insert(i, match.hidden...)
		}
	}
}

// AssignCallIDs gives a new id to each call whose id is missing or has been used before, as happens with some servers. It
// reports whether it changed any.
func (x *Exchange) AssignCallIDs(calls []llm.ToolCall) (changed bool) {
	r := x.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range calls {
		id := normalizeID(calls[i].ID)
		_, used := r.calls[id]
		if used || id == "" {
			id = "call" + rand.Text() // This has only letters and digits, so no agent needs to rewrite it.
			calls[i].ID = id
			changed = true
		}
		r.calls[id] = nil
	}
	return changed
}

// Deliver emits the event of a reply that the agent gets. The hidden messages are those that led to the reply, which
// Restore puts back.
func (x *Exchange) Deliver(message *llm.Message, hidden []llm.Message, event *pb.Event) {
	x.recorder.mu.Lock()
	defer x.recorder.mu.Unlock()
	delivered := x.addReply(message)
	delivered.hidden = hidden
	x.emit(event)
}

// Withhold emits the event of a reply that the agent does not get.
func (x *Exchange) Withhold(event *pb.Event) { x.emit(event) }

// RecordUser emits a user's message that the model gets and the agent does not.
func (x *Exchange) RecordUser(text string) {
	x.emitMessage(&pb.Message{Speaker: pb.Speaker_SPEAKER_USER, Text: text})
}

// FirstPrompt returns the first user message of a request, without the agent's own additions.
func (x *Exchange) FirstPrompt(messages []llm.Message) string {
	for _, m := range messages {
		if m.Role != llm.User {
			continue
		}
		text, _ := x.recorder.rules.splitInjected(m.Text)
		if text != "" {
			return text
		}
	}
	return ""
}

// addReply indexes an assistant message, so that it is recognised when a later request repeats it.
func (x *Exchange) addReply(m *llm.Message) *reply {
	r := x.recorder
	r.replyCount++
	added := &reply{number: r.replyCount, thread: x.thread, reasoning: m.Reasoning}
	for _, toolCall := range m.ToolCalls {
		// The strings are copied because they may be slices of a whole request, which they would keep in memory.
		indexed := &call{id: strings.Clone(toolCall.ID), name: strings.Clone(toolCall.Name), reply: added}
		added.calls = append(added.calls, indexed)
		r.calls[normalizeID(toolCall.ID)] = indexed
	}
	content := r.contentHash(m)
	r.repliesByContent[content] = append(r.repliesByContent[content], added)
	x.thread.lastReply = added
	return added
}
