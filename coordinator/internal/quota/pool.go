package quota

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// holderAdvantage is how many more permit-seconds a worker must be owed than the holder of a scarce permit, to take it over.
	holderAdvantage = 1.0
	// idleWeight keeps a little of the rate with workers that have no call to make just now.
	idleWeight = 0.1
	// rateTolerance is how close to its target a share of the rate must be for the worker to stop asking for more.
	rateTolerance = 0.8
	// rateMargin keeps the fleet just under the provider's rate.
	rateMargin = 0.99
	maxPause   = time.Hour
)

// pool shares out the limits of one model at one provider with one key. A permit allows one call in flight.
type pool struct {
	accounts    map[string]*account // by worker id
	brake       brake
	pausedUntil time.Time
	updated     time.Time
}

// account is one worker's position in a pool.
type account struct {
	use *pb.PoolUse
	// permits and perMinute are the most that the worker may be using.
	permits   int
	perMinute float64
	// owed is how far the worker has fallen behind its fair share, in permit-seconds.
	owed float64
}

// demand is the number of calls that the worker would like to have in flight.
func (a *account) demand() int { return int(a.use.GetDemand()) }

type totals struct {
	// The limits are the lowest that any worker reports. Zero means no limit.
	maxConcurrent, maxPerMinute int
	demand, peak, permits       int
	perMinute                   float64
}

func (p *pool) totals() totals {
	var sum totals
	for _, a := range p.accounts {
		sum.maxConcurrent = tighter(sum.maxConcurrent, int(a.use.GetMaxConcurrent()))
		sum.maxPerMinute = tighter(sum.maxPerMinute, int(a.use.GetRequestsPerMinute()))
		sum.demand += a.demand()
		sum.peak += int(a.use.GetPeakInFlight())
		sum.permits += a.permits
		sum.perMinute += a.perMinute
	}
	return sum
}

// tighter returns the lower of two limits, where zero means no limit.
func tighter(a, b int) int {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// exchange records a worker's report and grants it a share. settled is false if the worker should ask again soon.
func (p *pool) exchange(now time.Time, worker string, use *pb.PoolUse, mayGrow bool) (share *pb.PoolShare, settled bool) {
	own := p.accounts[worker]
	if own == nil {
		own = &account{}
		p.accounts[worker] = own
	}
	own.use = use
	own.permits = int(use.GetHeldConcurrent())
	own.perMinute = use.GetHeldPerMinute()
	sum := p.totals()
	p.brake.observe(now, use, sum)
	share = &pb.PoolShare{Pool: use.GetPool()}
	settled = true

	retryAt := now.Add(min(use.GetRetryAfter().AsDuration(), maxPause))
	if retryAt.After(p.pausedUntil) {
		p.pausedUntil = retryAt
	}
	if p.pausedUntil.After(now) {
		share.Pause = durationpb.New(p.pausedUntil.Sub(now))
	}

	maxPermits := tighter(sum.maxConcurrent, p.brake.ceiling)
	if maxPermits > 0 {
		p.updateOwed(now.Sub(p.updated), maxPermits, sum.demand)
		target := p.fairPermits(worker, maxPermits, sum.demand)
		available := max(maxPermits-(sum.permits-own.permits), 0)
		granted := min(target, available)
		if !mayGrow {
			granted = min(granted, own.permits)
		}
		settled = sum.demand <= maxPermits && granted >= own.demand() && granted >= own.permits
		// A worker that is told to give permits back still has them until it reports otherwise.
		own.permits = max(own.permits, granted)
		share.Concurrent = proto.Uint32(uint32(granted))
	}

	if sum.maxPerMinute > 0 {
		maxRate := p.usableRate(sum.maxPerMinute)
		weight := float64(own.demand()) + idleWeight
		totalWeight := float64(sum.demand) + idleWeight*float64(len(p.accounts))
		target := maxRate * weight / totalWeight
		available := max(maxRate-(sum.perMinute-own.perMinute), 0)
		granted := min(target, available)
		if !mayGrow {
			granted = min(granted, own.perMinute)
		}
		settled = settled && granted >= rateTolerance*max(target, own.perMinute)
		own.perMinute = max(own.perMinute, granted)
		share.PerMinute = proto.Float64(granted)
	}
	p.updated = now
	return share, settled
}

// usableRate returns the rate to share out. It leaves room for each worker to have saved up one call, so that no minute sees
// more calls than the limit.
func (p *pool) usableRate(perMinute int) float64 {
	limit := float64(perMinute) * (1 - p.brake.slowdown)
	savedUp := float64(len(p.accounts) - 1)
	return max(rateMargin*limit-savedUp, limit/2)
}

// updateOwed credits each worker with the difference between its fair share and the permits that it has had.
func (p *pool) updateOwed(elapsed time.Duration, limit, demand int) {
	for _, a := range p.accounts {
		if demand <= limit || a.demand() == 0 {
			a.owed = 0
			continue
		}
		fair := float64(limit*a.demand()) / float64(demand)
		a.owed += (fair - float64(a.permits)) * elapsed.Seconds()
	}
}

// fairPermits divides the limit in proportion to demand, and returns the worker's part. The permits that rounding down leaves
// over go to the workers that are owed most, so they circulate when there are more workers than permits.
func (p *pool) fairPermits(worker string, limit, demand int) int {
	own := p.accounts[worker]
	if demand <= limit {
		// The spare permits are split evenly, with one part left free for a worker that joins later.
		return own.demand() + (limit-demand)/(len(p.accounts)+1)
	}
	roundedDown := func(a *account) int { return limit * a.demand() / demand }
	priority := func(a *account) float64 {
		if a.permits > roundedDown(a) {
			return a.owed + holderAdvantage
		}
		return a.owed
	}
	leftOver := limit
	ahead := 0
	for id, other := range p.accounts {
		leftOver -= roundedDown(other)
		winsTie := priority(other) == priority(own) && id < worker
		if other.demand() > 0 && (priority(other) > priority(own) || winsTie) {
			ahead++
		}
	}
	if own.demand() > 0 && ahead < leftOver {
		return roundedDown(own) + 1
	}
	return roundedDown(own)
}
