package sandbox

import (
	"context"
	"io"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// A Process is a running program. Read gives its output, and Write feeds its input.
// Close kills the program and everything that it started, unless it has already ended.
type Process struct {
	io.ReadWriteCloser
	sandbox *Sandbox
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
	return &Process{ReadWriteCloser: stream, sandbox: s, pid: pid}, nil
}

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
