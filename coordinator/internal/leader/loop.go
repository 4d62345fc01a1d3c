// Package leader does what only the leader does: it hands out work, watches leases and workers, and shares out quotas.
//
// All that it keeps is in memory and lasts one term. An election rebuilds it from the state machine and from the next
// heartbeats; whatever must outlast a term goes through the log.
package leader

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/quota"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// retryPause spaces out tries while Raft refuses commands without giving up the lead, as in a hand-over that fails.
	retryPause = 50 * time.Millisecond
	// settleTime is how long a worker that is alive takes to call a new leader, or to mention a new lease.
	settleTime = 3 * time.Second
)

// Loop starts a Term for each election that the member wins.
type Loop struct {
	node     *replica.Node
	leaseTTL time.Duration
	log      zerolog.Logger
	current  atomic.Pointer[Term]
}

// New makes a loop that expires a lease when it has not been heard of for leaseTTL.
func New(node *replica.Node, leaseTTL time.Duration, log zerolog.Logger) *Loop {
	return &Loop{node: node, leaseTTL: leaseTTL, log: log}
}

// Current is nil unless the member leads and has caught up with the log.
func (l *Loop) Current() *Term { return l.current.Load() }

// Run returns when ctx ends. One term is fully over before the next begins.
func (l *Loop) Run(ctx context.Context) {
	endTerm := func() {}
	defer func() { endTerm() }()
	for {
		select {
		case <-ctx.Done():
			return
		case leading := <-l.node.Leadership():
			endTerm()
			endTerm = func() {}
			if leading {
				endTerm = l.begin(ctx)
			}
		}
	}
}

func (l *Loop) begin(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		t := l.establish(ctx)
		if t == nil {
			return
		}
		l.log.Info().Uint64("term", l.node.Term()).Msg("this member is the leader")
		l.current.Store(t)
		running.Go(t.watch)
		running.Go(t.keepTidy)
		t.dispatch()
		l.current.Store(nil)
		l.log.Info().Msg("this member is no longer the leader")
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// establish waits until the state holds all that earlier leaders committed. It gives nil if the term ends first.
func (l *Loop) establish(ctx context.Context) *Term {
	for ctx.Err() == nil {
		var leases []state.Lease
		err := l.node.Barrier(ctx)
		if err == nil {
			err = l.node.Machine().View(func(tx *state.Tx) error { leases = tx.LiveLeases(); return nil })
		}
		if err == nil {
			return l.newTerm(ctx, leases)
		}
		pause(ctx, retryPause)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Term is one spell as the leader.
type Term struct {
	ctx      context.Context
	node     *replica.Node
	machine  *state.Machine
	ledger   *quota.Ledger
	leaseTTL time.Duration
	log      zerolog.Logger
	// wake tells the dispatcher that workers have changed.
	wake chan struct{}

	mu sync.Mutex
	// now is the time that this term has been awake for. See watch.
	now      time.Duration
	workers  map[string]*worker
	requests []*request // those that wait for work, oldest first
	failures map[taskID]*taskFailures
	paces    map[uint64]*pace
	// inquiries are kept by run number, for runs that have met an outage.
	inquiries map[uint64]*inquiry
	// unused are the blobs that no run used at the last look, and that no client has asked about since.
	unused map[string]bool
}

func (l *Loop) newTerm(ctx context.Context, leases []state.Lease) *Term {
	t := &Term{
		ctx: ctx, node: l.node, machine: l.node.Machine(), leaseTTL: l.leaseTTL, log: l.log, wake: make(chan struct{}, 1),
		workers: map[string]*worker{}, failures: map[taskID]*taskFailures{}, paces: map[uint64]*pace{},
		inquiries: map[uint64]*inquiry{},
	}
	var holders []string
	for _, lease := range leases {
		if t.workers[lease.Worker] == nil {
			holders = append(holders, lease.Worker)
		}
		// Workers need time to find a new leader. A lease may expire late, never early.
		t.worker(lease.Worker).leases[lease.Counter] = &held{Lease: lease, inherited: true, deadline: 2 * t.leaseTTL}
	}
	t.ledger = quota.New(time.Now(), holders)
	return t
}

// Done is closed when the term is over.
func (t *Term) Done() <-chan struct{} { return t.ctx.Done() }

// wait outlasts the caller's own context, so that within a term the outcome of every command is known.
func (t *Term) wait(p *replica.Proposal) (state.Result, error) {
	result, err := p.Wait(t.ctx)
	return result, cmp.Or(t.over(), err)
}

func (t *Term) over() error {
	if t.ctx.Err() != nil {
		return replica.ErrNotLeader
	}
	return nil
}

func (t *Term) commit(command *sp.Command) error {
	_, err := t.wait(t.node.Propose(command))
	return err
}

// await waits for done on behalf of a caller.
func (t *Term) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-t.ctx.Done():
		return replica.ErrNotLeader
	}
}

func (t *Term) wakeDispatcher() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}
