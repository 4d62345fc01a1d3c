package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func (t *Toolbox) bash() tool {
	const schema = `{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}`
	description := fmt.Sprintf("Run a shell command. The working folder and variables carry over between calls. "+
		"A command is stopped after %s, so start servers in the background.", t.limits.GetCommandTime().AsDuration())
	return newTool("bash", description, schema, nil, func(ctx context.Context, a struct{ Command string }) (llm.Message, error) {
		// A shell would drop the character, and so run a command that no policy or check has seen.
		if strings.ContainsRune(a.Command, 0) {
			return llm.Message{}, rejection{errors.New("the argument command holds a NUL character")}
		}
		return t.runIn(ctx, t.box.Shell(), a.Command)
	})
}

func (t *Toolbox) python() tool {
	const schema = `{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}`
	const description = "Run Python code. Variables and imports carry over between calls."
	return newTool("python", description, schema, nil, func(ctx context.Context, a struct{ Code string }) (llm.Message, error) {
		return t.runIn(ctx, t.box.Python(), a.Code)
	})
}

func (t *Toolbox) runIn(ctx context.Context, session *sandbox.Session, input string) (llm.Message, error) {
	timeout := t.limits.GetCommandTime().AsDuration()
	result, err := session.Run(ctx, input, timeout)
	if err != nil {
		return llm.Message{}, err
	}
	if result.NotStarted {
		return llm.Message{}, rejection{errors.New(strings.TrimSpace(string(result.Stdout)))}
	}
	var notes []string
	switch {
	case result.TimedOut:
		t.mu.Lock()
		t.timedOut = true
		t.mu.Unlock()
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
	if len(result.Stdout) == 0 {
		notes = append(notes, "no output")
	}
	output := string(result.Stdout)
	if len(notes) > 0 {
		if output != "" && !strings.HasSuffix(output, "\n") {
			output += "\n"
		}
		output += "[" + strings.Join(notes, "; ") + "]"
	}
	return llm.Message{Text: output, IsError: result.TimedOut || result.Exit != 0}, nil
}
