// Package leader does what only the Raft leader does: it hands out work, watches leases and workers, and shares out quotas.
//
// Everything that the package keeps is in memory, and lasts for one term of leadership. After an election it is rebuilt from
// the state machine and from the workers' next heartbeats. Whatever must outlast a term goes through the Raft log.
//
// Start reading at Term, which lists the components and states the locking rule. Then follow a worker's three calls: Acquire,
// Heartbeat and Deliver.
package leader

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/quota"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
)

// Loop starts a Term for each election that the member wins.
type Loop struct {
	node     *replica.Node
	leaseTTL time.Duration
	log      zerolog.Logger
	current  atomic.Pointer[Term]
}

// New returns a loop whose terms expire a lease that its worker has not reported for leaseTTL.
func New(node *replica.Node, leaseTTL time.Duration, log zerolog.Logger) *Loop {
	return &Loop{node: node, leaseTTL: leaseTTL, log: log}
}

// Current returns the running term. It returns nil unless the member leads and has caught up with the log.
func (l *Loop) Current() *Term { return l.current.Load() }

// Run follows the member's elections until ctx ends. It waits for one term to stop fully before it starts the next.
func (l *Loop) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	endTerm := func() {}
	for {
		select {
		case <-ctx.Done():
			endTerm()
			return
		case leading := <-l.node.Leadership():
			endTerm()
			running.Wait()
			if leading {
				termCtx, cancel := context.WithCancel(ctx)
				endTerm = cancel
				running.Go(func() { l.lead(termCtx) })
			}
		}
	}
}

func (l *Loop) lead(ctx context.Context) {
	for ctx.Err() == nil {
		term, err := l.newTerm(ctx)
		if err != nil {
			wait.Sleep(ctx, retryDelay)
			continue
		}
		l.log.Info().Uint64("term", l.node.Term()).Msg("this member is the leader")
		l.current.Store(term)
		var running sync.WaitGroup
		running.Go(term.tickLoop)
		running.Go(term.blobs.run)
		term.dispatcher.run()
		l.current.Store(nil)
		l.log.Info().Msg("this member is no longer the leader")
		running.Wait()
	}
}

// newTerm waits until the state machine has everything that earlier leaders committed, and builds a term from it.
func (l *Loop) newTerm(ctx context.Context) (*Term, error) {
	if err := l.node.Barrier(ctx); err != nil {
		return nil, err
	}
	machine := l.node.Machine()
	fleet := &fleet{leaseTTL: l.leaseTTL, log: l.log, workers: map[string]*worker{}}
	err := machine.View(func(tx *state.Tx) error {
		fleet.inherit(tx.LiveLeases())
		return nil
	})
	if err != nil {
		return nil, err
	}

	raft := committer{ctx: ctx, node: l.node}
	outages := &outages{machine: machine, investigations: map[uint64]*investigation{}}
	holders := slices.Collect(maps.Keys(fleet.workers))
	return &Term{
		raft:       raft,
		machine:    machine,
		log:        l.log,
		fleet:      fleet,
		dispatcher: &dispatcher{raft: raft, machine: machine, fleet: fleet, outages: outages, wakeup: wait.NewSignal()},
		blame:      &blame{node: l.node, fleet: fleet, tasks: map[taskID]*taskFailures{}},
		outages:    outages,
		approvals:  approvals{},
		estimator:  estimator{},
		quotas:     quotas{machine: machine, ledger: quota.New(time.Now(), holders)},
		blobs:      &blobCollector{raft: raft, log: l.log},
	}, nil
}
