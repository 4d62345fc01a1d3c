package packages

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
)

// errNotFound is an upstream's word that it has no such thing. Get turns it into an answer.
var errNotFound = errors.New("not found")

// Refusal is the error for a request that the view's rules do not allow.
type Refusal struct {
	// Status is the HTTP status to answer with. It is below 500, so clients do not try again.
	Status int
	Reason string
	// AtLimit is true if the request was in order, but met a limit on size or number.
	AtLimit bool
	// AskedUpstream is true if the request had left the worker before its answer turned out to be too large.
	AskedUpstream bool
}

func (r *Refusal) Error() string { return r.Reason }

var (
	errBadMethod = &Refusal{Status: http.StatusMethodNotAllowed, Reason: "this registry is read-only"}
	errBadPath   = &Refusal{Status: http.StatusForbidden, Reason: "this path is not one of the registry's packages or indexes"}
	errQuery     = &Refusal{Status: http.StatusForbidden, Reason: "this registry takes no query"}
)

func atLimit(format string, args ...any) error {
	return &Refusal{Status: http.StatusForbidden, Reason: fmt.Sprintf(format, args...), AtLimit: true}
}

// UpstreamError is the error for a request that got no usable answer from the registry or its mirror.
type UpstreamError struct {
	// Registry is the registry's public name, such as PyPI.
	Registry string
	cause    fault
	probe    func(context.Context) error
}

func (e *UpstreamError) Error() string { return e.Registry + ": " + string(e.cause) }

// Probe returns an error if the upstream is down for everyone. It asks for something that no request has chosen, and does
// not use the cache. "Not found" is an answer, and shows that the upstream is up.
func (e *UpstreamError) Probe(ctx context.Context) error {
	err := e.probe(ctx)
	if err == nil || errors.Is(err, errNotFound) {
		return nil
	}
	return &UpstreamError{Registry: e.Registry, cause: faultOf(err), probe: e.probe}
}

// fault says what went wrong with an upstream, in words that hold nothing of its name, address or credentials.
type fault string

func (f fault) Error() string { return string(f) }

const (
	errSilent    = fault("the registry did not answer in time")
	errPrivate   = fault("the registry is at, or pointed to, an address that may not be reached")
	errChecksum  = fault("the file does not have the checksum that its index gives")
	errMalformed = fault("the registry's answer is not in the expected format")
)

// faultOf describes an error by its kind alone, because the text of a network error names the host.
func faultOf(err error) fault {
	if known, ok := errors.AsType[fault](err); ok {
		return known
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the registry's name could not be resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the registry's certificate is not trusted"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fault("the connection to the registry failed: " + errno.Error())
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "the registry's answer was cut short"
	default:
		return "the connection to the registry failed"
	}
}
