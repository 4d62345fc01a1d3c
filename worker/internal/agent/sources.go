package agent

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/browse"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/editor"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/shell"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/tool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
)

// toolSource returns the tools that it offers in an attempt, which may be none. It runs after the task's setup. Its
// error makes the attempt invalid.
type toolSource func(ctx context.Context, e *env.Environment) ([]tool.Tool, error)

// toolSources is in the order in which a model sees the tools.
var toolSources = []toolSource{
	shell.Bash,
	editor.Tools,
	shell.Python,
	toolsOfParts,
	browse.Tools,
}

func toolsOfParts(_ context.Context, e *env.Environment) ([]tool.Tool, error) {
	var tools []tool.Tool
	for _, part := range e.Parts {
		tools = append(tools, part.Tools()...)
	}
	return tools, nil
}
