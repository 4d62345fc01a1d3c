package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// GuestPath is the guest's program in every sandbox. Run as "GuestPath post URL ARG...", it posts the arguments as a
// JSON array, prints the reply, and fails unless the status is 2xx.
const GuestPath = protocol.GuestPath

// guestPatience is how long past its due time a reply may be, from a guest that shares its CPU with a fork bomb.
const guestPatience = 2 * time.Minute

// Spec describes a sandbox.
type Spec struct {
	// Attempt labels the container.
	Attempt string
	// Image is an id from Engine.Image.
	Image string
	// Limits may be nil, and zeros mean the defaults.
	Limits *pb.Limits
	Env    map[string]string
	// Workdir is created if need be. Empty means the image's.
	Workdir string
	// User runs the Shell and Python sessions, and owns an empty Workdir. Empty means root.
	User   string
	Mounts []Mount
	// Hosts are names that resolve to loopback.
	Hosts []string
}

// Mount places a volume in a sandbox, read-only unless it comes from a Filling.
type Mount struct {
	Layer, Path string
	Volume      string // MIGRATE: use Layer
	writable    bool
}

// Sandbox is one container. It is safe for concurrent use. Once it has ended, its methods return Err.
type Sandbox struct {
	engine *Engine
	name   string
	limits *pb.Limits
	ctx    context.Context
	end    context.CancelCauseFunc

	booted chan struct{} // closed once id and conn are set
	id     string
	conn   *protocol.Conn

	welcome       protocol.Welcome
	shell, python Session
	disk          diskUse
	paused        atomic.Bool

	mu        sync.Mutex
	listeners map[int]*listener
	answerDNS func([]byte) []byte
}

// Start makes a sandbox. ctx bounds only the start. The error is never a KilledError, since no agent has acted yet.
func (e *Engine) Start(ctx context.Context, spec Spec) (*Sandbox, error) {
	for retried := false; ; retried = true {
		volume, err := e.guestVolume(ctx)
		if err != nil {
			return nil, err
		}
		s, err := e.start(ctx, spec, volume)
		if killed, ok := errors.AsType[*KilledError](err); ok {
			return nil, errors.New("the sandbox did not start: " + killed.Reason)
		}
		if errdefs.IsNotFound(err) {
			e.images.forget(spec.Image)
		}
		// Pruning volumes takes the guest away from an idle worker.
		if err == nil || retried || ctx.Err() != nil || !e.forgetIfLost(ctx, volume) {
			return s, err
		}
	}
}

func (e *Engine) start(ctx context.Context, spec Spec, guestVolume string) (*Sandbox, error) {
	s := &Sandbox{
		engine:    e,
		name:      "gauntlet-" + randomName(),
		limits:    limits.Fill(spec.Limits),
		booted:    make(chan struct{}),
		listeners: map[int]*listener{},
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.shell = Session{sandbox: s, turn: make(chan struct{}, 1)}
	s.python = Session{sandbox: s, turn: make(chan struct{}, 1), python: true}
	spec.Mounts = append(slices.Clip(spec.Mounts), Mount{Volume: guestVolume, Path: protocol.GuestDir})
	if err := e.adopt(s, spec); err != nil {
		return nil, err
	}
	if err := s.greet(ctx, spec); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (e *Engine) adopt(s *Sandbox, spec Spec) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	e.live[s.name] = s
	e.busy.Go(func() { s.live(spec) })
	return nil
}

func (s *Sandbox) greet(ctx context.Context, spec Spec) (err error) {
	select {
	case <-s.booted:
	case <-s.Done():
		return s.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	// A file may grow just past the disk limit, so that its writer is seen to be over it.
	hello := &protocol.Hello{Env: spec.Env, Workdir: spec.Workdir, User: spec.User, Hosts: spec.Hosts, FileSize: s.limits.GetDisk() + 1<<20}
	s.welcome, err = ask[protocol.Welcome](ctx, s, call{request: protocol.Request{Hello: hello}})
	if err != nil {
		return fmt.Errorf("prepare the sandbox: %w", err)
	}
	return s.engine.disk.admit(s, s.welcome.Free)
}

// ID is the container's id.
func (s *Sandbox) ID() string { return s.id }

// Workdir is where commands start.
func (s *Sandbox) Workdir() string { return s.welcome.Workdir }

// HasPython reports whether the image has python3.
func (s *Sandbox) HasPython() bool { return s.welcome.Python }

// Done is closed when the sandbox has ended.
func (s *Sandbox) Done() <-chan struct{} { return s.ctx.Done() }

// Err is nil while the sandbox lives. Then it is a *KilledError, ErrClosed, or a fault of the engine.
func (s *Sandbox) Err() error { return context.Cause(s.ctx) }

// Close ends the sandbox. It returns at once, and the container is removed in the background.
func (s *Sandbox) Close() { s.end(ErrClosed) }

// A call is one request to the guest.
type call struct {
	request protocol.Request
	// body writes what follows the request.
	body func(io.Writer) error
	// takes is how long the work may take. Zero is for quick calls, and unbounded for those that only ctx ends.
	takes time.Duration
	// bytes is how much binary content the reply may carry.
	bytes int64
}

const unbounded time.Duration = -1

func ask[T any](ctx context.Context, s *Sandbox, c call) (T, error) {
	value, stream, err := open[T](ctx, s, c)
	if err == nil {
		stream.Close()
	}
	return value, err
}

// tell makes a call whose reply has no value.
func tell(ctx context.Context, s *Sandbox, c call) error {
	_, err := ask[struct{}](ctx, s, c)
	return err
}

// open makes a call and leaves its stream open.
func open[T any](ctx context.Context, s *Sandbox, c call) (value T, stream *protocol.Stream, err error) {
	if err := s.Err(); err != nil {
		return value, nil, err
	}
	if ctx.Err() != nil {
		return value, nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(s.Err()) })()
	if c.takes != unbounded {
		defer time.AfterFunc(c.takes+guestPatience, func() { s.giveUp(ctx) }).Stop()
	}
	var reply protocol.Reply[T]
	stream, err = s.conn.Open(ctx, c.request)
	if err == nil {
		err = c.finish(ctx, stream, &reply)
	}
	switch {
	case err == nil && reply.Failure == nil:
		return reply.Value, stream, nil
	case err == nil:
		stream.Close()
		return value, nil, (*refusal)(reply.Failure)
	case errors.Is(err, protocol.ErrProtocol):
		s.end(s.explain(err, ""))
	}
	// The stream broke, so the caller or the sandbox has ended or is about to. Why that is matters to the caller.
	<-ctx.Done()
	return value, nil, context.Cause(ctx)
}

func (c call) finish(ctx context.Context, stream *protocol.Stream, reply any) error {
	stop := context.AfterFunc(ctx, func() { stream.Close() })
	if c.body != nil {
		_ = c.body(stream) // The guest stops reading when it fails, and its reply says why.
	}
	err := protocol.Receive(stream, reply, 1<<20+2*c.bytes)
	if !stop() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		stream.Close()
	}
	return err
}

// giveUp ends a sandbox whose guest has not answered a call, unless the answer comes while the engine is asked.
func (s *Sandbox) giveUp(waiting context.Context) {
	err := s.explainSilence(waiting)
	if waiting.Err() == nil {
		s.end(err)
	}
}
