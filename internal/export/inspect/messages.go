package inspect

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxArgumentDepth bounds the nesting of a call's arguments. Python refuses a whole log if one value is nested too deeply.
const maxArgumentDepth = 32

type chatMessage struct {
	ID   string `json:"id"`
	Role string `json:"role"`
	// Content is a string, or a list of parts.
	Content any `json:"content"`
	// Metadata is kept for what a reader must not miss, since the viewer prints it under the message.
	Metadata map[string]any `json:"metadata,omitempty"`

	// These are for the assistant's messages.
	Source    string     `json:"source,omitempty"`
	Model     string     `json:"model,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`

	// These are for results.
	ToolCallID string     `json:"tool_call_id,omitempty"`
	Function   string     `json:"function,omitempty"`
	Error      *toolError `json:"error,omitempty"`
}

type toolCall struct {
	ID         string         `json:"id"`
	Type       string         `json:"type"`
	Function   string         `json:"function"`
	Arguments  map[string]any `json:"arguments"`
	ParseError string         `json:"parse_error,omitempty"`
}

type toolError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (t *transcript) messageOf(e *pb.Event) *chatMessage {
	m := e.GetMessage()
	message := &chatMessage{
		ID:      t.idOf(e),
		Role:    "system",
		Content: t.content(m.GetReasoning(), m.GetText(), m.GetPictures()),
	}
	switch m.GetSpeaker() {
	case pb.Speaker_SPEAKER_USER:
		message.Role = "user"
	case pb.Speaker_SPEAKER_ASSISTANT:
		message.Role = "assistant"
		message.Model = m.GetModel()
		for i, call := range m.GetToolCalls() {
			message.ToolCalls = append(message.ToolCalls, toolCallOf(call, fmt.Sprintf("call-%d-%d", e.GetSeq(), i)))
		}
	}
	if isModelReply(e) {
		message.Source = "generate"
	}
	if m.GetSimulated() {
		message.Metadata = map[string]any{"simulated": true}
	}
	return message
}

// isModelReply is false for a script's command, and for a reply in the history that a sub-agent was given.
func isModelReply(e *pb.Event) bool {
	return e.GetMessage().GetSpeaker() == pb.Speaker_SPEAKER_ASSISTANT && e.GetMessage().GetUsage() != nil
}

// toolCallOf makes text that Inspect cannot take as an object the call's only argument, where readers still see it.
func toolCallOf(call *pb.ToolCall, fallbackID string) toolCall {
	out := toolCall{ID: cmp.Or(call.GetId(), fallbackID), Type: "function", Function: call.GetName(), Arguments: export.ArgumentsOf(call)}
	switch {
	case call.GetArguments() == "":
		out.Arguments = map[string]any{}
	case out.Arguments == nil:
		out.Arguments = map[string]any{"raw_arguments": call.GetArguments()}
		out.ParseError = "The arguments are not a JSON object."
	case !isReadable(out.Arguments, maxArgumentDepth):
		out.Arguments = map[string]any{"raw_arguments": call.GetArguments()}
	}
	return out
}

// isReadable reports whether decoded JSON keeps within the depth, and has only numbers that fit in 64 bits.
func isReadable(value any, depth int) bool {
	if depth < 0 {
		return false
	}
	switch value := value.(type) {
	case json.Number:
		_, err := value.Int64()
		if strings.ContainsAny(string(value), ".eE") {
			_, err = value.Float64()
		}
		return err == nil
	case []any:
		for _, item := range value {
			if !isReadable(item, depth-1) {
				return false
			}
		}
	case map[string]any:
		for _, item := range value {
			if !isReadable(item, depth-1) {
				return false
			}
		}
	}
	return true
}

// content returns the text alone or, if there is more, a list of parts. Each picture is stored once, as an attachment.
func (t *transcript) content(reasoning, text string, pictures []*pb.Picture) any {
	if reasoning == "" && len(pictures) == 0 {
		return text
	}
	var parts []map[string]any
	if reasoning != "" {
		parts = append(parts, map[string]any{"type": "reasoning", "reasoning": reasoning, "redacted": false})
	}
	if text != "" {
		parts = append(parts, map[string]any{"type": "text", "text": text})
	}
	for _, p := range pictures {
		if export.PictureExtensions[p.GetMediaType()] == "" {
			parts = append(parts, map[string]any{"type": "text", "text": fmt.Sprintf("[%d bytes of %s]", len(p.GetData()), p.GetMediaType())})
			continue
		}
		name := fmt.Sprintf("%.16x", sha256.Sum256(p.GetData()))
		t.attachments[name] = "data:" + p.GetMediaType() + ";base64," + base64.StdEncoding.EncodeToString(p.GetData())
		parts = append(parts, map[string]any{"type": "image", "image": "attachment://" + name, "detail": "auto"})
	}
	return parts
}
