package disk

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// ErrBug marks a panic that nothing shows to be the file's fault.
var ErrBug = errors.New("this is a bug in Gauntlet")

// Damage is the value to panic with, under Guard, on finding that the file does not hold what was written to it.
type Damage string

// Guard runs f, which reads the file at path, and turns a panic into an error.
//
// The error is ErrDamaged only on evidence: a Damage, a memory fault, or one of the panics with which bbolt meets a bad
// page. Any other panic is ErrBug. The two must not be confused, because a bug in Apply stops every replica at once, and
// the advice for damage, to move the folder aside, would then lose all of the data.
func Guard(path string, f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case Damage:
			err = Damaged(path, cause)
		case interface{ Addr() uintptr }:
			err = Damaged(path, "a page cannot be read")
		default:
			err = explainPanic(path, cause)
		}
	}()
	return f()
}

// explainPanic must be called while the panic's frames are still on the stack.
func explainPanic(path string, cause any) error {
	if !strings.HasPrefix(panicSite(), "go.etcd.io/bbolt") {
		return fmt.Errorf("%w, and no sign of a bad disk: %v\nNothing was written to %s. Leave the data folder as it is, "+
			"report this message, and start a mended version on the same folder.\n%s", ErrBug, cause, path, debug.Stack())
	}
	if failure, isRuntime := cause.(runtime.Error); isRuntime { // A bad page can cause this, and so can misusing bbolt.
		return fmt.Errorf("using %s, which may be damaged: %w\n%s", path, failure, debug.Stack())
	}
	return Damaged(path, cause)
}

// panicSite names the function that raised the current panic.
func panicSite() string {
	const depth = 32
	var counters [depth]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(0, counters[:])])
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
