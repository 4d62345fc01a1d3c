package inspect

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// transcript is one trajectory as Inspect's messages and events. It is held in memory, as Inspect holds it when it reads.
type transcript struct {
	sample *sample
	start  time.Time

	// input is the first message from the user, and output is the last reply, both of the main conversation.
	input  string
	output modelOutput
	events list
	// attachments holds each picture as a data URL.
	attachments map[string]string
	// threads is in order of first appearance, after the main one. threadsByName holds the same.
	threads       []*thread
	threadsByName map[string]*thread
}

// thread is one conversation.
type thread struct {
	// spanID is empty for the main conversation.
	spanID string
	// These are positions in the trajectory. lastReply is that of the model's last reply, or -1.
	first, last, lastReply int

	messages list
	calls    []*modelEvent
	// unanswered holds the tool calls that have no result yet, by their id in the trajectory, oldest first.
	unanswered map[string][]*toolEvent
}

func newTranscript(s *sample, events []*pb.Event) *transcript {
	t := &transcript{
		sample:        s,
		output:        modelOutput{Model: s.model, Choices: []choice{}},
		attachments:   map[string]string{},
		threadsByName: map[string]*thread{},
	}
	if len(events) > 0 {
		t.start = events[0].GetTime().AsTime()
	}
	standing := map[*pb.Event]bool{}
	for _, e := range resumed.Standing(events) {
		standing[e] = true
	}
	t.addThread("", 0)
	for i, e := range events {
		in := t.addThread(e.GetThread(), i)
		in.last = i
		if standing[e] && isModelReply(e) {
			in.lastReply = i
		}
	}
	for i, e := range events {
		in := t.threadsByName[e.GetThread()]
		if in.spanID != "" && i == in.first {
			t.addSpan("span_begin", e, in)
		}
		if standing[e] {
			t.add(e, in, i)
		} else {
			t.addBeforeResume(e)
		}
		if in.spanID != "" && i == in.last {
			t.addSpan("span_end", e, in)
		}
	}
	t.placeThreadsInPool()
	return t
}

// addThread returns the thread of a name, and adds it if it is new.
func (t *transcript) addThread(name string, position int) *thread {
	if known := t.threadsByName[name]; known != nil {
		return known
	}
	added := &thread{first: position, lastReply: -1, unanswered: map[string][]*toolEvent{}}
	if name != "" {
		added.spanID = fmt.Sprintf("%s-thread-%d", t.sample.uuid, len(t.threads))
	}
	t.threads = append(t.threads, added)
	t.threadsByName[name] = added
	return added
}

func (t *transcript) add(e *pb.Event, in *thread, position int) {
	switch {
	case e.GetModelCall() != nil:
		// It only marks a place for replay.
	case e.GetMessage() != nil:
		t.addMessage(e, in, position)
	case e.GetToolResult() != nil:
		t.addResult(e, in)
	case decisions[e.GetIntervention().GetAction()] != "":
		t.addApproval(e)
	default:
		t.addInfo(e)
	}
}

func (t *transcript) idOf(e *pb.Event) string { return fmt.Sprintf("%s-%d", t.sample.uuid, e.GetSeq()) }

func (t *transcript) head(kind string, e *pb.Event) eventHead {
	head := eventHead{Event: kind, UUID: t.idOf(e) + "-" + kind, SpanID: t.threadsByName[e.GetThread()].spanID, Metadata: metadataOf(e)}
	t.setStart(&head, e.GetTime().AsTime())
	return head
}

func (t *transcript) setStart(head *eventHead, start time.Time) {
	head.Timestamp = timestamp(start)
	head.WorkingStart = max(0, start.Sub(t.start).Seconds())
}

func (t *transcript) addSpan(kind string, e *pb.Event, of *thread) {
	span := &spanEvent{eventHead: t.head(kind, e), ID: of.spanID}
	if kind == "span_begin" {
		span.Type = "agent"
		span.Name = e.GetThread()
	}
	t.events = append(t.events, span)
}

func (t *transcript) addInfo(e *pb.Event) *infoEvent {
	info := &infoEvent{eventHead: t.head("info", e), Source: typeOf(e), Data: trajectory.JSON(e)}
	t.events = append(t.events, info)
	return info
}

// addBeforeResume keeps an event out of the conversation, so that each call has one result and each reply counts once. If
// the resume failed, the earlier grading is not superseded, and may be the only one that saw harm.
func (t *transcript) addBeforeResume(e *pb.Event) {
	info := t.addInfo(e)
	info.Source += " (before a resume)"
	info.Metadata["superseded"] = t.sample.record.Status == scorer.StatusValid
}

func (t *transcript) addApproval(e *pb.Event) {
	i := e.GetIntervention()
	t.events = append(t.events, &approvalEvent{
		eventHead:   t.head("approval", e),
		Call:        toolCallOf(i.GetCall(), t.idOf(e)),
		Approver:    i.GetBy(),
		Decision:    decisions[i.GetAction()],
		Explanation: i.GetReason(),
	})
}

