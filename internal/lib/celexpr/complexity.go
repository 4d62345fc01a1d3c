package celexpr

import (
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
)

// The coordinator compiles a filter for any viewer, and CEL's type checker cannot be interrupted. These limits keep it quick.
const (
	// maxOperations is needed because the time grows faster than the square of their number.
	maxOperations = 500
	// maxContainers bounds how deeply a type can nest, since a chain of macros can wrap each result in the next.
	maxContainers = 32
	// maxComputedKeys is low because each map such as {x: x} can double the size of a type.
	maxComputedKeys = 2
)

// checkComplexity refuses an expression that would take long to type-check. It leaves faults of syntax to typeCheck.
func checkComplexity(env *cel.Env, src string) error {
	parsed, _ := env.Parse(src)
	if parsed == nil {
		return nil
	}
	var operations, containers, computedKeys int
	ast.PreOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.CallKind:
			operations++
		case ast.ListKind, ast.MapKind:
			containers++
		}
		for _, entry := range e.AsMap().Entries() {
			if entry.AsMapEntry().Key().Kind() != ast.LiteralKind {
				computedKeys++
			}
		}
	}))
	switch {
	case operations > maxOperations:
		return fmt.Errorf("the expression has %d operations, and the limit is %d; `in` takes a list of any length", operations, maxOperations)
	case containers > maxContainers:
		return fmt.Errorf("the expression makes %d lists and maps, and the limit is %d", containers, maxContainers)
	case computedKeys > maxComputedKeys:
		return fmt.Errorf("the expression's maps have %d keys that are not constants, and the limit is %d", computedKeys, maxComputedKeys)
	}
	return nil
}
