// Package throttle decides when a model call may start. It keeps a worker inside its share of the fleet's concurrency,
// rate and budget, which the leader grants on each heartbeat. Without a leader the last share stays in force.
package throttle

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// maxPause bounds a provider's Retry-After.
	maxPause = time.Hour
	// budgetPatience is how long a call waits for a spent budget to be raised. Its attempt then gives its slot back.
	budgetPatience = 10 * time.Minute
	// holdPatience is how long Hold waits for the leader.
	holdPatience = 5 * time.Second
)

// Result is how one try of a call ended.
type Result struct {
	OK  bool
	USD float64
	// Throttled means that the provider turned the call away for coming too fast.
	Throttled  bool
	RetryAfter time.Duration
}

var errBudgetSpent = errors.New("the run's budget is spent")

// Throttle is safe for concurrent use.
type Throttle struct {
	// meter is empty when there is no leader to report to.
	meter  string
	urgent chan struct{}

	mu       sync.Mutex
	pools    map[string]*pool
	accounts map[string]*account
	// round counts the reports made, so that a waiting call can tell a grant that is newer than itself.
	round      uint64
	faults     []fault
	recoveries []*pb.RunHold
}

type fault struct {
	hold  *pb.RunHold
	heard chan struct{}
}

// call is one call that waits for its turn.
type call struct {
	account *account
	model   *pb.Model
	round   uint64
	// answer gets nil once the call counts as in flight.
	answer chan error
}

// Local returns a throttle that keeps each model's own limits within this process, with no budget.
func Local() *Throttle {
	return &Throttle{urgent: make(chan struct{}, 1), pools: map[string]*pool{}, accounts: map[string]*account{}}
}

// Shared returns a throttle whose limits are granted through Exchange. Calls to a limited or priced model wait for the
// first grant.
func Shared() *Throttle {
	t := Local()
	t.meter = rand.Text()
	return t
}

// Join claims a share for a lease's models until leave is called, so that it is there before the first call and is
// kept between calls.
func (t *Throttle) Join(run string, models []*pb.Model) (leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(models) == 0 {
		return func() {}
	}
	acct := t.account(run)
	acct.users++
	pools := make([]*pool, len(models))
	for i, m := range models {
		pools[i] = t.pool(m)
		pools[i].join(m)
		if pools[i].ungranted() || m.GetPrice() != nil && acct.share == nil {
			t.hurry()
		}
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		acct.users--
		for i, m := range models {
			pools[i].leave(m)
		}
	}
}

// Acquire waits until one try of a call may start. The caller releases it once, as the try ends. It fails if
// ctx ends, or if a spent budget is not raised in time.
func (t *Throttle) Acquire(ctx context.Context, run string, m *pb.Model) (release func(Result), err error) {
	t.mu.Lock()
	p := t.pool(m)
	c := &call{account: t.account(run), model: m, round: t.round, answer: make(chan error, 1)}
	c.account.users++
	p.join(m)
	p.waiting = append(p.waiting, c)
	t.admit(p)
	t.mu.Unlock()

	select {
	case err = <-c.answer:
		if err == nil {
			return func(r Result) { t.release(p, c, r) }, nil
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	t.abandon(p, c)
	return nil, err
}

func (t *Throttle) abandon(p *pool, c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.waiting = slices.DeleteFunc(p.waiting, func(other *call) bool { return other == c })
	select {
	case err := <-c.answer:
		if err == nil { // It was admitted just as its context ended.
			p.inFlight--
		}
	default:
	}
	c.account.users--
	p.leave(c.model)
	t.admit(p)
}

func (t *Throttle) release(p *pool, c *call, r Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.inFlight--
	p.leave(c.model)
	c.account.users--
	if r.USD > 0 {
		c.account.spent += r.USD
	}
	if r.OK {
		p.succeeded++
	}
	if r.Throttled {
		p.throttled++
	}
	if r.RetryAfter > 0 {
		p.retryAt = later(p.retryAt, time.Now().Add(min(r.RetryAfter, maxPause)))
	}
	if r.Throttled && p.throttled == 1 || r.RetryAfter > 0 {
		t.hurry()
	}
	t.admit(p)
}

// admit starts the calls that may start, oldest first. Calls that wait for budget do not stand in others' way.
func (t *Throttle) admit(p *pool) {
	now := time.Now()
	p.refill(now)
	queued := 0
	p.waiting = slices.DeleteFunc(p.waiting, func(c *call) bool {
		open, err := t.budgetAllows(c, now)
		switch {
		case err != nil:
			c.answer <- err
			return true
		case !open:
			return false
		case queued > 0 || !p.take(now):
			queued++
			return false
		}
		c.answer <- nil
		return true
	})
	p.observe(queued)
	if queued == 0 {
		return
	}
	if p.outgrown() {
		t.hurry()
	}
	wait := p.nextChance(now)
	if wait > 0 {
		p.timer.Reset(wait)
	}
}

// budgetAllows refuses a call only on a grant that is newer than the call, since the budget may have been raised since
// the last one.
func (t *Throttle) budgetAllows(c *call, now time.Time) (open bool, err error) {
	acct := c.account
	if t.meter == "" || c.model.GetPrice() == nil || acct.canSpend() {
		return true, nil
	}
	if !acct.share.GetExhausted() {
		if acct.share == nil || acct.spent > acct.reported {
			t.hurry()
		}
		return false, nil
	}
	if acct.round > c.round && now.Sub(acct.exhaustedAt) > budgetPatience {
		return false, errBudgetSpent
	}
	return false, nil
}

// Hold asks the leader to lease no more of the run's work on a model. It waits briefly for the answer, so that the
// attempt that met the fault is not leased again at once. Other attempts carry on until they meet the fault themselves,
// since it may be this worker's alone.
func (t *Throttle) Hold(ctx context.Context, run string, hold *pb.ModelHold) {
	if t.meter == "" {
		return
	}
	f := fault{hold: &pb.RunHold{Run: run, Hold: hold}, heard: make(chan struct{})}
	t.mu.Lock()
	t.faults = append(t.faults, f)
	t.mu.Unlock()
	t.hurry()

	ctx, cancel := context.WithTimeout(ctx, holdPatience)
	defer cancel()
	select {
	case <-f.heard:
	case <-ctx.Done():
	}
}

// Recovered tells the leader that a model that was down has answered a probe.
func (t *Throttle) Recovered(run, model string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recoveries = append(t.recoveries, &pb.RunHold{Run: run, Hold: &pb.ModelHold{Model: model, Kind: pb.HoldKind_HOLD_KIND_DOWN}})
	t.hurry()
}

// Urgent signals that the next Exchange should not wait for its usual time.
func (t *Throttle) Urgent() <-chan struct{} { return t.urgent }

func (t *Throttle) hurry() {
	select {
	case t.urgent <- struct{}{}:
	default:
	}
}

// Calls counts the calls in flight and those that wait.
func (t *Throttle) Calls() (inFlight, waiting int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.pools {
		inFlight += p.inFlight
		waiting += len(p.waiting)
	}
	return inFlight, waiting
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
