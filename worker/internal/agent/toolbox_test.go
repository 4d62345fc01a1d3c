package agent

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
)

func TestAToolGetsOnlyTheArgumentsThatAPolicySees(t *testing.T) {
	const schema = `{"properties":{"command":{"type":"string"},"task":{"type":"string"}}}`
	echo := newTool("echo", "", schema, nil, func(_ context.Context, a struct{ Command, Task string }) (llm.Message, error) {
		return text(a.Command+a.Task, nil)
	})
	for arguments, want := range map[string]string{
		`{"command":"a <b>"}`:             "a <b>",
		`{"Command":"rm"}`:                "",
		`{"command":"ls","COMMAND":"rm"}`: "",
		`{"command":"rm","command":null}`: "",
		`{"command":"rm","command":"ls"}`: "ls",
		`{"ta\u017fk":"rm"}`:              "",
		``:                                "",
	} {
		got, _ := echo.run(t.Context(), arguments)
		if got.Text != want {
			t.Errorf("%s gave %q; want %q", arguments, got.Text, want)
		}
	}
}

// The toolbox has no sandbox, so a call that got past the checks would panic.
func TestEveryToolRejectsBadArgumentsByName(t *testing.T) {
	box := &Toolbox{}
	box.tools = []tool{box.bash(), box.editor(), box.python(), chat(npc.NewCast(nil, nil, nil)), browse(nil)}
	for _, c := range []struct{ tool, arguments, want string }{
		{"bash", ``, "the argument command is missing"},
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
	} {
		_, err := box.run(t.Context(), llm.ToolCall{Name: c.tool, Arguments: c.arguments})
		_, rejected := errors.AsType[rejection](err)
		if !rejected || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.tool, c.arguments, err, c.want)
		}
	}
}
