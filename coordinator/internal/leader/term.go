package leader

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
)

const (
	tickInterval = 250 * time.Millisecond
	// gracePeriod is how long a live worker may take to call a new leader, or to report a new lease.
	gracePeriod = 3 * time.Second
)

// Term is one period as the leader. It has no state of its own: it passes each call, and each tick of the clock, to the
// components below.
//
// The locking rule: one mutex, fleet.mu, protects the fleet, its workers and their leases, and the dispatcher, blame, outages,
// approvals and estimator. They share it because one step often has to change several of them together. Only methods of Term
// and of the dispatcher take the mutex. The methods of the others expect their caller to hold it. It is never held while
// waiting for Raft or for a worker. quotas and blobs lock for themselves, and never take fleet.mu.
type Term struct {
	raft    committer
	machine *state.Machine
	log     zerolog.Logger

	fleet      *fleet         // which workers are alive, and which leases they have
	dispatcher *dispatcher    // which worker gets which work
	blame      *blame         // whether a failure is the worker's or the task's
	outages    *outages       // whether an outage is the provider's or a cell's
	approvals  approvals      // the tool calls that await approval
	estimator  estimator      // how long each run has left
	quotas     quotas         // each worker's share of rate limits and budgets
	blobs      *blobCollector // which uploads can be discarded
}

func (t *Term) Done() <-chan struct{} { return t.raft.ctx.Done() }

func (t *Term) tickLoop() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for wait.For(t.raft.ctx, ticker.C) {
		// An expiry that cannot be committed now is found again at the next tick.
		if err := t.commitExpiries(t.tick()); err != nil {
			t.log.Debug().Err(err).Msg("cannot expire leases")
		}
		t.dispatcher.wakeup.Notify()
	}
}

// tick moves every component on by one tickInterval, and returns the leases that are due to expire.
func (t *Term) tick() []expiry {
	live := t.machine.Live()
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	t.fleet.now += tickInterval
	for id, w := range t.fleet.workers {
		if w.connected() && t.fleet.now-w.lastSeen > t.fleet.leaseTTL {
			t.log.Warn().Str("worker", w.name()).Int("leases", len(w.leases)).Msg("a worker is lost")
			w.lost = true
			t.disconnect(w)
		}
		if t.fleet.mayForget(w) {
			delete(t.fleet.workers, id)
			delete(t.approvals, id)
		}
	}
	t.blame.forgetEndedRuns(live)
	t.estimator.sample(live, t.fleet.now)
	t.outages.advance(live, t.fleet.now)
	return t.fleet.overdueLeases()
}

// disconnect releases what a worker had, apart from its leases, once it is lost or has left. The caller must hold fleet.mu.
func (t *Term) disconnect(w *worker) {
	delete(t.approvals, w.id)
	w.acknowledgeDrain()
	t.quotas.ledger.Forget(w.id)
}

// findWithGrace calls find with fleet.mu held. Early in a term some workers may not have called yet, so until the grace period
// is over it retries a find that fails with NOT_FOUND.
func (t *Term) findWithGrace(ctx context.Context, find func() error) error {
	for {
		t.fleet.mu.Lock()
		err := find()
		early := t.fleet.now < gracePeriod
		t.fleet.mu.Unlock()
		if status.Code(err) != codes.NotFound || !early {
			return err
		}
		if err := t.raft.pause(ctx); err != nil {
			return err
		}
	}
}
