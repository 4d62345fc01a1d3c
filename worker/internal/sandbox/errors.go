package sandbox

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

var (
	// ErrClosed is the error of a sandbox or engine after Close.
	ErrClosed = errors.New("the sandbox is closed")
	// ErrDiskFull is a fault of the engine's host, not of an agent.
	ErrDiskFull = errors.New("the Docker engine's disk is nearly full")
	// ErrPaused means that someone froze the container while its timers ran on.
	ErrPaused = errors.New("the container was paused from outside")
	// ErrBuildNotAllowed is the cause of an ImageError when Options.AllowBuild is not set.
	ErrBuildNotAllowed = errors.New("this worker may not build task images (start it with --allow-build)")
	// ErrPortInUse means that something in the sandbox listens on the port already.
	ErrPortInUse = errors.New("the port is in use")
	// ErrTooLarge means that a file or command is above its limit.
	ErrTooLarge = errors.New("too large")
)

// KilledError ends a sandbox that was seen to go over its own limits. Its attempt is valid.
type KilledError struct{ Reason string }

func (e *KilledError) Error() string { return "the sandbox was killed: " + e.Reason }

// ImageError is an image that cannot be found, pulled or built, on an engine that works.
type ImageError struct {
	Name string
	Err  error
}

func (e *ImageError) Error() string { return fmt.Sprintf("image %s: %v", e.Name, e.Err) }
func (e *ImageError) Unwrap() error { return e.Err }

// refusal is a call that failed in a guest that still works.
type refusal protocol.Failure

func (r *refusal) Error() string {
	if r.Path != "" {
		return r.Path + ": " + r.Message
	}
	return r.Message
}

func (r *refusal) Unwrap() error {
	return map[protocol.Code]error{
		protocol.NotExist:   fs.ErrNotExist,
		protocol.Permission: fs.ErrPermission,
		protocol.TooLarge:   ErrTooLarge,
		protocol.InUse:      ErrPortInUse,
	}[r.Code]
}
