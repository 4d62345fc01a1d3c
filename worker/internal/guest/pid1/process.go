//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	// rlimitLocks is RLIMIT_LOCKS, which Linux has long ignored. The guest gives each child its own soft value as a mark.
	// The child's descendants keep that mark through setsid, a double fork and a cleared environment.
	rlimitLocks = 10
	firstMark   = 1 << 30
	unlimited   = math.MaxUint64

	// Children are the first to be killed for memory and the last to get CPU, so that the guest keeps answering.
	childOOMScore = "1000"
	childNiceness = 10
)

// processTable starts children, and reaps them along with every orphan in the container.
type processTable struct {
	// nullFD is kept open because the agent can delete /dev/null.
	nullFD int
	// setup is nil until the baseline, and stays nil if the task's setup left nothing running.
	setup atomic.Pointer[setupProcesses]

	mu       sync.Mutex
	running  map[int]*child // by process id
	lastMark uint64
	// hardLimit is the hard value of rlimitLocks that goes with each mark.
	hardLimit uint64
}

type child struct {
	pid  int
	mark uint64
	done chan struct{}
	exit int // valid once done is closed
}

func newProcessTable() (*processTable, error) {
	nullFD, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", os.DevNull, err)
	}
	p := &processTable{nullFD: nullFD, running: map[int]*child{}, lastMark: firstMark, hardLimit: unlimited}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			p.reap()
		}
	}()
	return p, nil
}

// reap collects every child that has ended, and reports whether any child is left.
func (p *processTable) reap() (anyLeft bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		c := p.running[pid]
		if c == nil {
			continue // The process was an orphan.
		}
		delete(p.running, pid)
		c.exit = status.ExitStatus()
		if status.Signaled() {
			c.exit = protocol.ExitSignal + int(status.Signal())
		}
		close(c.done)
	}
}

func (p *processTable) start(path string, argv []string, attr *syscall.ProcAttr) (*child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The child inherits its mark from the guest. If the mark cannot be set, descendants are found by ancestry alone.
	p.lastMark++
	_ = syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: p.lastMark, Max: p.hardLimit})
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return nil, err
	}
	lowerPriority(pid)
	c := &child{pid: pid, mark: p.lastMark, done: make(chan struct{})}
	p.running[pid] = c
	return c, nil
}

// lowerPriority puts a new child behind the guest for memory and CPU. Its calls fail for a process that has ended already.
func lowerPriority(pid int) {
	raiseOOMScore := func(id int) { _ = os.WriteFile(procPath(id, "oom_score_adj"), []byte(childOOMScore), 0) }
	raiseOOMScore(pid)
	// What the child has started by now has inherited the guest's score. If that filled the memory, the kernel would kill the
	// child in its place.
	for later := range listPIDs() {
		if later > pid {
			raiseOOMScore(later)
		}
	}
	_ = syscall.Setpriority(syscall.PRIO_PGRP, pid, childNiceness)
}

func (c *child) ended() bool { return isClosed(c.done) }

func (c *child) signal(sig syscall.Signal) {
	if !c.ended() {
		_ = syscall.Kill(c.pid, sig) // This fails only if the child has just ended.
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
