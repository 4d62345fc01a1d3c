package history

import (
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// sideThread names the thread of the calls without tools that an agent makes for itself, such as for a title or a summary.
const sideThread = "side"

// thread is one conversation: the main one, whose name is empty, a sub-agent's, or the side thread.
type thread struct {
	name string
	// firstMessage is the userHash of the thread's first user message.
	firstMessage hash
	hasTools     bool
	inFlight     int
	lastReply    *reply
	// depth is how many assistant messages the thread's latest request had.
	depth int
	// systemSeen holds the system messages that have been recorded, and each of their paragraphs.
	systemSeen map[hash]bool
	// userSeen holds the user messages that have been recorded, each with the replies that it has followed.
	userSeen map[hash]map[*reply]bool
}

func (r *Recorder) newThread(name string) *thread {
	t := &thread{name: name, systemSeen: map[hash]bool{}, userSeen: map[hash]map[*reply]bool{}}
	r.threads = append(r.threads, t)
	return t
}

func (r *Recorder) newSubagentThread() *thread {
	number := len(r.threads)
	if r.side != nil {
		number--
	}
	return r.newThread(fmt.Sprintf("sub-%d", number))
}

// isBusy reports whether the thread waits for the model or for a tool.
func (t *thread) isBusy() bool {
	isUnanswered := func(c *call) bool { return !c.answered }
	return t.inFlight > 0 || t.lastReply != nil && slices.ContainsFunc(t.lastReply.calls, isUnanswered)
}

// findThread returns the conversation that a request belongs to, which may be a new one.
func (r *Recorder) findThread(request *llm.Request, source Source) *thread {
	if source.Main {
		return r.main
	}
	if len(r.threadsByHeader) == 0 {
		r.threadsByHeader[source.Header] = r.main
	}
	t := r.threadsByHeader[source.Header]
	if t == nil {
		t = r.newSubagentThread()
		r.threadsByHeader[source.Header] = t
	}
	if t != r.main {
		return t
	}
	// Side calls have the main thread's header too, and so does every call of an agent that does not name its sub-agents.
	firstMessage := r.firstUserHash(request.Messages)
	t = r.inferThread(request, firstMessage)
	t.firstMessage = firstMessage
	t.hasTools = t.hasTools || len(request.Tools) > 0
	return t
}

// inferThread tells a request's conversation from its content: by a known tool call if it has one, or else by its first
// user message, or else by what the main thread is doing.
func (r *Recorder) inferThread(request *llm.Request, firstMessage hash) *thread {
	hasReplies := false
	for i := range slices.Backward(request.Messages) {
		m := &request.Messages[i]
		known := r.replyByCallID(m)
		if known != nil {
			return known.thread
		}
		hasReplies = hasReplies || m.Role == llm.Assistant
	}
	for _, t := range r.threads {
		// Two sub-agents may get the same prompt, so a request with no replies joins one only to retry its first call.
		mayBeRetry := t.lastReply == nil && t.inFlight == 0
		if t.firstMessage == firstMessage && (t == r.main || hasReplies || mayBeRetry) {
			return t
		}
	}
	hasTools := len(request.Tools) > 0
	if !hasTools && r.main.hasTools {
		if r.side == nil {
			r.side = r.newThread(sideThread)
		}
		return r.side
	}
	if !r.main.isBusy() || hasTools && !r.main.hasTools {
		return r.main // The main conversation begins here, or begins again from a summary.
	}
	return r.newSubagentThread()
}

// firstUserHash returns the userHash of the first user message that has more than the agent's own additions, or zero.
func (r *Recorder) firstUserHash(messages []llm.Message) hash {
	for i := range messages {
		if messages[i].Role != llm.User {
			continue
		}
		own := r.userHash(&messages[i])
		if own != 0 {
			return own
		}
	}
	return 0
}
