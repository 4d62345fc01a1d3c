package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/browser"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// Toolbox is the tools of one attempt.
type Toolbox struct {
	box    *sandbox.Sandbox
	user   string
	limits *pb.Limits
	tools  []tool

	mu sync.Mutex
	// notRun holds the ids of the calls that never began.
	notRun   map[string]bool
	failed   uint32
	timedOut bool
}

// A tool's error goes back to the model, unless the attempt is over.
type tool struct {
	llm.ToolSpec
	run func(ctx context.Context, arguments string) (llm.Message, error)
}

// rejection is the error of a call that no tool began to carry out.
type rejection struct{ error }

// NewToolbox offers a shell and an editor, and whichever of Python, colleagues and a browser there are. web may be nil.
func NewToolbox(box *sandbox.Sandbox, task *pb.Task, cast *npc.Cast, web *browser.Browser) *Toolbox {
	t := &Toolbox{box: box, user: task.GetUser(), limits: limits.Fill(task.GetLimits()), notRun: map[string]bool{}}
	t.tools = []tool{t.bash(), t.editor()}
	if box.HasPython() {
		t.tools = append(t.tools, t.python())
	}
	if len(cast.Names()) > 0 {
		t.tools = append(t.tools, chat(cast))
	}
	if web != nil {
		t.tools = append(t.tools, browse(web))
	}
	return t
}

// newTool makes a tool whose arguments decode into A, once they have been found to fit the schema and the operations.
func newTool[A any](name, description, schema string, ops operations, run func(context.Context, A) (llm.Message, error)) tool {
	return tool{
		ToolSpec: llm.ToolSpec{Name: name, Description: description, Schema: json.RawMessage(schema)},
		run: func(ctx context.Context, arguments string) (llm.Message, error) {
			var a A
			if err := decodeArguments(arguments, schema, ops, &a); err != nil {
				return llm.Message{}, rejection{err}
			}
			return run(ctx, a)
		},
	}
}

func (t *Toolbox) specs() []llm.ToolSpec {
	specs := make([]llm.ToolSpec, len(t.tools))
	for i, tool := range t.tools {
		specs[i] = tool.ToolSpec
	}
	return specs
}

// call always returns a result to record. It returns an error too if the attempt cannot go on.
func (t *Toolbox) call(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
	if over := t.over(ctx); over != nil {
		return t.skip(call, "This call did not run, because the attempt had ended."), over
	}
	result, err := t.run(ctx, call)
	over := t.over(ctx)
	if err != nil {
		result = llm.Message{Text: "Error: " + cmp.Or(over, err).Error(), IsError: true}
		_, rejected := errors.AsType[rejection](err)
		t.mu.Lock()
		t.notRun[call.ID] = rejected
		if over == nil {
			t.failed++
		}
		t.mu.Unlock()
	}
	result.Role = llm.Tool
	result.CallID = call.ID
	return result, over
}

// over returns why the attempt cannot go on, or nil.
func (t *Toolbox) over(ctx context.Context) error {
	return cmp.Or(context.Cause(ctx), t.box.Err())
}

// skip answers a call without running it.
func (t *Toolbox) skip(call llm.ToolCall, why string) llm.Message {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notRun[call.ID] = true
	return llm.Message{Role: llm.Tool, CallID: call.ID, Text: why, IsError: true}
}

// reject is skip for a call that was at fault itself.
func (t *Toolbox) reject(call llm.ToolCall, why string) llm.Message {
	t.mu.Lock()
	t.failed++
	t.mu.Unlock()
	return t.skip(call, why)
}

// NotRun reports whether the call with that id was answered without being run.
func (t *Toolbox) NotRun(callID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.notRun[callID]
}

// Failed counts the calls that a tool could not do. A command that ran has not failed, whatever its exit status.
func (t *Toolbox) Failed() uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}

// TimedOut reports whether any command was stopped at its time limit.
func (t *Toolbox) TimedOut() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.timedOut
}

func (t *Toolbox) run(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
	var names []string
	for _, tool := range t.tools {
		if tool.Name == call.Name {
			return tool.run(ctx, call.Arguments)
		}
		names = append(names, tool.Name)
	}
	return llm.Message{}, rejection{fmt.Errorf("there is no tool %q; there are: %s", call.Name, strings.Join(names, ", "))}
}

func text(s string, err error) (llm.Message, error) {
	return llm.Message{Text: s}, err
}
