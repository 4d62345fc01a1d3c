package state

import "fmt"

// Code is the kind of a Refusal. Package api maps each to the gRPC status code of the same name.
type Code string

const (
	InvalidArgument    Code = "InvalidArgument"
	NotFound           Code = "NotFound"
	AlreadyExists      Code = "AlreadyExists"
	PermissionDenied   Code = "PermissionDenied"
	ResourceExhausted  Code = "ResourceExhausted"
	FailedPrecondition Code = "FailedPrecondition"
	Aborted            Code = "Aborted"
	Unavailable        Code = "Unavailable"
)

// Refusal is the error of a request that was understood and not carried out. Clients are shown its message.
type Refusal struct {
	Code    Code
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func Refuse(code Code, format string, args ...any) error {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}
