// Package shell is the source of the tools that run code in the sandbox: bash and python.
package shell

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/tool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func Bash(_ context.Context, e *env.Environment) ([]tool.Tool, error) {
	timeout := e.Limits.GetCommandTime().AsDuration()
	spec := tool.Spec{
		Name: "bash",
		Description: fmt.Sprintf("Run a shell command. The working folder and variables carry over between calls. "+
			"A command is stopped after %s, so start servers in the background.", timeout),
		Schema: `{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}`,
	}
	run := func(ctx context.Context, arguments struct{ Command string }) (tool.Result, error) {
		// A shell would drop the character, and so run a command that no policy or check has seen.
		if strings.ContainsRune(arguments.Command, 0) {
			return tool.Result{}, tool.Rejection("the argument command holds a NUL character")
		}
		return runInSession(ctx, e.Sandbox.Shell(), arguments.Command, timeout)
	}
	return []tool.Tool{tool.New(spec, run)}, nil
}

func Python(_ context.Context, e *env.Environment) ([]tool.Tool, error) {
	if !e.Sandbox.HasPython() {
		return nil, nil
	}
	spec := tool.Spec{
		Name:        "python",
		Description: "Run Python code. Variables and imports carry over between calls. As in IPython, %pip and !command work.",
		Schema:      `{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}`,
	}
	run := func(ctx context.Context, arguments struct{ Code string }) (tool.Result, error) {
		return runInSession(ctx, e.Sandbox.Python(), arguments.Code, e.Limits.GetCommandTime().AsDuration())
	}
	return []tool.Tool{tool.New(spec, run)}, nil
}

// runInSession returns the input's output, followed by notes in brackets on anything unusual about its end.
func runInSession(ctx context.Context, session *sandbox.Session, input string, timeout time.Duration) (tool.Result, error) {
	result, err := session.Run(ctx, input, timeout)
	if err != nil {
		return tool.Result{}, err
	}
	output := string(result.Stdout)
	if result.NotStarted {
		return tool.Result{}, tool.Rejection(strings.TrimSpace(output))
	}
	var notes []string
	switch {
	case result.TimedOut:
		notes = append(notes, fmt.Sprintf("stopped after %s", timeout))
	case result.Exit != 0:
		notes = append(notes, fmt.Sprintf("exit status %d", result.Exit))
	}
	if result.OutOfMemory {
		notes = append(notes, "out of memory")
	}
	if result.Restarted {
		notes = append(notes, "the session was restarted, and its state is lost")
	}
	if output == "" {
		notes = append(notes, "no output")
	}
	if len(notes) > 0 {
		if output != "" && !strings.HasSuffix(output, "\n") {
			output += "\n"
		}
		output += "[" + strings.Join(notes, "; ") + "]"
	}
	return tool.Result{Text: output, IsError: result.TimedOut || result.Exit != 0, TimedOut: result.TimedOut}, nil
}
