//go:build linux

package main

import (
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	settleSample = 20 * time.Millisecond
	// Processes that are idle in this many samples are waiting for something that may never come, as a server does.
	// Samples are counted instead of time, so that a busy host does not shorten the wait.
	settleIdleSamples = 50
	settleTime        = 10 * time.Second
)

// settle waits until the agent's background processes have ended or are idle. Without it, a command that the agent put
// in the background with its last call would be killed before it did anything.
func (g *guest) settle(cancelled <-chan struct{}) protocol.Background {
	sessions := map[int]bool{g.shell.pid(): true, g.python.pid(): true}
	began := time.Now()
	for idle := 0; idle < settleIdleSamples; {
		running, working := g.sampleBackground(sessions)
		if !running {
			return protocol.Background{}
		}
		if time.Since(began) > settleTime || isClosed(cancelled) {
			return protocol.Background{Running: true, Busy: true}
		}
		if !working && g.lookups.Load() == 0 {
			idle++
		}
		time.Sleep(settleSample)
	}
	return protocol.Background{Running: true}
}

// sampleBackground looks at every process but the sessions' interpreters, the setup's and the browser's.
func (g *guest) sampleBackground(sessions map[int]bool) (running, working bool) {
	spawned := map[uint64]bool{}
	g.mu.Lock()
	for _, p := range g.spawned {
		spawned[p.mark] = !p.ended()
	}
	g.mu.Unlock()
	setup := g.procs.ofSetup()
	all := statuses()
	for pid, s := range all {
		if s.zombie || sessions[pid] || spawned[markOf(pid)] || setup.includes(pid, all) {
			continue
		}
		running = true
		working = working || s.working
	}
	return running, working
}
