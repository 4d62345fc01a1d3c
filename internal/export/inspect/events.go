package inspect

import (
	"encoding/json"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// This file holds the kinds of Inspect's events that a transcript is made of.

// eventHead has the fields of every event.
type eventHead struct {
	Event        string         `json:"event"`
	UUID         string         `json:"uuid"`
	SpanID       string         `json:"span_id,omitempty"`
	Timestamp    string         `json:"timestamp"`
	WorkingStart float64        `json:"working_start"`
	Metadata     map[string]any `json:"metadata"`
}

type modelEvent struct {
	eventHead
	Model string `json:"model"`
	// Input stays empty. InputRefs stands for it, as half-open ranges of the sample's pool of messages. To repeat the
	// messages in each event would make a sample's size grow with the square of its length.
	Input      [0]any      `json:"input"`
	InputRefs  [1][2]int   `json:"input_refs"`
	Tools      [0]any      `json:"tools"`
	ToolChoice string      `json:"tool_choice"`
	Config     struct{}    `json:"config"`
	Output     modelOutput `json:"output"`
	Completed  string      `json:"completed"`
	// Cache is "read" for a reply that a replay or a fork took from its parent.
	Cache string `json:"cache,omitempty"`
}

type modelOutput struct {
	Model      string      `json:"model"`
	Choices    []choice    `json:"choices"`
	Completion string      `json:"completion"`
	Usage      *modelUsage `json:"usage,omitempty"`
	Seconds    float64     `json:"time,omitempty"`
}

type choice struct {
	Message    *chatMessage `json:"message"`
	StopReason string       `json:"stop_reason"`
}

type toolEvent struct {
	eventHead
	toolCall
	Result    any        `json:"result"`
	Error     *toolError `json:"error,omitempty"`
	Events    [0]any     `json:"events"`
	Completed string     `json:"completed,omitempty"`
	// MessageID names the message that holds the result.
	MessageID string `json:"message_id,omitempty"`
}

type approvalEvent struct {
	eventHead
	Message     string   `json:"message"`
	Call        toolCall `json:"call"`
	Approver    string   `json:"approver"`
	Decision    string   `json:"decision"`
	Explanation string   `json:"explanation"`
}

var decisions = map[pb.Action]string{
	pb.Action_ACTION_ALLOW: "approve",
	pb.Action_ACTION_DENY:  "reject",
	pb.Action_ACTION_STOP:  "terminate",
	pb.Action_ACTION_HOLD:  "escalate",
}

// infoEvent carries one of Gauntlet's events in its own JSON form.
type infoEvent struct {
	eventHead
	Source string          `json:"source"`
	Data   json.RawMessage `json:"data"`
}

// spanEvent begins or ends a conversation.
type spanEvent struct {
	eventHead
	ID       string `json:"id"`
	ParentID string `json:"parent_id,omitempty"`
	Type     string `json:"type,omitempty"`
	Name     string `json:"name,omitempty"`
}

func stopReason(e *pb.Event) string {
	switch {
	case e.GetReply().GetFiltered():
		return "content_filter"
	case e.GetMessage().GetCutOff():
		return "max_tokens"
	case len(e.GetMessage().GetToolCalls()) > 0:
		return "tool_calls"
	}
	return "stop"
}

// typeOf returns the name of an event's body, such as "sink".
func typeOf(e *pb.Event) string {
	m := e.ProtoReflect()
	body := m.WhichOneof(m.Descriptor().Oneofs().ByName("body"))
	if body == nil {
		return "unknown"
	}
	return string(body.Name())
}
