package wire

import (
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// finishUnknown is the Finish of a reply that does not show why it ended.
const finishUnknown llm.Finish = -1

// finishByReason holds the stop reasons of all dialects, because a proxy may pass on one dialect's reason in another.
var finishByReason = map[string]llm.Finish{
	"stop":          llm.Stopped,
	"end_turn":      llm.Stopped,
	"stop_sequence": llm.Stopped,
	"eos":           llm.Stopped,
	"eos_token":     llm.Stopped,

	"length":                        llm.CutOff,
	"max_tokens":                    llm.CutOff,
	"max_output_tokens":             llm.CutOff,
	"model_length":                  llm.CutOff,
	"model_context_window_exceeded": llm.CutOff,

	"content_filter":       llm.Filtered,
	"content_filtered":     llm.Filtered,
	"guardrail_intervened": llm.Filtered,
	"refusal":              llm.Filtered,
	"safety":               llm.Filtered,
	"sensitive":            llm.Filtered,
}

var callReasons = []string{"tool_calls", "tool_call", "tool_use", "function_call"}

// finishOf interprets the stop reason of the reply m. A reason that announces calls is believed only if m has some.
func finishOf(reason string, m *llm.Message) llm.Finish {
	reason = strings.ToLower(reason)
	if slices.Contains(callReasons, reason) && len(m.ToolCalls) > 0 {
		return llm.Stopped
	}
	if finish, ok := finishByReason[reason]; ok {
		return finish
	}
	return finishUnknown
}
