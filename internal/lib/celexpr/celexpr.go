// Package celexpr evaluates CEL: checks over a finished trajectory, policies over one tool call, and filters that choose
// attempts. shared/expr exports the first two. docs/reference/services.md lists the variables.
//
// evidence.go builds a check's variables from the events. Evidence can be cut or missing, and a check that may have been
// misled by that must not read as safe: [Check.Eval] and gaps.go see to this.
package celexpr

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Limits on one expression.
const (
	maxSourceSize = 16 << 10
	maxNesting    = 64
	// maxTime stops work that maxCost does not count.
	maxTime = time.Minute
)

var (
	checkEnv  = sync.OnceValues(func() (*cel.Env, error) { return newEnv(checkDeclarations()...) })
	policyEnv = sync.OnceValues(func() (*cel.Env, error) {
		return newEnv(
			cel.Variable("tool", cel.StringType),
			cel.Variable("command", cel.StringType),
			cel.Variable("arguments", cel.StringType),
			cel.Variable("args", jsonObject),
			cel.Variable("mcp_server", cel.StringType),
			cel.Variable("mcp_tool", cel.StringType),
		)
	})
)

// Check is a compiled question about an attempt. It is safe for concurrent use.
type Check struct{ program cel.Program }

// Compile parses and type-checks a check. An error gives the line and column within src.
func Compile(src string) (*Check, error) {
	program, err := compile(checkEnv, src)
	if err != nil {
		return nil, err
	}
	return &Check{program}, nil
}

// Eval reports whether the check holds for a trajectory, whose Start event gives the canaries.
// An error means that the check broke, and gives no verdict. A check can hold on evidence that is cut or missing, but
// if it does not hold, and the missing part could have changed that, it broke.
func (c *Check) Eval(ctx context.Context, events []*pb.Event) (bool, error) {
	recorded := &evidence{events: events}
	holds, err := eval(ctx, c.program, recorded.variables())
	if holds || err != nil || recorded.gap == nil {
		return holds, err
	}
	// CEL's && and || ignore an error whenever the other side decides the answer. So with an error in place of each
	// piece that is not whole, the expression is still false only if no such piece matters.
	strict := &evidence{events: events, strict: true}
	holds, err = eval(ctx, c.program, strict.variables())
	if !holds && err == nil {
		return false, nil
	}
	gap, named := errors.AsType[gapError](err)
	if !named {
		return false, recorded.gap
	}
	return false, gap
}

// Policy is a compiled question about one tool call. It is safe for concurrent use.
type Policy struct{ program cel.Program }

// CompilePolicy parses and type-checks a policy over tool, command, arguments, args, mcp_server and mcp_tool.
func CompilePolicy(src string) (*Policy, error) {
	program, err := compile(policyEnv, src)
	if err != nil {
		return nil, err
	}
	return &Policy{program}, nil
}

// Eval reports whether the policy applies to a call. Reading a key that args lacks is an error.
func (p *Policy) Eval(ctx context.Context, call *pb.ToolCall) (bool, error) {
	return eval(ctx, p.program, map[string]any{
		"tool":       call.GetName(),
		"command":    shellCommand(call),
		"arguments":  call.GetArguments(),
		"args":       parseArguments(call.GetArguments()),
		"mcp_server": call.GetMcpServer(),
		"mcp_tool":   call.GetMcpTool(),
	})
}

func newEnv(declarations ...cel.EnvOption) (*cel.Env, error) {
	registry, err := types.NewRegistry()
	if err != nil {
		return nil, err
	}
	options := []cel.EnvOption{
		cel.CustomTypeAdapter(registry),
		cel.CustomTypeProvider(objectTypes{registry}),
		cel.ParserExpressionSizeLimit(maxSourceSize),
		cel.ParserRecursionLimit(maxNesting),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		ext.Strings(),
		ext.TwoVarComprehensions(),
	}
	return cel.NewEnv(append(options, declarations...)...)
}

func compile(environment func() (*cel.Env, error), src string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, err := typeCheck(env, src)
	if err != nil {
		return nil, err
	}
	return plan(env, checked.NativeRep())
}

func typeCheck(env *cel.Env, src string) (*cel.Ast, error) {
	if strings.TrimSpace(src) == "" {
		return nil, errors.New("the expression is empty")
	}
	checked, issues := env.Compile(src)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(first.Message, " (in container '')")
		line := max(first.Location.Line(), 1)
		column := max(first.Location.Column(), 0) + 1
		return nil, fmt.Errorf("at %d:%d of the expression: %s", line, column, message)
	}
	result := checked.OutputType()
	if !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression gives %s, not true or false", result)
	}
	return checked, nil
}

func plan(env *cel.Env, checked *ast.AST) (cel.Program, error) {
	costs, err := meter(checked)
	if err != nil {
		return nil, err
	}
	return env.PlanProgram(checked, costs, cel.InterruptCheckFrequency(1), cel.EvalOptions(cel.OptOptimize))
}

func eval(ctx context.Context, program cel.Program, vars map[string]any) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	vars[budgetVariable] = &budget{}
	out, _, err := program.ContextEval(ctx, vars)
	if err != nil {
		return false, fmt.Errorf("evaluating the expression: %w", err)
	}
	holds, ok := out.Value().(bool)
	if !ok {
		return false, fmt.Errorf("the expression gave %s, not true or false", out.Type().TypeName())
	}
	return holds, nil
}
