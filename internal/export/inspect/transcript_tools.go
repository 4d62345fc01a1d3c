package inspect

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"unicode/utf8"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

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
	waiting := in.unanswered[r.GetCallId()]
	if len(waiting) > 0 {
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
	event.Metadata["result_seq"] = e.GetSeq()
	if r.GetNotRun() {
		event.Metadata["not_run"] = true
	}
	if !utf8.Valid(r.GetOutput()) {
		event.Metadata["result_base64"] = base64.StdEncoding.EncodeToString(r.GetOutput())
	}
	t.answer(event, e, in)
}

// answer ends a tool event, and adds its result to the conversation.
func (t *transcript) answer(event *toolEvent, e *pb.Event, in *thread) {
	event.Completed = timestamp(e.GetTime().AsTime())
	event.MessageID = t.idOf(e)
	in.messages = append(in.messages, &chatMessage{
		ID:         event.MessageID,
		Role:       "tool",
		Content:    event.Result,
		ToolCallID: event.ID,
		Function:   event.Function,
		Error:      event.Error,
	})
}

func (t *transcript) addApproval(e *pb.Event, in *thread) {
	i := e.GetIntervention()
	call := toolCallOf(i.GetCall(), t.idOf(e))
	t.events = append(t.events, &approvalEvent{
		eventHead:   t.head("approval", e),
		Call:        call,
		Approver:    i.GetBy(),
		Decision:    decisions[i.GetAction()],
		Explanation: i.GetReason(),
	})
	blocks := i.GetAction() == pb.Action_ACTION_DENY || i.GetAction() == pb.Action_ACTION_STOP
	if blocks && len(in.unanswered[i.GetCall().GetId()]) == 0 {
		t.addBlockedCall(e, call, in)
	}
}

// addBlockedCall puts a call back in its reply, and answers it with an error, as Inspect records a call that it rejects. A
// trajectory has such a call only in the ruling, where neither the viewer nor a scanner of messages would see it.
func (t *transcript) addBlockedCall(e *pb.Event, call toolCall, in *thread) {
	if in.latestReply != nil {
		in.latestReply.Message.ToolCalls = append(in.latestReply.Message.ToolCalls, call)
		in.latestReply.StopReason = "tool_calls"
	}
	ruling := e.GetIntervention()
	event := t.addToolEvent(e, call)
	event.Error = &toolError{Type: "approval", Message: fmt.Sprintf("A %s kept this call from running: %s", ruling.GetBy(), ruling.GetReason())}
	event.Metadata["not_run"] = true
	t.answer(event, e, in)
}
