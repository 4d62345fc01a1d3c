package disk

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// ErrBug marks a panic for which there is no evidence that the file is at fault.
var ErrBug = errors.New("this is a bug in Gauntlet")

// damage is the panic value of a read which finds that the file does not contain what was written to it.
type damage string

// memoryFault is the panic value of a read from a mapped page that the system cannot supply.
type memoryFault interface{ Addr() uintptr }

// CatchPanic runs f, which uses the file at path, and turns a panic into an error.
//
// The error is ErrDamaged only on evidence: a failed checksum, a missing bucket, a memory fault, or one of the panics that
// bbolt raises on a bad page. Any other panic is ErrBug. The two must not be confused, because a bug in Apply stops every
// replica at once, and the advice for damage, to move the folder aside, would then lose all of the data.
func CatchPanic(path string, f func() error) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(previous)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case damage:
			err = Damaged(path, cause)
		case memoryFault:
			err = Damaged(path, "a page cannot be read")
		default:
			err = explainPanic(path, cause)
		}
	}()
	return f()
}

// explainPanic decides between a bug and damage by where the panic was raised. It must be called while the panic's frames
// are still on the stack.
func explainPanic(path string, cause any) error {
	if !strings.HasPrefix(panickingFunction(), "go.etcd.io/bbolt") {
		return fmt.Errorf("%w, and no sign of a bad disk: %v\nNothing was written to %s. Leave the data folder as it is, "+
			"report this message, and start a mended version on the same folder.\n%s", ErrBug, cause, path, debug.Stack())
	}
	// A bad page can cause a runtime error inside bbolt, but so can misuse of bbolt.
	if failure, ok := cause.(runtime.Error); ok {
		return fmt.Errorf("using %s, which may be damaged: %w\n%s", path, failure, debug.Stack())
	}
	return Damaged(path, cause)
}

func panickingFunction() string {
	const maxDepth = 32
	callers := make([]uintptr, maxDepth)
	depth := runtime.Callers(0, callers)
	frames := runtime.CallersFrames(callers[:depth])
	belowPanic := false
	for {
		frame, more := frames.Next()
		switch {
		case frame.Function == "runtime.gopanic":
			belowPanic = true
		case belowPanic && !strings.HasPrefix(frame.Function, "runtime."):
			return frame.Function
		}
		if !more {
			return ""
		}
	}
}
