package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
)

//go:embed page.js
var pageScript string

// maxRetries is how often a call of page.js is repeated when navigations interrupt it. Only a call that changes nothing is.
const maxRetries = 5

type remoteValue struct {
	Value    json.RawMessage
	ObjectID string
}

// interruptedError is a call of page.js that Chromium gave up, usually because the page was left meanwhile.
type interruptedError struct{ *actionError }

func (i interruptedError) Unwrap() error { return i.actionError }

func isInterrupted(err error) bool {
	_, ok := errors.AsType[interruptedError](err)
	return ok
}

// run calls a function of page.js, and decodes what it returns into result if result is not nil.
func (t *tab) run(ctx context.Context, result any, function string, args ...any) error {
	changesNothing := function == "read" || function == "idle"
	for retries := 0; ; retries++ {
		value, err := t.evaluate(ctx, function, args, params{"returnByValue": true})
		if isInterrupted(err) && changesNothing && retries < maxRetries {
			continue
		}
		if err != nil || result == nil {
			return err
		}
		return json.Unmarshal(value.Value, result)
	}
}

// runAndMaybeLeave calls a function of page.js that may lead away from the page before it can answer.
func (t *tab) runAndMaybeLeave(ctx context.Context, function string, element int) error {
	err := t.run(ctx, nil, function, element)
	if isInterrupted(err) {
		return nil
	}
	return err
}

// evaluate calls a function of page.js in an isolated world, where the page's scripts can neither see nor change ours.
func (t *tab) evaluate(ctx context.Context, function string, args []any, options params) (remoteValue, error) {
	// A nil slice would be encoded as null, which JavaScript cannot spread.
	encodedArgs, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		return remoteValue{}, err
	}
	var reply struct {
		ExecutionContextID int
		Result             remoteValue
		ExceptionDetails   *struct {
			Exception struct{ Value, Description string }
		}
	}
	err = t.call(ctx, "Page.createIsolatedWorld", params{"frameId": t.frame, "worldName": "driver"}, &reply)
	if err == nil {
		options["expression"] = fmt.Sprintf("%s\nglobalThis.driver.%s(...%s)", pageScript, function, encodedArgs)
		options["contextId"] = reply.ExecutionContextID
		options["userGesture"] = true
		options["awaitPromise"] = true
		err = t.call(ctx, "Runtime.evaluate", options, &reply)
	}
	if failed, ok := errors.AsType[*actionError](err); ok {
		return remoteValue{}, interruptedError{failed}
	}
	if reply.ExceptionDetails != nil {
		thrown := reply.ExceptionDetails.Exception
		return remoteValue{}, &actionError{thrown.Value + thrown.Description}
	}
	return reply.Result, err
}