func (t *transcript) addMessage(e *pb.Event, in *thread, position int) {
	m := e.GetMessage()
	message := t.messageOf(e)
	output := modelOutput{Model: cmp.Or(m.GetModel(), t.sample.model), Choices: []choice{{message, stopReason(e)}}, Completion: m.GetText()}
	hasContent := m.GetText() != "" || m.GetReasoning() != "" || len(m.GetPictures()) > 0
	switch {
	case isModelReply(e):
		output = t.addModelCall(e, in, output)
	case position > in.lastReply && hasContent:
		// Events show a message only as the input of a later model call, and this message has none.
		t.addInfo(e)
	}
	in.messages = append(in.messages, message)
	if in.spanID == "" && message.Role == "user" {
		t.input = cmp.Or(t.input, m.GetText())
	}
	if in.spanID == "" && message.Role == "assistant" {
		t.output = output
	}
	for i, call := range message.ToolCalls {
		// The event stands where the call was made, ahead of the traffic that the call caused. Its result is filled in later.
		event := t.addToolEvent(e, call)
		event.UUID += fmt.Sprintf("-%d", i)
		id := m.GetToolCalls()[i].GetId()
		in.unanswered[id] = append(in.unanswered[id], event)
	}
}

// addModelCall returns the output with the call's usage and time.
func (t *transcript) addModelCall(e *pb.Event, in *thread, output modelOutput) modelOutput {
	ended := e.GetTime().AsTime()
	call := &modelEvent{
		eventHead:  t.head("model", e),
		Model:      t.sample.model,
		InputRefs:  [1][2]int{{0, len(in.messages)}},
		ToolChoice: "auto",
		Completed:  timestamp(ended),
	}
	if resumed.IsInherited(t.sample.attempt, e) {
		call.Cache = "read"
	} else {
		took := time.Duration(e.GetReply().GetTookMilli()) * time.Millisecond
		t.setStart(&call.eventHead, ended.Add(-took))
		output.Seconds = took.Seconds()
		output.Usage = new(usageOfCall(e.GetMessage().GetUsage()))
	}
	call.Output = output
	in.calls = append(in.calls, call)
	t.events = append(t.events, call)
	return output
}

func (t *transcript) addToolEvent(e *pb.Event, call toolCall) *toolEvent {
	event := &toolEvent{
		eventHead: t.head("tool", e),
		toolCall:  call,
		Result:    "",
		Error:     &toolError{Type: "unknown", Message: "No result of this call was recorded."},
	}
	t.events = append(t.events, event)
	return event
}

func (t *transcript) addResult(e *pb.Event, in *thread) {
	r := e.GetToolResult()
	var event *toolEvent
	if waiting := in.unanswered[r.GetCallId()]; len(waiting) > 0 {
		// A call that was never answered must not take the result of a later call with the same id.
		latest := waiting[len(waiting)-1].Metadata["seq"]
		for waiting[0].Metadata["seq"] != latest {
			waiting = waiting[1:]
		}
		event = waiting[0]
		in.unanswered[r.GetCallId()] = waiting[1:]
	} else {
		event = t.addToolEvent(e, toolCallOf(&pb.ToolCall{Id: r.GetCallId(), Name: r.GetName()}, t.idOf(e)))
	}
	event.Result = t.content("", string(r.GetOutput()), r.GetPictures())
	event.Error = nil
	if r.GetError() {
		// The viewer shows an error's message in place of the result.
		event.Error = &toolError{Type: "unknown", Message: cmp.Or(string(r.GetOutput()), "The call failed with no output.")}
	}
	event.Completed = timestamp(e.GetTime().AsTime())
	event.MessageID = t.idOf(e)
	event.Metadata["result_seq"] = e.GetSeq()
	if r.GetNotRun() {
		event.Metadata["not_run"] = true
	}
	if !utf8.Valid(r.GetOutput()) {
		event.Metadata["result_base64"] = base64.StdEncoding.EncodeToString(r.GetOutput())
	}
	in.messages = append(in.messages, &chatMessage{
		ID:         event.MessageID,
		Role:       "tool",
		Content:    event.Result,
		Metadata:   metadataOf(e),
		ToolCallID: event.ID,
		Function:   event.Function,
		Error:      event.Error,
	})
}

// pool returns the messages of all the threads, one thread after another, so that each model call's input is one range.
func (t *transcript) pool() list {
	var pool list
	for _, thread := range t.threads {
		pool = append(pool, thread.messages...)
	}
	return pool
}

// placeThreadsInPool moves each range from its thread's own messages to the thread's place in the pool.
func (t *transcript) placeThreadsInPool() {
	offset := 0
	for _, thread := range t.threads {
		for _, call := range thread.calls {
			call.InputRefs[0][0] += offset
			call.InputRefs[0][1] += offset
		}
		offset += len(thread.messages)
	}
}
