//go:build linux

package main

import (
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"
)

// killAll ends every process but the guest and those of the task's setup. It also reaps them, since zombies count
// against the process limit.
func (p *processTable) killAll(cancelled <-chan struct{}) error {
	const firstPause, maxPause = 100 * time.Microsecond, 10 * time.Millisecond
	setup := p.setup.Load()
	pause := firstPause
	for !isClosed(cancelled) {
		var anyLeft bool
		if setup == nil {
			signalAll(syscall.SIGSTOP) // No process may act on the end of another. See killMatching.
			signalAll(syscall.SIGKILL)
			anyLeft = p.reap()
		} else {
			anyLeft = killMatchingFrozen(setup.excludes)
			p.reap()
		}
		if !anyLeft {
			return nil
		}
		time.Sleep(pause)
		pause = min(2*pause, maxPause)
	}
	return errors.New("some processes would not end")
}

// killTree ends c and its descendants, except the spared processes and their descendants.
// If c itself is among the spared, its other descendants are still killed.
func (c *child) killTree(spared map[int]bool) {
	const timeout, pauseStep, roundsBeforeFreezing = 5 * time.Second, 5 * time.Millisecond, 2
	inTree := func(pid int, all processList) bool { return !spared[pid] && c.isAncestorOf(pid, all, spared) }
	began := time.Now()
	for round := 1; time.Since(began) < timeout; round++ {
		kill := killMatching
		if round > roundsBeforeFreezing {
			kill = killMatchingFrozen
		}
		if !kill(inTree) {
			return
		}
		time.Sleep(time.Duration(round) * pauseStep)
	}
}

// isAncestorOf reports whether a process is c, or descends from c by way of no spared process.
func (c *child) isAncestorOf(pid int, all processList, spared map[int]bool) bool {
	for ancestor := range all.lineage(pid) {
		if ancestor == c.pid {
			return true
		}
		if spared[ancestor] {
			return false
		}
	}
	// An orphan has lost its ancestors, but may still have c's session or mark.
	return all[pid].session == c.pid || markOf(pid) == c.mark
}

// killMatching kills every live process that matches, and reports whether there was any. It stops them all first. A shell
// that saw its child end, or its pipe close, would otherwise run its next statement before its own turn came.
func killMatching(matches func(pid int, all processList) bool) (found bool) {
	all := listProcesses()
	depths := map[int]int{}
	for pid, info := range all {
		if !info.zombie && matches(pid, all) {
			depths[pid] = len(slices.Collect(all.lineage(pid)))
		}
	}
	parentsFirst := slices.SortedFunc(maps.Keys(depths), func(a, b int) int { return depths[a] - depths[b] })
	// A shell with job control goes on when its child stops, so it is stopped before the child. A signal fails only if the
	// process has just ended.
	for _, pid := range parentsFirst {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
	}
	// The kernel wakes a stopped process group when its parent ends, so the parent is killed last.
	for _, pid := range slices.Backward(parentsFirst) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return len(parentsFirst) > 0
}

// killMatchingFrozen stops every process during the search, which a process that keeps forking could otherwise outrun.
func killMatchingFrozen(matches func(pid int, all processList) bool) (found bool) {
	signalAll(syscall.SIGSTOP)
	defer signalAll(syscall.SIGCONT)
	return killMatching(matches)
}

func signalAll(sig syscall.Signal) {
	_ = syscall.Kill(-1, sig) // This fails when there is no other process.
}
