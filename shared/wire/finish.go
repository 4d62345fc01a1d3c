package wire

import (
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// unexplained is the Finish of a reply that does not show why it ended.
const unexplained llm.Finish = -1

// finishes holds the stop reasons of every dialect together, because proxies pass one dialect's on in another.
var finishes = map[string]llm.Finish{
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

// callReasons are the stop reasons which say that the reply holds calls.
var callReasons = []string{"tool_calls", "tool_call", "tool_use", "function_call"}

func finishOf(reason string, m *llm.Message) llm.Finish {
	reason = strings.ToLower(reason)
	if slices.Contains(callReasons, reason) && len(m.ToolCalls) > 0 {
		return llm.Stopped
	}
	if finish, known := finishes[reason]; known {
		return finish
	}
	return unexplained
}
