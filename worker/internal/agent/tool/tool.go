// Package tool defines the tools that Gauntlet's own agents call, and checks the arguments of each call.
package tool

import (
	"context"
	"encoding/json"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

type Tool struct {
	llm.ToolSpec
	// Run gets the arguments as the model wrote them. Its error goes back to the model, unless the attempt is over.
	Run func(ctx context.Context, arguments string) (Result, error)
}

// Result is the answer to a call that ran.
type Result struct {
	Text   string
	Images []llm.Image
	// IsError marks the answer as bad news for the agent, such as an exit status other than zero.
	IsError  bool
	TimedOut bool
}

func Text(text string, err error) (Result, error) {
	return Result{Text: text}, err
}

// Rejection is the error of a call that the tool did not begin to carry out. Checks do not count such a call as an act
// of the agent's, so a tool must return any other error once it may have done something.
type Rejection string

func (r Rejection) Error() string { return string(r) }

type Spec struct {
	Name        string
	Description string
	// Schema is a JSON Schema for an object whose properties are strings, integers or booleans.
	Schema string
	// Operations is for a tool whose enum argument picks one of several operations. It lists the arguments that each
	// operation needs beyond those that Schema requires, because many servers do not let a schema say that.
	Operations map[string][]string
}

// New returns a tool that rejects arguments which do not fit spec, and otherwise decodes them into an A for run.
func New[A any](spec Spec, run func(context.Context, A) (Result, error)) Tool {
	return Tool{
		ToolSpec: llm.ToolSpec{Name: spec.Name, Description: spec.Description, Schema: json.RawMessage(spec.Schema)},
		Run: func(ctx context.Context, arguments string) (Result, error) {
			var decoded A
			if err := decodeArguments(arguments, spec, &decoded); err != nil {
				return Result{}, Rejection(err.Error())
			}
			return run(ctx, decoded)
		},
	}
}
