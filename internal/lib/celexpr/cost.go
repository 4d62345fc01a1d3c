package celexpr

import (
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// maxCost bounds one evaluation. Each turn of a loop costs one, and so does each item, or each bytesPerCost bytes, that
// + or split makes.
//
// CEL's own cost limit is not used: its bookkeeping is quadratic in the length of a list, and takes over a minute for
// one pass over a hundred thousand calls.
const maxCost = 10_000_000

const bytesPerCost = 8

// budgetVariable holds an evaluation's *budget. No expression can spell the name.
const budgetVariable = "@budget"

type budget struct{ spent int64 }

// meter returns the option that charges an expression's costs. It refuses the functions whose result can be too large
// to make before it is charged.
func meter(checked *ast.AST) (option cel.ProgramOption, err error) {
	charged := map[int64]bool{}
	visitor := ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			charged[e.AsComprehension().LoopStep().ID()] = true
		}
		name := e.AsCall().FunctionName()
		switch name {
		case operators.Add, "split":
			charged[e.ID()] = true
		case "replace", "join", "format":
			err = fmt.Errorf("the function %s is not available", name)
		}
	})
	ast.PreOrderVisit(checked.Expr(), visitor)
	return cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if charged[step.ID()] {
			return meteredStep{step}, nil
		}
		return step, nil
	}), err
}

type meteredStep struct{ interpreter.InterpretableV2 }

func (m meteredStep) Eval(vars interpreter.Activation) ref.Val {
	return m.Exec(interpreter.AsFrame(vars))
}

func (m meteredStep) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	result := m.InterpretableV2.Exec(frame)
	found, _ := frame.ResolveName(budgetVariable)
	if b, ok := found.(*budget); ok {
		b.spent += costOf(result)
		if b.spent > maxCost {
			// This is how CEL itself ends an evaluation; an error value could be absorbed by || and &&.
			panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "the cost limit was exceeded"})
		}
	}
	return result
}

func costOf(value ref.Val) int64 {
	switch v := value.(type) {
	case types.String:
		return 1 + int64(len(v))/bytesPerCost
	case types.Bytes:
		return 1 + int64(len(v))/bytesPerCost
	case traits.MutableLister: // A loop's result grows in place, so its items were already charged.
	case traits.Lister:
		size, _ := v.Size().(types.Int)
		return 1 + int64(size)
	}
	return 1
}
