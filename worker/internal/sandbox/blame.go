package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// This file decides whose doing it was that a sandbox ended. A KilledError counts against the agent and is never run
// again, so it takes evidence that the sandbox reached one of its own limits. Anything else is a fault.

const (
	blameTime = 20 * time.Second
	// lateOOM is how long after a container's death the engine may still report that it ran out of memory.
	lateOOM = 3 * time.Second
)

// explain says why the guest's stream ended. The container is gone by now, but the engine remembers its recent events.
func (s *Sandbox) explain(streamErr error, complaint string) error {
	if errors.Is(streamErr, protocol.ErrProtocol) {
		return fmt.Errorf("the sandbox's first process sent what it should not: %w", streamErr)
	}
	ctx, cancel := context.WithTimeout(s.ctx, blameTime)
	defer cancel()
	messages, failed := s.engine.docker.Events(ctx, events.ListOptions{
		Since:   "1", // From the beginning, since the engine's clock may differ from ours.
		Filters: filters.NewArgs(filters.Arg("type", "container"), filters.Arg("container", s.id)),
	})
	var status string
	var outOfMemory bool
	var giveUp <-chan time.Time
	for {
		select {
		case m := <-messages:
			switch m.Action {
			case events.ActionKill:
				if status == "" {
					return errors.New("the container was stopped from outside")
				}
			case events.ActionOOM:
				outOfMemory = true
			case events.ActionDie:
				status = m.Actor.Attributes["exitCode"]
				giveUp = time.After(lateOOM)
			}
		case <-giveUp:
			return unexplainedExit(status, complaint)
		case err := <-failed:
			return fmt.Errorf("lost the connection to the container: %w", errors.Join(streamErr, err))
		}
		switch {
		case status == "":
		case status == "0": // The guest saw its input end.
			return fmt.Errorf("lost the connection to the container: %w", streamErr)
		case status == strconv.Itoa(killed):
			if outOfMemory {
				return &KilledError{Reason: "it ran out of memory"}
			}
		case strings.Contains(complaint, "failed to create new OS thread"):
			return &KilledError{Reason: "it ran out of processes"}
		default:
			return unexplainedExit(status, complaint)
		}
	}
}

func unexplainedExit(status, complaint string) error {
	return errors.New(strings.TrimSuffix("the sandbox's first process ended with status "+status+": "+complaint, ": "))
}

// explainSilence says why the guest does not answer.
func (s *Sandbox) explainSilence(ctx context.Context) error {
	if err := s.engine.ping(ctx); err != nil {
		return err
	}
	if s.WasPaused() {
		return ErrPaused
	}
	ctx, cancel := context.WithTimeout(ctx, blameTime)
	defer cancel()
	response, err := s.engine.docker.ContainerStatsOneShot(ctx, s.id)
	if err != nil {
		return fmt.Errorf("the sandbox stopped answering: %w", err)
	}
	defer response.Body.Close()
	var stats container.StatsResponse
	if err := json.NewDecoder(response.Body).Decode(&stats); err != nil {
		return fmt.Errorf("the sandbox stopped answering: %w", err)
	}
	// The page cache fills the limit of any sandbox that has read enough, so only the processes' own memory counts.
	// cgroup v1 and v2 have different names for it.
	memory := stats.MemoryStats.Stats["rss"] + stats.MemoryStats.Stats["anon"] + stats.MemoryStats.Stats["shmem"]
	switch {
	case memory >= uint64(s.limits.GetMemory())/10*9:
		return &KilledError{Reason: "it stopped answering at its memory limit"}
	case stats.PidsStats.Current >= uint64(s.limits.GetProcesses())+guestThreads:
		return &KilledError{Reason: "it stopped answering at its limit of processes"}
	}
	return errors.New("the sandbox stopped answering, though it was within its limits")
}

// WasPaused reports whether the container has ever been paused from outside. Time limits go on running in a pause, in
// the worker and in the guest, so nothing that followed one can be put down to the agent.
func (s *Sandbox) WasPaused() bool { return s.paused.Load() }

// watchPauses follows the engine's events for as long as the engine is open. Asking afterwards would not do, since an
// engine remembers only its last few hundred events.
func (e *Engine) watchPauses() {
	options := events.ListOptions{
		Since:   "1", // What it remembers covers the time until the stream is open.
		Filters: filters.NewArgs(filters.Arg("type", "container"), filters.Arg("event", string(events.ActionPause))),
	}
	for {
		e.notePauses(e.docker.Events(e.ctx, options))
		select {
		case <-time.After(time.Second):
		case <-e.ctx.Done():
			return
		}
	}
}

// notePauses returns when the stream of events has ended.
func (e *Engine) notePauses(messages <-chan events.Message, ended <-chan error) {
	for {
		select {
		case m := <-messages:
			e.mu.Lock()
			s := e.live[m.Actor.Attributes["name"]]
			e.mu.Unlock()
			if s != nil {
				s.paused.Store(true)
			}
		case <-ended:
			return
		}
	}
}
