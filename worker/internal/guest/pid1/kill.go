//go:build linux

package main

import (
	"errors"
	"syscall"
	"time"
)

// killAll ends every process but the guest and those of the task's setup. It also reaps them, since zombies count
// against the process limit.
func (p *processes) killAll(cancelled <-chan struct{}) error {
	setup := p.ofSetup()
	for pause := 100 * time.Microsecond; !isClosed(cancelled); pause = min(2*pause, 10*time.Millisecond) {
		var left bool
		if setup == nil {
			signalAll(syscall.SIGKILL)
			left = p.reap()
		} else {
			left = setup.killOthers()
			p.reap()
		}
		if !left {
			return nil
		}
		time.Sleep(pause)
	}
	return errors.New("some processes would not end")
}

func signalAll(sig syscall.Signal) {
	_ = syscall.Kill(-1, sig) // It fails when there is no other process.
}

// killFamily ends c and its descendants, except the spared processes and theirs. Sparing c spares only c.
func (c *child) killFamily(spared map[int]bool) {
	const patience = 5 * time.Second
	for round, began := 0, time.Now(); time.Since(began) < patience; round++ {
		// A family that still grows is outrunning the search, so everything stands still for it.
		freeze := round >= 2
		if freeze {
			signalAll(syscall.SIGSTOP)
		}
		victims := c.family(spared)
		for _, pid := range victims {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It fails if the process has just ended.
		}
		if freeze {
			signalAll(syscall.SIGCONT)
		}
		if len(victims) == 0 {
			return
		}
		time.Sleep(time.Duration(round+1) * 5 * time.Millisecond)
	}
}

func (c *child) family(spared map[int]bool) (members []int) {
	all := statuses()
	for pid, s := range all {
		if !s.zombie && !spared[pid] && c.begot(pid, all, spared) {
			members = append(members, pid)
		}
	}
	return members
}

func (c *child) begot(pid int, all map[int]status, spared map[int]bool) bool {
	// The bound matters only if a reused id makes the parents form a loop.
	for at, steps := pid, 0; at > 1 && steps <= len(all); at, steps = all[at].parent, steps+1 {
		if at == c.pid {
			return true
		}
		if spared[at] {
			return false
		}
	}
	return all[pid].session == c.pid || markOf(pid) == c.mark
}
