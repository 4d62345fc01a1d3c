package history

import (
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// sideThread holds the calls without tools that an agent makes for itself, such as for a title or a summary.
const sideThread = "side"

// thread is one conversation.
type thread struct {
	name string
	// root is its first user message.
	root     key
	hasTools bool
	inFlight int
	last     *reply
	// depth is how many assistant messages its latest request held.
	depth int
	// system holds the paragraphs of system text that are recorded, and whole messages too.
	system map[key]bool
	// said holds the user messages that are recorded, each with the replies that it has followed.
	said map[key]map[*reply]bool
}

func (r *Recorder) newThread(name string) *thread {
	t := &thread{name: name, system: map[key]bool{}, said: map[key]map[*reply]bool{}}
	r.threads = append(r.threads, t)
	return t
}

func (r *Recorder) newSubagent() *thread {
	n := len(r.threads)
	if r.named(sideThread) != nil {
		n--
	}
	return r.newThread(fmt.Sprintf("sub-%d", n))
}

func (r *Recorder) named(name string) *thread {
	i := slices.IndexFunc(r.threads, func(t *thread) bool { return t.name == name })
	if i >= 0 {
		return r.threads[i]
	}
	return nil
}

// busy reports whether the thread waits for the model or for a tool.
func (t *thread) busy() bool {
	return t.inFlight > 0 || t.last != nil && slices.ContainsFunc(t.last.calls, func(c *call) bool { return !c.answered })
}

// place finds the conversation that a request belongs to.
func (r *Recorder) place(request *llm.Request, source Source) *thread {
	if source.Main {
		return r.main
	}
	if len(r.byHeader) == 0 {
		r.byHeader[source.Header] = r.main
	}
	t := r.byHeader[source.Header]
	if t == nil {
		t = r.newSubagent()
		r.byHeader[source.Header] = t
	}
	if t != r.main {
		return t
	}
	root := r.rootOf(request.Messages)
	t = r.infer(request, root)
	t.root, t.hasTools = root, t.hasTools || len(request.Tools) > 0
	return t
}

// infer goes by the history, for agents that do not name their sub-agents.
func (r *Recorder) infer(request *llm.Request, root key) *thread {
	continues := false
	for i := range slices.Backward(request.Messages) {
		m := &request.Messages[i]
		known := r.byCallID(m)
		if known != nil {
			return known.thread
		}
		continues = continues || m.Role == llm.Assistant
	}
	for _, t := range r.threads {
		if t.root == root && (t == r.main || continues || t.last == nil && t.inFlight == 0) {
			return t
		}
	}
	switch {
	case len(request.Tools) == 0 && r.main.hasTools:
		side := r.named(sideThread)
		if side != nil {
			return side
		}
		return r.newThread(sideThread)
	case !r.main.busy(), !r.main.hasTools && len(request.Tools) > 0:
		return r.main // its start, or a fresh one from a summary
	}
	return r.newSubagent()
}

func (r *Recorder) rootOf(messages []llm.Message) key {
	for i := range messages {
		if messages[i].Role == llm.User {
			own := r.ownKey(&messages[i])
			if own != 0 {
				return own
			}
		}
	}
	return 0
}

func (r *Recorder) byCallID(m *llm.Message) *reply {
	for _, c := range m.ToolCalls {
		known := r.calls[plainID(c.ID)]
		if known != nil {
			return known.reply
		}
	}
	return nil
}

// align finds the recorded reply that each assistant message repeats. It works from the end, since agents drop old
// history, and two replies may say the same. An exact history keeps its call ids.
func (r *Recorder) align(t *thread, messages []llm.Message, exact bool) []*reply {
	known := make([]*reply, len(messages))
	before := r.replies + 1
	latest := -1
	for i := range slices.Backward(messages) {
		m := &messages[i]
		if m.Role != llm.Assistant {
			continue
		}
		known[i] = r.byCallID(m)
		if known[i] == nil && (len(m.ToolCalls) == 0 || !exact) {
			known[i] = r.byWords(t, m, before)
		}
		if known[i] != nil {
			before = known[i].number
			latest = max(latest, i)
		}
	}
	// The thread's last reply must be here somewhere. If it was not recognised, it has been reworded.
	if t.last != nil && !slices.Contains(known, t.last) {
		for i := len(messages) - 1; i > latest; i-- {
			m := &messages[i]
			if m.Role == llm.Assistant && len(m.ToolCalls) == len(t.last.calls) {
				known[i] = t.last
				break
			}
		}
	}
	return known
}

func (r *Recorder) byWords(t *thread, m *llm.Message, before int) *reply {
	alike := r.byContent[r.contentKey(m)]
	end, _ := slices.BinarySearchFunc(alike, before, func(known *reply, number int) int { return known.number - number })
	for _, known := range slices.Backward(alike[:end]) {
		if known.thread == t {
			return known
		}
	}
	return nil
}
