// Package runner holds the workflows behind the commands.
package runner

import (
	"fmt"
	"io"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// Runner holds what the workflows share.
type Runner struct {
	Data          string
	Coordinators  []string
	Credentials   string
	Log, QuietLog zerolog.Logger
	Stdin         io.Reader
	Screen        *progress.Screen
}

// Notef tells the user something that is not a result. It is safe for hostile text.
func (a *Runner) Notef(format string, args ...any) {
	fmt.Fprintln(a.Screen, plain.Text(fmt.Sprintf(format, args...)))
}

// UsageError marks bad usage or input.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return UsageError{fmt.Errorf(format, args...)}
}
