package inspect

import (
	"cmp"
	"fmt"
	"time"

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
	// spanID is empty if the main conversation is the only one.
	spanID string
	// These are positions in the trajectory. lastReply is that of the model's last reply, or -1.
	first, last, lastReply int

	messages list
	calls    []*modelEvent
	// latestReply is the last of the assistant's messages so far.
	latestReply *choice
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
	main := t.threads[0]
	if len(t.threads) > 1 {
		// The viewer puts an event that names no span in the latest open one, which may be a sub-agent's.
		main.spanID = s.uuid + "-main"
		t.events = append(t.events, t.mainSpan("span_begin", events[0]))
	}
	for i, e := range events {
		in := t.threadsByName[e.GetThread()]
		if in != main && i == in.first {
			t.addSpan("span_begin", e, in)
		}
		if standing[e] {
			t.add(e, in, i)
		} else {
			t.addBeforeResume(e)
		}
		if in != main && i == in.last {
			t.addSpan("span_end", e, in)
		}
	}
	if len(t.threads) > 1 {
		t.events = append(t.events, t.mainSpan("span_end", events[len(events)-1]))
	}
	t.placeThreadsInPool()
	return t
}

// addThread returns the thread of a name, and adds it if it is new.
func (t *transcript) addThread(name string, position int) *thread {
	known := t.threadsByName[name]
	if known != nil {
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
		t.addApproval(e, in)
	default:
		t.addInfo(e)
	}
}

func (t *transcript) idOf(e *pb.Event) string { return fmt.Sprintf("%s-%d", t.sample.uuid, e.GetSeq()) }

func (t *transcript) head(kind string, e *pb.Event) eventHead {
	head := eventHead{
		Event:    kind,
		UUID:     t.idOf(e) + "-" + kind,
		SpanID:   t.threadsByName[e.GetThread()].spanID,
		Metadata: map[string]any{"seq": e.GetSeq(), "turn": e.GetTurn()},
	}
	step := e.GetMessage().GetStep()
	if step > 0 {
		head.Metadata["step"] = step
	}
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
		span.ParentID = t.threads[0].spanID
		span.Type = "agent"
		span.Name = e.GetThread()
	}
	t.events = append(t.events, span)
}

// mainSpan begins or ends the span of the whole attempt. It has no type, since the viewer would show an agent's span as a
// sub-agent.
func (t *transcript) mainSpan(kind string, at *pb.Event) *spanEvent {
	id := t.threads[0].spanID
	span := &spanEvent{eventHead: eventHead{Event: kind, UUID: id + "-" + kind, SpanID: id}, ID: id}
	t.setStart(&span.eventHead, at.GetTime().AsTime())
	if kind == "span_begin" {
		span.Name = "attempt"
	}
	return span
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
	if message.Role == "assistant" {
		in.latestReply = &output.Choices[0]
	}
	if e.GetThread() == "" && message.Role == "user" {
		t.input = cmp.Or(t.input, m.GetText())
	}
	if e.GetThread() == "" && message.Role == "assistant" {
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
