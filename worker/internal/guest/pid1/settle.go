//go:build linux

package main

import (
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	settleInterval = 20 * time.Millisecond
	// Processes that are idle in this many samples are waiting for something that may never come, as a server does.
	// Samples are counted instead of time, so that a busy machine does not shorten the wait.
	settleIdleSamples = 50
	settleTimeout     = 10 * time.Second
)

// settle waits until the agent's background processes have ended or are idle. Without that wait, a command that the agent
// put in the background with its last call would be killed before it did anything.
func (g *guest) settle(cancelled <-chan struct{}) protocol.Background {
	interpreters := map[int]bool{g.shell.pid(): true, g.python.pid(): true}
	began := time.Now()
	idleSamples := 0
	for idleSamples < settleIdleSamples {
		running, working := g.sampleBackground(interpreters)
		if !running {
			return protocol.Background{}
		}
		if time.Since(began) > settleTimeout || isClosed(cancelled) {
			return protocol.Background{Running: true, Busy: true}
		}
		if !working && g.pendingQueries.Load() == 0 {
			idleSamples++
		}
		time.Sleep(settleInterval)
	}
	return protocol.Background{Running: true}
}

// sampleBackground looks at the agent's background processes. Those are all but the sessions' interpreters, the setup's
// processes, and what the worker has spawned, such as the browser.
func (g *guest) sampleBackground(interpreters map[int]bool) (running, working bool) {
	spawnedMarks := map[uint64]bool{}
	g.mu.Lock()
	for _, p := range g.spawned {
		spawnedMarks[p.mark] = !p.ended()
	}
	g.mu.Unlock()
	setup := g.processes.setup.Load()
	all := listProcesses()
	for pid, info := range all {
		if !info.zombie && !interpreters[pid] && !spawnedMarks[markOf(pid)] && setup.excludes(pid, all) {
			running = true
			working = working || info.working
		}
	}
	return running, working
}
