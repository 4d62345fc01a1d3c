package runner

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/status"
)

// UsageError is an error that the user must mend in the options or the input files.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// AsUsage marks an error, which must not be nil, as a UsageError.
func AsUsage(err error) error { return UsageError{err} }

func Usagef(format string, args ...any) error {
	return UsageError{fmt.Errorf(format, args...)}
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// ErrorMessage returns the text of err without gRPC's "rpc error: code = ..." framing.
func ErrorMessage(err error) string {
	remote, ok := errors.AsType[statusError](err)
	if !ok {
		return err.Error()
	}
	return strings.Replace(err.Error(), remote.Error(), remote.GRPCStatus().Message(), 1)
}
