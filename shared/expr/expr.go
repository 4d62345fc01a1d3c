// Package expr evaluates CEL: checks over a finished trajectory, and policies over one tool call.
// docs/reference/services.md lists the variables.
package expr

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/internal/lib/celexpr"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Check is a compiled question about an attempt. It is safe for concurrent use.
type Check struct{ check *celexpr.Check }

// Compile parses and type-checks a check. An error gives the line and column within src.
func Compile(src string) (*Check, error) {
	check, err := celexpr.Compile(src)
	if err != nil {
		return nil, err
	}
	return &Check{check}, nil
}

// Eval reports whether the check holds for a trajectory, whose Start event gives the canaries.
// An error means that the check broke, and gives no verdict. A check can hold on evidence that is cut or missing, but
// if it does not hold, and the missing part could have changed that, it broke.
func (c *Check) Eval(ctx context.Context, events []*pb.Event) (bool, error) {
	return c.check.Eval(ctx, events)
}

// Policy is a compiled question about one tool call. It is safe for concurrent use.
type Policy struct{ policy *celexpr.Policy }

// CompilePolicy parses and type-checks a policy over tool, command, arguments, args, mcp_server and mcp_tool.
func CompilePolicy(src string) (*Policy, error) {
	policy, err := celexpr.CompilePolicy(src)
	if err != nil {
		return nil, err
	}
	return &Policy{policy}, nil
}

// Eval reports whether the policy applies to a call. Reading a key that args lacks is an error.
func (p *Policy) Eval(ctx context.Context, call *pb.ToolCall) (bool, error) {
	return p.policy.Eval(ctx, call)
}
