//go:build linux

package main

import "syscall"

// agentCeiling is the hard value of rlimitLocks for everything that starts after the baseline. Root in a sandbox cannot
// raise a hard limit, so a process of the agent's cannot pass itself off as one of the setup's.
const agentCeiling = 1 << 31

// setupProcesses recognises what the task's setup left running, such as a database that a check will ask.
type setupProcesses struct {
	// started holds the start time of each process that ran at the baseline, by its id.
	started map[int]string
	// byCeiling is false under a runtime that keeps no such limit. Ancestry alone then has to do.
	byCeiling bool
}

// noteSetup takes every process that is running now to be the setup's.
func (p *processes) noteSetup() {
	setup := &setupProcesses{started: map[int]string{}}
	for pid, s := range statuses() {
		if !s.zombie {
			setup.started[pid] = s.started
		}
	}
	if len(setup.started) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: p.lastMark, Max: agentCeiling}) == nil {
		p.ceiling = agentCeiling
		_, hard := lockLimits(1)
		setup.byCeiling = hard != "" && hard != "unlimited"
	}
	p.setup = setup
}

func (p *processes) ofSetup() *setupProcesses {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.setup
}

// includes reports whether a process ran at the baseline or descends from one that did. The receiver may be nil.
func (s *setupProcesses) includes(pid int, all map[int]status) bool {
	if s == nil {
		return false
	}
	// The bound matters only if a reused id makes the parents form a loop.
	for at, steps := pid, 0; at > 1 && steps <= len(all); at, steps = all[at].parent, steps+1 {
		started, known := s.started[at]
		if known && started == all[at].started {
			return true
		}
	}
	// A daemon that detached itself after the baseline has lost its ancestors.
	_, hard := lockLimits(pid)
	return s.byCeiling && hard == "unlimited"
}

// killOthers signals every process that is not the setup's, and reports whether there was any.
func (s *setupProcesses) killOthers() (found bool) {
	// Everything stands still for the search, which a process that keeps forking could otherwise outrun.
	signalAll(syscall.SIGSTOP)
	defer signalAll(syscall.SIGCONT)
	all := statuses()
	for pid, status := range all {
		if !status.zombie && !s.includes(pid, all) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It fails if the process has just ended.
			found = true
		}
	}
	return found
}
