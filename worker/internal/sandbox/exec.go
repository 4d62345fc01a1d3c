package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	// MaxTransfer bounds a command's text and input, the output kept of it, and a file for ReadFile or WriteFile.
	MaxTransfer = 32 << 20
	// maxArguments is above what Linux lets a program have, and small enough for a request however it is escaped.
	maxArguments = 2 << 20
	// killed is the exit status of a command that was stopped.
	killed = 137
)

// Command is a program to run in a sandbox.
type Command struct {
	Argv []string
	// Env is added to the sandbox's environment.
	Env map[string]string
	// Dir defaults to the sandbox's Workdir, and User to root.
	Dir, User string
	Stdin     []byte
	// Timeout of zero means none.
	Timeout time.Duration
	// Combine sends standard error to Stdout.
	Combine bool
	// MaxOutput is how many bytes to keep of each stream. Zero means the sandbox's limit.
	MaxOutput int64
}

// Result is how a command ended.
type Result struct {
	// Exit is 128 plus the number of a fatal signal, and 126 or 127 if NotStarted.
	Exit int
	// Long output keeps its head and tail, with a mark between them. Cut is how many bytes were left out.
	Stdout, Stderr []byte
	Cut            int64
	TimedOut       bool
	// OutOfMemory means that the kernel killed some process of the sandbox meanwhile.
	OutOfMemory bool
	// NotStarted means that the program could not be launched. The output says why.
	NotStarted bool
	// Restarted means that a session's interpreter ended and its variables were lost.
	Restarted bool
}

// Exec runs a command and waits for it, but not for what it leaves in the background. A time-out, or cancelling ctx,
// kills all that it started.
func (s *Sandbox) Exec(ctx context.Context, c Command) (Result, error) {
	size := len(strings.Join(c.Argv, " "))
	if size > maxArguments {
		return tooLarge("command", size, maxArguments), nil
	}
	if len(c.Stdin) > MaxTransfer {
		return tooLarge("command's input", len(c.Stdin), MaxTransfer), nil
	}
	command := s.encode(c)
	return s.execute(ctx, protocol.Request{Exec: &command}, c.Timeout, command.MaxOutput)
}

// tooLarge is a result and not an error, because the command may be an agent's.
func tooLarge(what string, size, limit int) Result {
	return Result{Exit: 126, NotStarted: true, Stdout: fmt.Appendf(nil, "the %s has %d bytes, above the limit of %d\n", what, size, limit)}
}

func (s *Sandbox) encode(c Command) protocol.Command {
	return protocol.Command{
		Argv: c.Argv, Env: c.Env, Dir: c.Dir, User: c.User, Stdin: c.Stdin, Timeout: c.Timeout, Combine: c.Combine,
		MaxOutput: min(cmp.Or(c.MaxOutput, s.limits.GetOutput()), MaxTransfer),
	}
}

func (s *Sandbox) execute(ctx context.Context, request protocol.Request, timeout time.Duration, maxOutput int64) (Result, error) {
	if timeout <= 0 {
		timeout = unbounded
	}
	r, err := ask[protocol.Result](ctx, s, call{request: request, takes: timeout, bytes: 2 * maxOutput})
	if r.TimedOut {
		r.Exit = killed
	}
	return Result(r), err
}

// A Session is a persistent interpreter, started at first use. Its output is combined in Result.Stdout.
type Session struct {
	sandbox *Sandbox
	python  bool
	turn    chan struct{}
}

// Shell is bash, or sh where the image has no bash. Its directory and variables outlast exit, errors and time-outs.
func (s *Sandbox) Shell() *Session { return &s.shell }

// Python is a Python 3 interpreter. It prints the value of a final expression.
func (s *Sandbox) Python() *Session { return &s.python }

// Run runs text, with nothing on its standard input. A time-out, or cancelling ctx, kills all that this text started
// and spares earlier background processes. A timeout of zero means none.
func (s *Session) Run(ctx context.Context, text string, timeout time.Duration) (Result, error) {
	if len(text) > MaxTransfer {
		return tooLarge("command", len(text), MaxTransfer), nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	}
	maxOutput := min(s.sandbox.limits.GetOutput(), MaxTransfer)
	run := &protocol.Run{Python: s.python, Text: []byte(text), Timeout: timeout, MaxOutput: maxOutput}
	return s.sandbox.execute(ctx, protocol.Request{Run: run}, timeout, maxOutput)
}

// KillAll ends the agent's processes, and returns once they are gone. Listeners stay, and so do the processes that were
// running at the baseline, with their descendants.
func (s *Sandbox) KillAll(ctx context.Context) error {
	return tell(ctx, s, call{request: protocol.Request{KillAll: true}})
}

// A Process is a running program. Reading gives its output, and writing its input.
type Process struct {
	sandbox *Sandbox
	stream  *protocol.Stream
	pid     int
}

// Spawn starts a command, whose Stdin, Timeout and MaxOutput are not used. ctx bounds only the start.
func (s *Sandbox) Spawn(ctx context.Context, c Command) (*Process, error) {
	return s.spawn(ctx, protocol.Spawn{Command: s.encode(c)})
}

// Terminal is Spawn on a pseudo-terminal. An empty Argv means an interactive shell.
func (s *Sandbox) Terminal(ctx context.Context, c Command, rows, columns int) (*Process, error) {
	return s.spawn(ctx, protocol.Spawn{Command: s.encode(c), Terminal: &protocol.Size{Rows: uint16(rows), Columns: uint16(columns)}})
}

func (s *Sandbox) spawn(ctx context.Context, spawn protocol.Spawn) (*Process, error) {
	pid, stream, err := open[int](ctx, s, call{request: protocol.Request{Spawn: &spawn}})
	if err != nil {
		return nil, err
	}
	return &Process{sandbox: s, stream: stream, pid: pid}, nil
}

func (p *Process) Read(b []byte) (int, error)  { return p.stream.Read(b) }
func (p *Process) Write(b []byte) (int, error) { return p.stream.Write(b) }

// Close kills the process and all that it started, unless it has ended.
func (p *Process) Close() error { return p.stream.Close() }

// Wait returns the exit status.
func (p *Process) Wait(ctx context.Context) (int, error) {
	return ask[int](ctx, p.sandbox, call{request: protocol.Request{Wait: &p.pid}, takes: unbounded})
}

// Resize sets the size of a terminal.
func (p *Process) Resize(ctx context.Context, rows, columns int) error {
	resize := &protocol.Resize{Process: p.pid, Size: protocol.Size{Rows: uint16(rows), Columns: uint16(columns)}}
	return tell(ctx, p.sandbox, call{request: protocol.Request{Resize: resize}})
}
