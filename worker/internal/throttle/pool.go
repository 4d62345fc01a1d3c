package throttle

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/ratepool"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// burst is how much unused rate is kept beyond one call, so that a late timer loses nothing.
const burst = 50 * time.Millisecond

type limits struct{ concurrent, perMinute uint32 }

// pool is the calls to one model at one provider with one key. The Throttle's mutex guards it.
type pool struct {
	local bool
	// members counts the leases and calls that use the pool, by the limits that they set.
	members map[limits]int
	share   *pb.PoolShare
	waiting []*call
	timer   *time.Timer

	inFlight int
	queued   int
	credit   float64
	refilled time.Time
	// retryAt comes from the provider, pausedUntil from the leader. Only the first is reported, or a pause would echo.
	retryAt, pausedUntil time.Time

	// These cover the time since the last report.
	used                 bool
	demand, peak         int
	succeeded, throttled uint32

	reportedDemand int
}

func (t *Throttle) pool(m *pb.Model) *pool {
	name := ratepool.Name(m)
	if p := t.pools[name]; p != nil {
		return p
	}
	p := &pool{local: t.meter == "", members: map[limits]int{}, refilled: time.Now()}
	if p.local {
		p.credit = 1 // In a fleet, a free first call for each worker would add up to a burst.
	}
	p.timer = time.AfterFunc(maxPause, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.admit(p)
	})
	p.timer.Stop()
	t.pools[name] = p
	return p
}

func (p *pool) join(m *pb.Model) {
	p.members[limits{m.GetMaxConcurrent(), m.GetRequestsPerMinute()}]++
	p.used = true
}

func (p *pool) leave(m *pb.Model) {
	key := limits{m.GetMaxConcurrent(), m.GetRequestsPerMinute()}
	p.members[key]--
	if p.members[key] == 0 {
		delete(p.members, key)
	}
}

func (p *pool) lowest() limits {
	var low limits
	for l := range p.members {
		if l.concurrent > 0 && (low.concurrent == 0 || l.concurrent < low.concurrent) {
			low.concurrent = l.concurrent
		}
		if l.perMinute > 0 && (low.perMinute == 0 || l.perMinute < low.perMinute) {
			low.perMinute = l.perMinute
		}
	}
	return low
}

// allowed gives the limits in force, which are infinite where there are none.
func (p *pool) allowed() (concurrent, perMinute float64) {
	own := p.lowest()
	concurrent = p.withoutGrant(own.concurrent)
	perMinute = p.withoutGrant(own.perMinute)
	if p.share != nil && p.share.Concurrent != nil {
		concurrent = float64(p.share.GetConcurrent())
	}
	if p.share != nil && p.share.PerMinute != nil {
		perMinute = p.share.GetPerMinute()
	}
	return concurrent, perMinute
}

func (p *pool) withoutGrant(limit uint32) float64 {
	switch {
	case limit == 0:
		return math.Inf(1)
	case p.local:
		return float64(limit)
	}
	return 0
}

// ungranted reports whether the pool has a limit of which the leader has not granted a part yet.
func (p *pool) ungranted() bool {
	own := p.lowest()
	return own.concurrent > 0 && (p.share == nil || p.share.Concurrent == nil) ||
		own.perMinute > 0 && (p.share == nil || p.share.PerMinute == nil)
}

// outgrown reports whether calls wait for a reason that the leader has not heard of.
func (p *pool) outgrown() bool {
	concurrent, _ := p.allowed()
	wasEnough := float64(p.reportedDemand) <= concurrent
	return p.ungranted() || p.reportedDemand == 0 || wasEnough && float64(p.demand) > concurrent
}

func (p *pool) refill(now time.Time) {
	_, perMinute := p.allowed()
	if !math.IsInf(perMinute, 1) {
		p.credit = min(p.credit+perMinute*now.Sub(p.refilled).Minutes(), 1+perMinute*burst.Minutes())
	}
	p.refilled = now
}

// take counts one more call as in flight, if the limits allow it.
func (p *pool) take(now time.Time) bool {
	concurrent, perMinute := p.allowed()
	if now.Before(later(p.retryAt, p.pausedUntil)) || float64(p.inFlight) >= concurrent {
		return false
	}
	if !math.IsInf(perMinute, 1) {
		if p.credit < 1 {
			return false
		}
		p.credit--
	}
	p.inFlight++
	return true
}

// nextChance says when the passing of time alone could let a call start. It is not positive if it cannot.
func (p *pool) nextChance(now time.Time) time.Duration {
	wait := later(p.retryAt, p.pausedUntil).Sub(now)
	_, perMinute := p.allowed()
	if p.credit < 1 && perMinute > 0 && !math.IsInf(perMinute, 1) {
		minutes := min((1-p.credit)/perMinute, 1)
		wait = max(wait, time.Duration(minutes*float64(time.Minute))+time.Microsecond)
	}
	return wait
}

func (p *pool) observe(queued int) {
	p.queued = queued
	p.demand = max(p.demand, p.inFlight+queued)
	p.peak = max(p.peak, p.inFlight)
}

// report says what has happened since the last report, and starts counting afresh.
func (p *pool) report(name string, now time.Time) *pb.PoolUse {
	own := p.lowest()
	use := &pb.PoolUse{
		Pool:              name,
		MaxConcurrent:     own.concurrent,
		RequestsPerMinute: own.perMinute,
		HeldConcurrent:    max(p.share.GetConcurrent(), uint32(p.inFlight)),
		HeldPerMinute:     p.share.GetPerMinute(),
		Demand:            uint32(p.demand),
		PeakInFlight:      uint32(p.peak),
		Succeeded:         p.succeeded,
		Throttled:         p.throttled,
	}
	if p.retryAt.After(now) {
		use.RetryAfter = durationpb.New(p.retryAt.Sub(now))
	}
	p.reportedDemand = p.demand
	p.used = false
	p.succeeded = 0
	p.throttled = 0
	p.demand = p.inFlight + p.queued
	p.peak = p.inFlight
	return use
}
