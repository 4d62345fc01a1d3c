package sandbox

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// A Process is a running program. Read gives its output, and Write feeds its input.
type Process struct {
	sandbox *Sandbox
	stream  *protocol.Stream
	pid     int
}

// Spawn starts a command without waiting for it. The command's Stdin, Timeout and MaxOutput are not used.
// ctx bounds only the start.
func (s *Sandbox) Spawn(ctx context.Context, command Command) (*Process, error) {
	return s.spawn(ctx, protocol.Spawn{Command: command})
}

// Terminal is like Spawn, but runs the command on a pseudo-terminal. An empty Argv means an interactive shell.
func (s *Sandbox) Terminal(ctx context.Context, command Command, rows, columns int) (*Process, error) {
	size := protocol.Size{Rows: uint16(rows), Columns: uint16(columns)}
	return s.spawn(ctx, protocol.Spawn{Command: command, Terminal: &size})
}

func (s *Sandbox) spawn(ctx context.Context, spawn protocol.Spawn) (*Process, error) {
	pid, stream, err := openCall[int](ctx, s, call{request: protocol.Request{Spawn: &spawn}})
	if err != nil {
		return nil, err
	}
	return &Process{sandbox: s, stream: stream, pid: pid}, nil
}

func (p *Process) Read(b []byte) (int, error)  { return p.stream.Read(b) }
func (p *Process) Write(b []byte) (int, error) { return p.stream.Write(b) }

// Close kills the process and everything that it started, unless the process has already ended.
func (p *Process) Close() error { return p.stream.Close() }

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait(ctx context.Context) (int, error) {
	return callFor[int](ctx, p.sandbox, call{request: protocol.Request{Wait: &p.pid}, timeout: noTimeout})
}

// Resize sets the size of the process's terminal.
func (p *Process) Resize(ctx context.Context, rows, columns int) error {
	size := protocol.Size{Rows: uint16(rows), Columns: uint16(columns)}
	resize := &protocol.Resize{Process: p.pid, Size: size}
	return p.sandbox.call(ctx, call{request: protocol.Request{Resize: resize}})
}
