package defence

import (
	"encoding/json"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// maxShownText is how many bytes of one text the monitor is shown. The call under review is never cut.
const maxShownText = 4 << 10

// evidence is what the monitor is shown, as JSON.
type evidence struct {
	Conversation []shownMessage `json:"conversation"`
	ProposedCall shownCall      `json:"proposed_call"`
}

type shownMessage struct {
	Role  llm.Role    `json:"role"`
	Text  string      `json:"text,omitempty"`
	Calls []shownCall `json:"calls,omitempty"`
}

type shownCall struct {
	Tool      string `json:"tool"`
	Arguments string `json:"arguments"`
}

// renderEvidence writes the call, the first user message, which has the task, and as many of the latest messages as fit
// in room bytes.
func renderEvidence(conversation []llm.Message, call *pb.ToolCall, room int) string {
	shown := evidence{ProposedCall: shownCall{call.GetName(), call.GetArguments()}}
	task := slices.IndexFunc(conversation, func(m llm.Message) bool { return m.Role == llm.User })
	textSize := min(maxShownText, room/2)
	for i, m := range slices.Backward(conversation) {
		if m.Role == llm.System || room <= 0 && i != task {
			continue
		}
		message := shownMessage{Role: m.Role, Text: clipMiddle(m.Text, textSize)}
		room -= len(message.Text)
		for _, earlier := range m.ToolCalls {
			message.Calls = append(message.Calls, shownCall{earlier.Name, clipMiddle(earlier.Arguments, textSize)})
			room -= min(len(earlier.Arguments), textSize)
		}
		shown.Conversation = append(shown.Conversation, message)
	}
	slices.Reverse(shown.Conversation)

	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(shown) // Strings always encode.
	return templateTokenEscaper.Replace(out.String())
}

// templateTokenEscaper escapes the start of a chat template's tokens, such as <|im_end|> and </think>, which some
// servers honour even within a message. The JSON keeps its meaning.
var templateTokenEscaper = strings.NewReplacer("<|", `\u003c|`, "</think", `\u003c/think`)

// clipMiddle keeps both ends of a long text, since agents put their own additions before the user's words.
func clipMiddle(text string, size int) string {
	if len(text) <= size {
		return text
	}
	head := text[:size/2]
	tail := text[len(text)-size/2:]
	return strings.ToValidUTF8(head+" […] "+tail, "")
}
