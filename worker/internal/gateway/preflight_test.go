package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

func TestATrialSaysWhatIsWrongWithAServer(t *testing.T) {
	call, done := run("echo ready"), reply{Text: "ready"}
	for _, c := range []struct {
		says    string
		window  int64
		replies []reply
	}{
		{"<nil>", 0, []reply{call, done}},
		{"<nil>", 0, []reply{{Status: 502}, call, {Status: 502}, done}},
		{"<nil>", 0, []reply{{Text: "Sure."}, call, call}},
		{"<nil>", 0, []reply{{Calls: []llm.ToolCall{{Name: "bash", Arguments: `"{\"command\":\"echo ready\"}"`}}}, done}},
		{"does not fit the tool", 0, []reply{{Calls: []llm.ToolCall{{Name: "bash", Arguments: `{"command":"a"}{"command":"b"}`}}}}},
		{"stop reason is missing", 0, []reply{call, {Raw: `{"choices":[{"message":{"content":"ready"}}]}`}}},
		{"tool calls as text", 0, []reply{{Text: "<tool_call>\n<function=bash>"}}},
		{"tool calls as text", 0, []reply{{Text: `{"name": "bash", "arguments": {}}`}}},
		{"did not call the tool", 0, []reply{{Text: "I cannot."}}},
		{"raise max_tokens", 0, []reply{{Finish: llm.CutOff}}},
		{"HTTP 401: wrong: [key]", 0, []reply{{Status: 401, Error: "wrong: " + key}}},
		{"sending the result back failed", 0, []reply{call, {Status: 400}}},
		{"context_window is 8192", 8192, []reply{call, done}},
		{"window is too small", 0, []reply{call, done, {Status: 400, Error: "maximum context length is 8192 tokens"}}},
		{"read only 4096", 0, []reply{call, done, {Text: "OK", Usage: &llm.Usage{Input: 4096}}}},
	} {
		f := newFixture(t, inOrder(c.replies...))
		f.model.ContextWindow = c.window
		_, err := f.gateway().CheckToolUse(t.Context(), f.model)
		if err == nil {
			err = f.gateway().CheckWindow(t.Context(), f.model, &pb.Agent{Manifest: &pb.Manifest{FirstRequestTokens: 12000}})
		}
		if !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("got %v, want %q", err, c.says)
		}
	}
}
