package history

import (
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// recordNew emits the messages that have not been recorded. Those are the ones after the last known reply, and any system
// text, tool result or summary that turns up earlier.
func (x *Exchange) recordNew(messages []llm.Message) {
	t := x.thread
	lastMatched := -1
	depth := 0
	for i := range messages {
		if x.matches[i] != nil {
			lastMatched = i
		}
		if messages[i].Role == llm.Assistant {
			depth++
		}
	}
	// If the conversation has not grown, the agent may have put a summary in place of its start.
	mayBeCompacted := depth <= t.depth && t.lastReply != nil
	t.depth = depth

	// previous is the latest assistant message so far, and previousReply is the recorded reply that it stands for.
	var previous *llm.Message
	var previousReply *reply
	seenInRequest := map[hash]bool{}
	for i := range messages {
		m := &messages[i]
		switch m.Role {
		case llm.System:
			x.recordSystem(m.Text)
		case llm.Assistant:
			previous = m
			previousReply = x.matches[i]
			if i > lastMatched {
				previousReply = x.addReply(m)
				x.emitMessage(assistantMessage(m))
			}
		case llm.Tool:
			x.recordResult(m, previous, previousReply)
		case llm.User:
			own := x.recorder.userHash(m)
			isNew := i > lastMatched && !t.isRepeat(own, previousReply, seenInRequest)
			isSummary := mayBeCompacted && t.userSeen[own] == nil
			if isNew || isSummary {
				x.recordUser(m, previousReply)
			}
			seenInRequest[own] = true
		}
	}
}

// isRepeat reports whether a user message, which follows the reply after, has been recorded already.
func (t *thread) isRepeat(message hash, after *reply, seenInRequest map[hash]bool) bool {
	followed := t.userSeen[message]
	isRetry := followed[after]
	// Some agents move a standing reminder to the end of each request. It then comes in the middle of a turn, and is no
	// longer where it was.
	midTurn := after != nil && len(after.calls) > 0
	isMovedReminder := followed != nil && midTurn && !seenInRequest[message]
	return isRetry || isMovedReminder
}

// recordUser emits a user message. Whatever the agent injected into the message is emitted apart, as system text.
func (x *Exchange) recordUser(m *llm.Message, after *reply) {
	text, injected := x.recorder.rules.splitInjected(m.Text)
	for _, addition := range injected {
		x.recordSystem(addition)
	}
	own := x.recorder.userHash(m)
	if own == 0 {
		return
	}
	seen := x.thread.userSeen
	if seen[own] == nil {
		seen[own] = map[*reply]bool{}
	}
	seen[own][after] = true
	x.emitMessage(&pb.Message{
		Speaker:   pb.Speaker_SPEAKER_USER,
		Text:      text,
		Pictures:  picturesOf(m),
		Simulated: x.source.Simulated && x.IsMain(),
	})
}

// maxParagraphs bounds the hashes that are kept for one system message. Any further text counts as one paragraph.
const maxParagraphs = 10_000

// recordSystem emits the paragraphs that are new, so that a prompt with a clock in it is not stored on every step.
func (x *Exchange) recordSystem(text string) {
	r := x.recorder
	seen := x.thread.systemSeen
	whole := r.hashText(text)
	if seen[whole] {
		return
	}
	paragraphs := strings.SplitN(r.rules.removeIgnored(text), "\n\n", maxParagraphs)
	paragraphs = slices.DeleteFunc(paragraphs, func(p string) bool { return seen[r.hashText(p)] })
	for _, p := range paragraphs {
		seen[r.hashText(p)] = true
	}
	seen[whole] = true
	fresh := strings.Join(paragraphs, "\n\n")
	if strings.TrimSpace(fresh) != "" {
		x.emitMessage(&pb.Message{Speaker: pb.Speaker_SPEAKER_SYSTEM, Text: fresh})
	}
}

// recordResult emits a tool result, if it is the first for its call. The assistant message before the result is previous,
// and stands for the recorded reply previousReply.
func (x *Exchange) recordResult(m, previous *llm.Message, previousReply *reply) {
	toolCall := x.recorder.calls[normalizeID(m.CallID)]
	if toolCall == nil && previousReply != nil {
		// The agent has changed the call's id, so the call is found by its position.
		i := slices.IndexFunc(previous.ToolCalls, func(c llm.ToolCall) bool { return c.ID == m.CallID })
		if i >= 0 && i < len(previousReply.calls) {
			toolCall = previousReply.calls[i]
		}
	}
	if toolCall == nil || toolCall.answered {
		return
	}
	toolCall.answered = true
	result := &pb.ToolResult{
		CallId:   toolCall.id,
		Name:     toolCall.name,
		Output:   []byte(m.Text),
		Error:    m.IsError,
		Pictures: picturesOf(m),
	}
	x.recorder.emit(&pb.Event{Thread: toolCall.reply.thread.name, Body: &pb.Event_ToolResult{ToolResult: result}})
}

func (x *Exchange) emitMessage(m *pb.Message) {
	x.emit(&pb.Event{Body: &pb.Event_Message{Message: m}})
}

// emit takes the event of a message.
func (x *Exchange) emit(event *pb.Event) {
	message := event.GetMessage()
	message.Text = strings.Clone(message.GetText()) // Without a copy, the event would keep the whole request in memory.
	event.Thread = x.thread.name
	x.recorder.emit(event)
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

// ReplyMessage returns a model's reply as a trajectory holds it.
func ReplyMessage(response *llm.Response, usage *pb.Usage) *pb.Message {
	out := assistantMessage(&response.Message)
	out.Usage = usage
	out.Model = response.Model
	out.CutOff = response.Finish == llm.CutOff
	return out
}

func picturesOf(m *llm.Message) []*pb.Picture {
	var out []*pb.Picture
	for _, image := range m.Images {
		out = append(out, &pb.Picture{MediaType: image.MediaType, Data: image.Data})
	}
	return out
}
