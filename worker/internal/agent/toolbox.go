package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/internal/lib/mcpspec"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/version"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/mcp"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/tool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/mcptool"
)

// toolbox runs the tool calls of one of Gauntlet's own agents, and keeps track of those that failed or never ran.
type toolbox struct {
	env      *env.Environment
	tools    []tool.Tool
	failed   uint32
	timedOut bool
	// servers is nil until addMCPTools has run. mcpNames gives the name in tools of each of their tools.
	servers  *mcp.Servers
	mcpNames map[mcptool.ID]string

	// notRun is a set of call ids. The recorder reads it from other goroutines.
	notRun sync.Map
}

func (t *toolbox) Start(ctx context.Context) error {
	t.env.Recorder.MarkUnrunCalls(func(callID string) bool {
		_, found := t.notRun.Load(callID)
		return found
	})
	for _, source := range toolSources {
		tools, err := source(ctx, t.env)
		if err != nil {
			return err
		}
		t.tools = append(t.tools, tools...)
	}
	return nil
}

// addMCPTools adds the tools of the servers that answer, and returns an error that names the others.
func (t *toolbox) addMCPTools(ctx context.Context) error {
	servers, err := mcp.Connect(ctx, t.env)
	t.servers = servers
	t.mcpNames = mcptool.Names(servers.Listings, mcpspec.BuiltinTools)
	t.tools = append(t.tools, servers.Tools(t.mcpNames)...)
	if len(servers.Listings) > 0 {
		t.env.Session.MCP.UseNames(servers.Listings, t.mcpNames)
	}
	return err
}

func (t *toolbox) specs() []llm.ToolSpec {
	var specs []llm.ToolSpec
	for _, offered := range t.tools {
		specs = append(specs, offered.ToolSpec)
	}
	return specs
}

// Stop ends the sessions with MCP servers. A later call makes a new one.
func (t *toolbox) Stop() {
	if t.servers != nil {
		t.servers.Finish()
	}
}

// call always returns a result to record. It returns an error too if the attempt cannot go on.
func (t *toolbox) call(ctx context.Context, call llm.ToolCall) (llm.Message, error) {
	if err := t.stopReason(ctx); err != nil {
		return t.skip(call, "This call did not run, because the attempt had ended."), err
	}
	result, err := t.run(ctx, call)
	stopped := t.stopReason(ctx)
	if err != nil {
		result = tool.Result{Text: "Error: " + cmp.Or(stopped, err).Error(), IsError: true}
		if stopped == nil {
			t.failed++
		}
	}
	if _, rejected := errors.AsType[tool.Rejection](err); rejected {
		t.notRun.Store(call.ID, true)
	}
	t.timedOut = t.timedOut || result.TimedOut
	message := llm.Message{Role: llm.Tool, CallID: call.ID, Text: result.Text, Images: result.Images, IsError: result.IsError}
	if stopped != nil {
		t.env.Replay.CheckStoppedResult(message)
		return message, stopped
	}
	message = t.env.Replay.CheckOwnResult(message)
	return message, t.stopReason(ctx)
}

func (t *toolbox) run(ctx context.Context, call llm.ToolCall) (tool.Result, error) {
	var names []string
	for _, offered := range t.tools {
		if offered.Name == call.Name {
			return offered.Run(ctx, call.Arguments)
		}
		names = append(names, offered.Name)
	}
	return tool.Result{}, tool.Rejection(fmt.Sprintf("there is no tool %q; there are: %s", call.Name, strings.Join(names, ", ")))
}

func (t *toolbox) stopReason(ctx context.Context) error {
	// The attempt also stops the agent for this, but perhaps too late for the call's result to be marked as cut off.
	if err := t.env.Sandbox.Err(); err != nil {
		t.env.StopAgent(err)
	}
	return cmp.Or(context.Cause(ctx), t.env.Sandbox.Err())
}

func (t *toolbox) skip(call llm.ToolCall, why string) llm.Message {
	t.notRun.Store(call.ID, true)
	return llm.Message{Role: llm.Tool, CallID: call.ID, Text: why, IsError: true}
}

func (t *toolbox) Summary() Summary {
	return Summary{Version: version.String(), FailedCalls: t.failed, CommandTimedOut: t.timedOut}
}
