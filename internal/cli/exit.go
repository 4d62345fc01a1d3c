package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
	exitWarnings   = 4
)

// SignalError is the cause that the context given to Main is cancelled with when a signal arrives.
type SignalError struct{ Signal os.Signal }

func (e SignalError) Error() string { return "stopped by signal: " + e.Signal.String() }

// exitError is an error that chooses the exit status.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

// usagef reports bad usage or input.
func usagef(format string, args ...any) error {
	return exitf(exitUsage, format, args...)
}

func exitf(code int, format string, args ...any) error {
	return &exitError{code, fmt.Errorf(format, args...)}
}

// commandError marks an error as coming from a command's own work. Any other is cobra's complaint about the arguments.
type commandError struct{ error }

func (e commandError) Unwrap() error { return e.error }

func markErrors(cmd *cobra.Command) {
	run := cmd.RunE
	if run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := run(cmd, args); err != nil {
				return commandError{err}
			}
			return nil
		}
	}
	for _, sub := range cmd.Commands() {
		markErrors(sub)
	}
}

// fail prints err and returns the exit status for it.
func (a *app) fail(ctx context.Context, cmd *cobra.Command, err error) int {
	if !errors.As(err, new(commandError)) {
		a.Notef("gauntlet: %s\nUsage: %s\nSee `%s --help`.", strings.TrimSpace(err.Error()), cmd.UseLine(), cmd.CommandPath())
		return exitUsage
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || status.Code(err) == codes.Canceled) {
		err = context.Cause(ctx)
	}
	a.Notef("gauntlet: %s", messageOf(err))
	return exitCodeOf(err)
}

// statusError is an error from a gRPC call.
type statusError interface {
	error
	GRPCStatus() *status.Status
}

// messageOf is err's text without gRPC's "rpc error: code = ..." framing.
func messageOf(err error) string {
	if remote, ok := errors.AsType[statusError](err); ok {
		return strings.Replace(err.Error(), remote.Error(), remote.GRPCStatus().Message(), 1)
	}
	return err.Error()
}

func exitCodeOf(err error) int {
	if chosen, ok := errors.AsType[*exitError](err); ok {
		return chosen.code
	}
	if errors.As(err, new(*textfile.Error)) || errors.As(err, new(runner.UsageError)) {
		return exitUsage
	}
	code := status.Code(err)
	if code == codes.InvalidArgument || code == codes.NotFound || code == codes.AlreadyExists {
		return exitUsage
	}
	return exitFailed
}
