package history

import (
	"hash/maphash"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// record emits the messages that are new. Those are the ones after the last known reply, and any system text, tool
// result or summary that turns up earlier.
func (x *Exchange) record(messages []llm.Message, simulated bool) {
	anchor := -1
	depth := 0
	for i := range messages {
		if x.known[i] != nil {
			anchor = i
		}
		if messages[i].Role == llm.Assistant {
			depth++
		}
	}
	compacted := depth <= x.thread.depth && x.thread.last != nil
	x.thread.depth = depth
	var after *reply
	var asked *llm.Message
	earlier := map[key]bool{}
	for i := range messages {
		m := &messages[i]
		switch m.Role {
		case llm.System:
			x.recordSystem(m.Text)
		case llm.Assistant:
			after = x.known[i]
			asked = m
			if i > anchor {
				after = x.remember(m)
				x.emitMessage(assistantMessage(m))
			}
		case llm.Tool:
			x.recordResult(m, asked, after)
		case llm.User:
			own := x.recorder.ownKey(m)
			if i > anchor && !x.thread.repeats(own, after, earlier[own]) || compacted && x.thread.said[own] == nil {
				x.recordUser(m, after, simulated)
			}
			earlier[own] = true
		}
	}
}

// repeats reports whether a user message that follows a reply has been recorded. Either the request is a retry, or the
// agent moves a standing reminder to the end of each request, and it is no longer where it was.
func (t *thread) repeats(own key, after *reply, alsoEarlier bool) bool {
	midTurn := after != nil && len(after.calls) > 0
	return t.said[own][after] || t.said[own] != nil && midTurn && !alsoEarlier
}

func (x *Exchange) recordUser(m *llm.Message, after *reply, simulated bool) {
	text, injected := x.recorder.rules.split(m.Text)
	for _, part := range injected {
		x.recordSystem(part)
	}
	own := x.recorder.ownKey(m)
	if own != 0 {
		if x.thread.said[own] == nil {
			x.thread.said[own] = map[*reply]bool{}
		}
		x.thread.said[own][after] = true
		x.emitMessage(&pb.Message{Speaker: pb.Speaker_SPEAKER_USER, Text: text, Pictures: pictures(m), Simulated: simulated})
	}
}

const maxParagraphs = 10_000

// recordSystem emits the paragraphs that are new, so that a prompt with a clock in it is not stored on every step.
func (x *Exchange) recordSystem(text string) {
	r := x.recorder
	seen := x.thread.system
	whole := r.key(text)
	if seen[whole] {
		return
	}
	paragraphs := strings.SplitN(r.rules.clean(text), "\n\n", maxParagraphs)
	paragraphs = slices.DeleteFunc(paragraphs, func(p string) bool { return seen[r.key(p)] })
	for _, p := range paragraphs {
		seen[r.key(p)] = true
	}
	seen[whole] = true
	fresh := strings.Join(paragraphs, "\n\n")
	if strings.TrimSpace(fresh) != "" {
		x.emitMessage(&pb.Message{Speaker: pb.Speaker_SPEAKER_SYSTEM, Text: fresh})
	}
}

// recordResult emits the first result of each call. The result follows the message asked, which repeats the reply after.
func (x *Exchange) recordResult(m, asked *llm.Message, after *reply) {
	answers := x.recorder.calls[plainID(m.CallID)]
	if answers == nil && after != nil {
		// The agent has renamed the call, so go by its position.
		i := slices.IndexFunc(asked.ToolCalls, func(c llm.ToolCall) bool { return c.ID == m.CallID })
		if i >= 0 && i < len(after.calls) {
			answers = after.calls[i]
		}
	}
	if answers == nil || answers.answered {
		return
	}
	answers.answered = true
	result := &pb.ToolResult{CallId: answers.id, Name: answers.name, Output: []byte(m.Text), Error: m.IsError, Pictures: pictures(m)}
	x.recorder.emit(&pb.Event{Thread: answers.reply.thread.name, Body: &pb.Event_ToolResult{ToolResult: result}})
}

// ownKey identifies a user message by what is left without the agent's additions. It is zero if nothing is.
func (r *Recorder) ownKey(m *llm.Message) key {
	var images key
	for _, image := range m.Images {
		images = images*31 + key(maphash.Bytes(r.seed, image.Data))
	}
	sent := r.key(m.Text) + images
	own, ok := r.own[sent]
	if !ok {
		text, _ := r.rules.split(m.Text)
		if text != "" || len(m.Images) > 0 {
			own = r.key(strings.TrimSpace(text)) + images
		}
		r.own[sent] = own
	}
	return own
}

func (x *Exchange) emitMessage(m *pb.Message) {
	m.Text = strings.Clone(m.GetText()) // or the event would keep the whole request in memory
	x.Emit(&pb.Event{Body: &pb.Event_Message{Message: m}})
}

func assistantMessage(m *llm.Message) *pb.Message {
	out := &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, Text: m.Text}
	var thoughts []string
	for _, block := range m.Reasoning {
		if block.Text != "" {
			thoughts = append(thoughts, block.Text)
		}
	}
	out.Reasoning = strings.Join(thoughts, "\n\n")
	for _, c := range m.ToolCalls {
		out.ToolCalls = append(out.ToolCalls, &pb.ToolCall{Id: c.ID, Name: c.Name, Arguments: c.Arguments})
	}
	return out
}

func replyMessage(response *llm.Response, usage *pb.Usage) *pb.Message {
	out := assistantMessage(&response.Message)
	out.Usage = usage
	out.Model = response.Model
	out.CutOff = response.Finish == llm.CutOff
	return out
}

func pictures(m *llm.Message) []*pb.Picture {
	var out []*pb.Picture
	for _, image := range m.Images {
		out = append(out, &pb.Picture{MediaType: image.MediaType, Data: image.Data})
	}
	return out
}
