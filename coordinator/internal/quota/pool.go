package quota

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// turn is the lead, in permit-seconds, that a worker needs to take a scarce permit from its holder.
	turn = 1.0
	// idleWeight keeps a little of the rate with workers that have no call to make just now.
	idleWeight = 0.1
	maxPause   = time.Hour
)

// pool is the calls to one model at one provider with one key.
type pool struct {
	stakes      map[string]*stake
	brake       brake
	pausedUntil time.Time
	updated     time.Time
}

// stake is one worker's part in a pool.
type stake struct {
	use *pb.PoolUse
	// concurrent and perMinute are the most that the worker may be using.
	concurrent int
	perMinute  float64
	// owed is how far it has fallen behind its fair part, in permit-seconds.
	owed float64
}

func (s *stake) demand() int { return int(s.use.GetDemand()) }

// totals sums up a pool's stakes. The limits are the lowest that any worker reports, or zero.
type totals struct {
	maxConcurrent, maxPerMinute int
	demand, peak, concurrent    int
	perMinute                   float64
}

func newPool(now time.Time) *pool {
	return &pool{stakes: map[string]*stake{}, updated: now}
}

func (p *pool) totals() totals {
	var t totals
	for _, s := range p.stakes {
		t.maxConcurrent = lower(t.maxConcurrent, int(s.use.GetMaxConcurrent()))
		t.maxPerMinute = lower(t.maxPerMinute, int(s.use.GetRequestsPerMinute()))
		t.demand += s.demand()
		t.peak += int(s.use.GetPeakInFlight())
		t.concurrent += s.concurrent
		t.perMinute += s.perMinute
	}
	return t
}

// lower picks the tighter of two limits, where zero means none.
func lower(a, b int) int {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// exchange records a report and grants a share. It is settled if there is no need to hear from the worker again soon.
func (p *pool) exchange(now time.Time, worker string, use *pb.PoolUse, mayGrow bool) (share *pb.PoolShare, settled bool) {
	s := p.stakes[worker]
	if s == nil {
		s = &stake{}
		p.stakes[worker] = s
	}
	s.use, s.concurrent, s.perMinute = use, int(use.GetHeldConcurrent()), use.GetHeldPerMinute()
	t := p.totals()
	p.brake.observe(now, use, t)
	until := now.Add(min(use.GetRetryAfter().AsDuration(), maxPause))
	if until.After(p.pausedUntil) {
		p.pausedUntil = until
	}

	share = &pb.PoolShare{Pool: use.GetPool()}
	settled = true
	if p.pausedUntil.After(now) {
		share.Pause = durationpb.New(p.pausedUntil.Sub(now))
	}
	if limit := lower(t.maxConcurrent, p.brake.ceiling); limit > 0 {
		p.accrue(now.Sub(p.updated), limit, t.demand)
		target := p.fairConcurrent(worker, limit, t.demand)
		granted := max(min(target, limit-(t.concurrent-s.concurrent)), 0)
		if !mayGrow {
			granted = min(granted, s.concurrent)
		}
		settled = t.demand <= limit && granted >= s.demand() && granted >= s.concurrent
		s.concurrent = max(s.concurrent, granted)
		share.Concurrent = proto.Uint32(uint32(granted))
	}
	if t.maxPerMinute > 0 {
		limit := p.usableRate(t.maxPerMinute)
		target := limit * (float64(s.demand()) + idleWeight) / (float64(t.demand) + idleWeight*float64(len(p.stakes)))
		granted := max(min(target, limit-(t.perMinute-s.perMinute)), 0)
		if !mayGrow {
			granted = min(granted, s.perMinute)
		}
		settled = settled && granted >= 0.8*target && granted >= 0.8*s.perMinute
		s.perMinute = max(s.perMinute, granted)
		share.PerMinute = proto.Float64(granted)
	}
	p.updated = now
	return share, settled
}

// usableRate leaves room for each worker to have saved up one call, so that no minute sees more than the limit.
func (p *pool) usableRate(perMinute int) float64 {
	limit := float64(perMinute) * (1 - p.brake.slowed)
	return max(0.99*limit-float64(len(p.stakes)-1), limit/2)
}

// accrue charges each worker for the permits that it has held, against its fair part.
func (p *pool) accrue(elapsed time.Duration, limit, demand int) {
	for _, s := range p.stakes {
		if demand <= limit || s.demand() == 0 {
			s.owed = 0
			continue
		}
		fair := float64(limit*s.demand()) / float64(demand)
		s.owed += (fair - float64(s.concurrent)) * elapsed.Seconds()
	}
}

// fairConcurrent divides the limit in proportion to demand. The permits that rounding leaves over go to those who are
// owed most, so they circulate when there are more workers than permits.
func (p *pool) fairConcurrent(worker string, limit, demand int) int {
	own := p.stakes[worker]
	if demand <= limit {
		// One part of the spare permits stays free for a newcomer.
		return own.demand() + (limit-demand)/(len(p.stakes)+1)
	}
	whole := func(s *stake) int { return limit * s.demand() / demand }
	claim := func(s *stake) float64 {
		if s.concurrent > whole(s) {
			return s.owed + turn
		}
		return s.owed
	}
	over := limit
	ahead := 0
	for name, s := range p.stakes {
		over -= whole(s)
		if s.demand() > 0 && (claim(s) > claim(own) || claim(s) == claim(own) && name < worker) {
			ahead++
		}
	}
	if own.demand() > 0 && ahead < over {
		return whole(own) + 1
	}
	return whole(own)
}
