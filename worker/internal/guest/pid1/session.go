//go:build linux

package main

import (
	"bytes"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// A language adapts an interpreter to a session. The interpreter reads scripts on its standard input, writes reports
// to descriptor 7, and finds the null device on descriptor 8.
type language interface {
	// command returns the interpreter to start, and what it reads first.
	command(g *guest, from carried) (argv []string, prologue []byte)
	// script wraps text so that the interpreter runs it and then reports a status.
	script(text []byte, lastExit int) []byte
	// interrupt is the signal on which the interpreter gives up a script, and reports a status or exits.
	interrupt() syscall.Signal
}

// carried is what passes from one interpreter to the next.
type carried struct {
	dir   string
	state []byte
}

// A session is a persistent interpreter. It is replaced when it ends, and what it saved is restored.
type session struct {
	guest    *guest
	language language

	mu       sync.Mutex
	current  *interpreter
	carried  carried
	lastExit int
}

type interpreter struct {
	*child
	input   *os.File
	output  *capture
	drain   *drain // of reports
	reports reports
}

func (s *session) run(cancelled <-chan struct{}, call protocol.Run) (r protocol.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(cancelled) {
		return r
	}
	var input []byte
	if s.current != nil && s.current.ended() {
		r.Restarted = !s.retire()
	}
	if s.current == nil {
		var err error
		input, err = s.start(call.MaxOutput)
		if err != nil {
			return notStarted(err, true)
		}
	}
	in := s.current
	earlier := pids()
	kills := memoryKills()
	in.drain.flush(in.reports.forgetStatus)
	input = append(input, s.language.script(call.Text, s.lastExit)...)
	go func() { _, _ = in.input.Write(input) }() // A failure shows as the interpreter's exit.

	select {
	case r.Exit = <-in.reports.status:
	case <-in.done:
		r.Exit = in.exit
	case <-cancelled:
		r.Exit = s.stop(earlier)
	case <-after(call.Timeout):
		r.Exit = s.stop(earlier)
		r.TimedOut = true
	}
	r.Stdout, r.Cut = in.output.take()
	r.OutOfMemory = memoryKills() > kills
	if in.ended() && !s.retire() {
		r.Restarted = true
	}
	s.lastExit = r.Exit
	return r
}

// pid is that of the interpreter, or 0.
func (s *session) pid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return 0
	}
	return s.current.pid
}

func (s *session) start(maxOutput int64) (prologue []byte, err error) {
	in := &interpreter{reports: reports{status: make(chan int, 1), carried: carried{dir: s.carried.dir}}}
	var outFD, reportFD int
	in.output, outFD, err = newCapture(maxOutput)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(outFD)
	in.drain, reportFD, err = newDrain(&in.reports)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(reportFD)
	inFD, ours, err := pipe()
	if err != nil {
		return nil, err
	}
	defer syscall.Close(inFD)
	in.input = pollable(ours)

	const closed = -1
	g := s.guest
	argv, prologue := s.language.command(g, s.carried)
	in.child, err = g.launch(protocol.Command{Argv: argv, User: g.user}, syscall.SysProcAttr{},
		inFD, outFD, outFD, closed, closed, closed, closed, reportFD, g.procs.null)
	if err != nil {
		in.input.Close()
		return nil, err
	}
	s.current = in
	return prologue, nil
}

// stop ends the running script and all that it started. Processes from earlier scripts live on.
func (s *session) stop(earlier map[int]bool) (exit int) {
	const grace = 3 * time.Second
	in := s.current
	// The signal goes first, so that the interpreter does not go on to the script's next command.
	in.signal(s.language.interrupt())
	for giveUp, stopped := time.Now().Add(grace), false; !stopped; {
		in.killFamily(earlier)
		select {
		case <-in.reports.status:
			stopped = true
		case <-in.done:
			stopped = true
		case <-time.After(100 * time.Millisecond):
			if time.Now().After(giveUp) {
				in.signal(syscall.SIGKILL)
			}
		}
	}
	in.killFamily(earlier)
	return 128 + int(syscall.SIGKILL)
}

// retire lets go of an interpreter that has ended, and reports whether it saved its state.
func (s *session) retire() (saved bool) {
	in := s.current
	s.current = nil
	in.input.Close()
	in.output.finish()
	in.drain.flush(func() { s.carried = in.reports.carried })
	return s.carried.state != nil
}

// reports parses what an interpreter says of itself. Each report ends with a NUL: "S", an exit status, a space and the
// working directory after every script, and "D" and a dump of its state when it exits.
type reports struct {
	status  chan int
	carried carried
	partial []byte
}

const maxReport = 4 << 20

func (r *reports) Write(p []byte) (int, error) {
	for rest, complete := p, true; complete; {
		var piece []byte
		piece, rest, complete = bytes.Cut(rest, []byte{0})
		if len(r.partial) <= maxReport {
			r.partial = append(r.partial, piece...)
		}
		if complete {
			r.accept(r.partial)
			r.partial = nil
		}
	}
	return len(p), nil
}

func (r *reports) accept(report []byte) {
	if len(report) > maxReport {
		return
	}
	if state, ok := bytes.CutPrefix(report, []byte("D")); ok {
		r.carried.state = state
	}
	if status, ok := bytes.CutPrefix(report, []byte("S")); ok {
		number, dir, _ := bytes.Cut(status, []byte(" "))
		exit, _ := strconv.Atoi(string(number))
		r.carried.dir = string(dir)
		r.forgetStatus()
		r.status <- exit
	}
}

func (r *reports) forgetStatus() {
	select {
	case <-r.status:
	default:
	}
}
