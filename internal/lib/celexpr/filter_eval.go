package celexpr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/common/types"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxFilterTime is for one attempt. It is less than a check's, because a filter runs on the coordinator.
const maxFilterTime = 10 * time.Second

// errNotAsked is the value of a scan for an attempt that it does not ask about.
var errNotAsked = errors.New("the scan does not ask about the attempt")

// Subject is one attempt, as a filter sees it.
type Subject struct {
	// Record has the type that the filter was compiled for.
	Record any
	Scans  []*pb.ScanAnswer
	// Events reads the trajectory. It is called at most once, and only if the answer depends on it.
	Events func() ([]*pb.Event, error)
}

// Eval reports whether the filter holds. An error means that it is undecided, and says why.
func (f *Filter) Eval(ctx context.Context, subject Subject) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxFilterTime, fmt.Errorf("the expression took over %s", maxFilterTime))
	defer cancel()
	subject.Events = sync.OnceValues(subject.Events)
	e := &evaluation{Subject: subject, filter: f, reader: &recordReader{structTypes: f.structs}}
	return e.condition(ctx, f.root)
}

// evaluation is the state of one call of Filter.Eval.
type evaluation struct {
	Subject
	filter *Filter
	reader *recordReader
	// budget is shared by all the terms.
	budget budget
}

func (e *evaluation) condition(ctx context.Context, c *condition) (bool, error) {
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	if c.program != nil {
		value, err := e.term(ctx, c)
		if errors.Is(err, errNotAsked) {
			return false, nil
		}
		return err == nil && value != c.negated, err
	}
	var undecided error
	for _, part := range c.parts {
		holds, err := e.condition(ctx, part)
		if err == nil && holds == c.any {
			return holds, nil
		}
		undecided = cmp.Or(undecided, err)
	}
	return undecided == nil && !c.any, undecided
}

func (e *evaluation) term(ctx context.Context, term *condition) (bool, error) {
	if !term.readsTrajectory {
		return e.run(ctx, term, map[string]any{})
	}
	events, err := e.Events()
	if err != nil {
		return false, err
	}
	recorded := &evidence{events: events}
	value, err := e.run(ctx, term, recorded.variables())
	proven := term.proof != nil && *term.proof == value
	if err != nil || recorded.gap == nil || proven {
		return value, err
	}
	// As in Check.Eval, an error in place of each piece that is not whole shows whether any such piece matters.
	strict := &evidence{events: events, strict: true}
	strictValue, err := e.run(ctx, term, strict.variables())
	if err == nil && strictValue == value {
		return value, nil
	}
	gap, named := errors.AsType[gapError](err)
	if !named {
		gap, _ = errors.AsType[gapError](recorded.gap)
	}
	return false, errors.New(string(gap))
}

// run evaluates a term over the variables of the trajectory, to which it adds the record and the scans.
func (e *evaluation) run(ctx context.Context, term *condition, variables map[string]any) (bool, error) {
	variables[budgetVariable] = &e.budget
	variables[recordVariable] = e.reader.valueOf(recordVariable, reflect.ValueOf(e.Record))
	for _, name := range e.filter.scans {
		variables[name] = func() any { return e.scanAnswer(name) }
	}
	e.reader.lastNull = ""
	out, _, err := term.program.ContextEval(ctx, variables)
	if err == nil {
		value, ok := out.Value().(bool)
		if ok {
			return value, nil
		}
		err = fmt.Errorf("the expression gave %s, not true or false", out.Type().TypeName())
	}
	// CEL's own words for a null in the wrong place do not name the field.
	missingKey := strings.HasPrefix(err.Error(), "no such key")
	misusedNull := out == types.NullValue || missingKey || strings.HasPrefix(err.Error(), "no such overload")
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case misusedNull && e.reader.lastNull != "":
		return false, fmt.Errorf("%s is null; to leave such attempts out, add `&& %[1]s != null`", e.reader.lastNull)
	case missingKey:
		return false, fmt.Errorf("%w; to leave such attempts out, test for the key with `in`", err)
	}
	return false, err
}

func (e *evaluation) scanAnswer(name string) any {
	for _, answer := range e.Scans {
		switch {
		case answer.GetScan() != name:
		case answer.Answer != nil:
			return answer.GetAnswer()
		case answer.GetAwaited():
			return types.NewErr("the scan %s has not answered yet", name)
		default:
			return types.NewErr("the scan %s gave no answer", name)
		}
	}
	return types.WrapErr(errNotAsked)
}
