//go:build linux

package main

import "syscall"

// agentHardLimit is the hard value of rlimitLocks for everything that starts after the baseline. Root in a sandbox cannot
// raise a hard limit, so one of the agent's processes cannot pass itself off as one of the setup's.
const agentHardLimit = 1 << 31

// setupProcesses recognises what the task's setup left running, such as a database that a check will query.
type setupProcesses struct {
	// startTimes holds the start time of each process that ran at the baseline, by process id.
	startTimes map[int]string
	// hardLimitWorks is false under a runtime that does not keep rlimitLocks. Only ancestry can be used there.
	hardLimitWorks bool
}

// noteSetup takes every process that is running at this moment to be the setup's.
func (p *processTable) noteSetup() {
	setup := &setupProcesses{startTimes: map[int]string{}}
	for pid, info := range listProcesses() {
		if !info.zombie {
			setup.startTimes[pid] = info.startTime
		}
	}
	if len(setup.startTimes) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: p.lastMark, Max: agentHardLimit}) == nil {
		p.hardLimit = agentHardLimit
		_, hard := lockLimits(syscall.Getpid())
		setup.hardLimitWorks = hard != "" && hard != "unlimited"
	}
	p.setup.Store(setup)
}

// excludes reports whether a process neither ran at the baseline nor descends from one that did. s may be nil.
func (s *setupProcesses) excludes(pid int, all processList) bool {
	if s == nil {
		return true
	}
	for ancestor := range all.lineage(pid) {
		startTime, known := s.startTimes[ancestor]
		if known && startTime == all[ancestor].startTime {
			return false
		}
	}
	// A daemon of the setup's that detached itself after the baseline has lost its ancestors, but not its hard limit.
	_, hard := lockLimits(pid)
	return !s.hardLimitWorks || hard != "unlimited"
}
