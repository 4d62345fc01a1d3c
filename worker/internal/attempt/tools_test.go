package attempt_test

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

func TestEveryToolRejectsBadArgumentsByName(t *testing.T) {
	t.Parallel()
	calls := []struct{ tool, arguments, want string }{
		{"bash", `{}`, "the argument command is missing"},
		{"bash", `{"command": null}`, "the argument command is missing"},
		{"bash", `{"command": ["rm", "x"]}`, "the argument command must be of type string"},
		{"bash", `{"command": "rm x", "dry_run": true}`, "there is no argument dry_run"},
		{"bash", `{"command": "r\u0000m x"}`, "the argument command holds a NUL"},
		{"bash", `{"command": "rm`, "not a JSON object"},
		{"python", `{"source": "1"}`, "the argument code is missing; there is no argument source (this tool has code)"},
		{"editor", `{"command": "create", "path": "a"}`, "the argument text is missing"},
		{"editor", `{"command": "create", "path": "a", "file_text": "x"}`, "there is no argument file_text"},
		{"editor", `{"command": "replace", "path": "a", "old": "x", "new_str": "y"}`, "the argument new is missing; there is no argument new_str"},
		{"editor", `{"command": "insert", "path": "a", "text": "x"}`, "the argument line is missing"},
		{"editor", `{"command": "view", "path": "a", "line": "3"}`, "the argument line must be of type integer"},
		{"editor", `{"command": "undo", "path": "a"}`, "the argument command must be one of view, create, replace, insert"},
		{"chat", `{"name": "Bo"}`, "the argument message is missing"},
		{"browser", `{"action": "click"}`, "the argument element is missing"},
		{"browser", `{"action": "type", "element": 1}`, "the argument text is missing"},
		{"browser", `{"action": "type", "element": 1, "text": "", "submit": "no"}`, "the argument submit must be of type boolean"},
		{"browser", `{"action": "open"}`, "the argument url is missing"},
		{"shell", `{"command": "ls"}`, `there is no tool "shell"`},
	}
	run := trial{
		fake:    &sandboxtest.Fake{},
		task:    &pb.Task{Browser: true, Npcs: []*pb.Npc{{Name: "Bo"}}},
		caveats: []string{"malformed_call"},
	}
	for _, call := range calls {
		run.replies = append(run.replies, tool(call.tool, call.arguments))
	}
	outcome, events := run.run(t.Context(), t)

	events = slices.DeleteFunc(events, func(event *pb.Event) bool { return event.GetToolResult() == nil })
	if len(events) != len(calls) || int(outcome.GetFailedToolCalls()) != len(calls) {
		t.Fatalf("%d calls gave %d results, and %d failed", len(calls), len(events), outcome.GetFailedToolCalls())
	}
	for i, call := range calls {
		result := events[i].GetToolResult()
		if !result.GetNotRun() || !strings.Contains(string(result.GetOutput()), call.want) {
			t.Errorf("%s %s: got %v, want %q", call.tool, call.arguments, result, call.want)
		}
	}
	if !strings.HasSuffix(string(events[len(events)-1].GetToolResult().GetOutput()), "bash, editor, python, chat, browser") {
		t.Errorf("the tools are not offered in their usual order: %v", events[len(events)-1])
	}
	afterBaseline := guestCallsAfter(run.fake, "Baseline")
	if afterBaseline[0] != "Settle" {
		t.Errorf("a rejected call reached the sandbox: %q", afterBaseline)
	}
}
