//go:build linux

package main

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

type guest struct {
	conn    *protocol.Conn
	started time.Time // by the clock that stamps files
	procs   *processes
	slow    chan struct{}
	// lookups counts the DNS queries that wait for the worker.
	lookups atomic.Int32

	// Set by hello, before any other call.
	env           map[string]string
	homeIsFixed   bool
	workdir, user string

	shell, python session

	mu        sync.Mutex
	spawned   map[int]*spawned
	workspace *workspace
	watch     *watch
	network   *network
}

func newGuest(conn *protocol.Conn) (*guest, error) {
	procs, err := newProcesses()
	if err != nil {
		return nil, err
	}
	g := &guest{
		conn:    conn,
		started: fileClock(),
		procs:   procs,
		slow:    make(chan struct{}, slowCalls),
		spawned: map[int]*spawned{},
	}
	g.shell.guest = g
	g.shell.language = &shell{}
	g.python.guest = g
	g.python.language = python{}
	return g, nil
}

func (g *guest) serve(s *protocol.Stream) {
	defer s.Close()
	var r protocol.Request
	if err := protocol.Receive(s, &r, protocol.MaxRequest); err != nil {
		reply(s, nil, err)
		return
	}
	switch {
	case r.Spawn != nil:
		g.spawn(s, *r.Spawn)
	case r.Listen != nil:
		g.listen(s, *r.Listen)
	case r.Changes != nil:
		g.slow <- struct{}{}
		defer func() { <-g.slow }()
		g.sendChanges(s, *r.Changes)
	default:
		_ = s.Finish(protocol.NewReply(g.call(s, r))) // It fails only when the worker no longer waits.
	}
}

func (g *guest) call(s *protocol.Stream, r protocol.Request) (any, error) {
	switch {
	case r.Hello != nil:
		return g.hello(*r.Hello)
	case r.Exec != nil:
		return g.exec(s.Gone(), *r.Exec), nil
	case r.Run != nil && r.Run.Python:
		return g.python.run(s.Gone(), *r.Run), nil
	case r.Run != nil:
		return g.shell.run(s.Gone(), *r.Run), nil
	case r.Wait != nil:
		return g.wait(s.Gone(), *r.Wait)
	case r.Resize != nil:
		return nil, g.resize(*r.Resize)
	case r.Settle:
		return g.settle(s.Gone()), nil
	case r.Status:
		return g.status()
	case r.KillAll:
		return nil, g.procs.killAll(s.Gone())
	case r.DNS:
		return nil, g.captureDNS()
	case r.Free:
		return free()
	}
	g.slow <- struct{}{}
	defer func() { <-g.slow }()
	return g.callOnFiles(s, r)
}

func (g *guest) callOnFiles(s *protocol.Stream, r protocol.Request) (any, error) {
	switch {
	case r.Place != nil:
		return nil, g.place(s, *r.Place)
	case r.WriteFile != nil:
		return nil, g.writeFile(*r.WriteFile)
	case r.ReadFile != nil:
		return g.readFile(*r.ReadFile)
	case r.Remove != nil:
		return nil, g.remove(*r.Remove)
	case r.Baseline != nil:
		g.baseline(*r.Baseline)
		return nil, nil
	case r.Tampered:
		return g.tampered()
	case r.Usage != nil:
		return g.usage(*r.Usage), nil
	default:
		return nil, errors.New("unknown call")
	}
}

// reply answers a call whose stream may go on.
func reply(s *protocol.Stream, value any, err error) {
	_ = protocol.Send(s, protocol.NewReply(value, err)) // It fails only when the worker no longer waits.
}
