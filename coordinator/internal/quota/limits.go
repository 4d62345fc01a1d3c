package quota

import pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"

// unlimited stands for a limit that has been taken away. A worker whose leases still carry the limit starts no call without
// a share, so it is given a share of more than it can use.
const unlimited = 100_000_000

// Limits are those of one pool. Zero means no limit.
type Limits struct{ Concurrent, PerMinute int }

func LimitsOf(model *pb.Model) Limits {
	return Limits{Concurrent: int(model.GetMaxConcurrent()), PerMinute: int(model.GetRequestsPerMinute())}
}

func (l Limits) Tighten(other Limits) Limits {
	return Limits{Concurrent: tighter(l.Concurrent, other.Concurrent), PerMinute: tighter(l.PerMinute, other.PerMinute)}
}

// Override writes these limits into a worker's report, in place of those that the worker knows.
func (l Limits) Override(use *pb.PoolUse) {
	replace := func(reported uint32, current int) uint32 {
		if current == 0 && reported > 0 {
			return unlimited
		}
		return uint32(current)
	}
	use.MaxConcurrent = replace(use.MaxConcurrent, l.Concurrent)
	use.RequestsPerMinute = replace(use.RequestsPerMinute, l.PerMinute)
}

// InForce returns the limits that the fleet keeps to in a pool, with the brake applied, and whether any worker is using it.
func (l *Ledger) InForce(name string) (limits Limits, inUse bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.pools[name]
	if p == nil || len(p.accounts) == 0 {
		return Limits{}, false
	}
	sum := p.totals()
	limits.Concurrent = p.brake.ceiling
	if sum.maxConcurrent != unlimited {
		limits.Concurrent = tighter(sum.maxConcurrent, p.brake.ceiling)
	}
	if sum.maxPerMinute > 0 && sum.maxPerMinute != unlimited {
		limits.PerMinute = max(1, int(float64(sum.maxPerMinute)*(1-p.brake.slowdown)))
	}
	return limits, true
}
