//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// rlimitLocks is a limit that Linux has long ignored. Each child gets its own value as a mark, which its descendants
// keep through setsid, a double fork and a cleared environment.
const rlimitLocks = 10

// processes starts children, and reaps them along with every orphan in the container.
type processes struct {
	// null is held open because the agent can delete /dev/null.
	null int

	mu       sync.Mutex
	running  map[int]*child
	lastMark uint64
	// ceiling is the hard limit that goes with each mark.
	ceiling uint64
	// setup is nil until the baseline, and stays so if the task's setup left nothing running.
	setup *setupProcesses
}

type child struct {
	pid  int
	mark uint64
	done chan struct{}
	exit int // valid once done is closed
}

func newProcesses() (*processes, error) {
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", os.DevNull, err)
	}
	p := &processes{null: null, running: map[int]*child{}, lastMark: 1 << 30, ceiling: ^uint64(0)}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			p.reap()
		}
	}()
	return p, nil
}

// reap collects every child that has ended, and reports whether any is left.
func (p *processes) reap() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		c := p.running[pid]
		if c != nil {
			delete(p.running, pid)
			c.exit = status.ExitStatus()
			if status.Signaled() {
				c.exit = 128 + int(status.Signal())
			}
			close(c.done)
		}
	}
}

func (p *processes) start(path string, argv []string, attr *syscall.ProcAttr) (*child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastMark++
	_ = syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: p.lastMark, Max: p.ceiling}) // Ancestry is the fallback.
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return nil, err
	}
	// Children are the first to be killed for memory and the last to get CPU, so that the guest keeps answering.
	// Both calls fail if the child has ended already.
	_ = os.WriteFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", []byte("1000"), 0)
	_ = syscall.Setpriority(syscall.PRIO_PGRP, pid, 10)
	c := &child{pid: pid, mark: p.lastMark, done: make(chan struct{})}
	p.running[pid] = c
	return c, nil
}

func (c *child) ended() bool { return isClosed(c.done) }

func (c *child) signal(sig syscall.Signal) {
	if !c.ended() {
		_ = syscall.Kill(c.pid, sig) // It fails only if the child has just ended.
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

// launch starts a command in a session of its own, with the given descriptors.
func (g *guest) launch(c protocol.Command, sys syscall.SysProcAttr, fds ...int) (*child, error) {
	if len(c.Argv) == 0 {
		return nil, errors.New("the command is empty")
	}
	u, err := findUser(c.User)
	if err != nil {
		return nil, err
	}
	env := g.environment(u, c.Env)
	attr := &syscall.ProcAttr{Dir: g.resolve(c.Dir), Sys: &sys}
	if info, err := os.Stat(attr.Dir); attr.Dir == g.workdir && (err != nil || !info.IsDir()) {
		// The agent has deleted its workspace. Checks must still run, and find it gone.
		attr.Dir = protocol.EmptyDir
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		attr.Env = append(attr.Env, name+"="+env[name])
	}
	sys.Setsid = true
	for _, fd := range fds {
		attr.Files = append(attr.Files, uintptr(fd))
		if u != nil && fd != g.procs.null {
			_ = syscall.Fchown(fd, int(u.Uid), int(u.Gid)) // Only so that the user can open /dev/stdout.
		}
	}
	if u != nil {
		sys.Credential = &u.Credential
	}
	path := c.Argv[0]
	if !strings.Contains(path, "/") {
		path = lookPath(path, env["PATH"])
		if path == "" {
			return nil, fmt.Errorf("%s: %w", c.Argv[0], syscall.ENOENT)
		}
	}
	started, err := g.procs.start(path, c.Argv, attr)
	if err != nil {
		return nil, fmt.Errorf("start %s in %s: %w", c.Argv[0], attr.Dir, err)
	}
	return started, nil
}

func (g *guest) environment(u *user, extra map[string]string) map[string]string {
	env := maps.Clone(g.env)
	if u != nil {
		env["USER"] = u.name
		if !g.homeIsFixed {
			env["HOME"] = u.home
		}
	}
	maps.Copy(env, extra)
	return env
}

// resolve makes a path absolute, from the working directory.
func (g *guest) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(g.workdir, path)
}

// find returns the path of a program, or "".
func (g *guest) find(name string) string { return lookPath(name, g.env["PATH"]) }

func lookPath(name, dirs string) string {
	for _, dir := range filepath.SplitList(dirs) {
		path := filepath.Join(dir, name)
		if filepath.IsAbs(path) && isProgram(path) {
			return path
		}
	}
	return ""
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
