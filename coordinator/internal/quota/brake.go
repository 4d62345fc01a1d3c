package quota

import (
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// minCutInterval lets one cut reach the workers before the next is made.
	minCutInterval = 500 * time.Millisecond
	// A cut multiplies the limits by mildCut, or by severeCut if the provider refused more calls than it answered.
	mildCut     = 0.8
	severeCut   = 0.5
	maxSlowdown = 0.95

	// recoveryInterval is how long the provider must go without refusing a call before each step back up.
	recoveryInterval = 2 * time.Second
	recoveryStep     = 0.05
)

// brake adapts a pool's limits to what the provider really allows. It cuts them by a factor when the provider refuses calls for
// their rate, and raises them in small steps while it does not. The zero value does not limit anything.
type brake struct {
	// ceiling bounds the calls in flight. Zero means no bound.
	ceiling int
	// slowdown is the fraction that is taken off requests_per_minute.
	slowdown float64
	lastCut  time.Time
	// lastEvent is the time of the last refusal or step up.
	lastEvent time.Time
}

func (b *brake) observe(now time.Time, use *pb.PoolUse, sum totals) {
	switch {
	case use.GetThrottled() > 0:
		b.lastEvent = now
		if now.Sub(b.lastCut) < minCutInterval {
			return
		}
		factor := mildCut
		if use.GetThrottled() > use.GetSucceeded() {
			factor = severeCut
		}
		b.lastCut = now
		inFlight := tighter(b.ceiling, sum.peak)
		b.ceiling = max(int(factor*float64(inFlight)), 1)
		b.slowdown = min(1-(1-b.slowdown)*factor, maxSlowdown)
	case use.GetSucceeded() > 0 && now.Sub(b.lastEvent) >= recoveryInterval:
		b.lastEvent = now
		b.slowdown = max(b.slowdown-recoveryStep, 0)
		if b.ceiling > 0 {
			b.ceiling += 1 + b.ceiling/10
		}
		if b.ceiling > 2*sum.demand { // The ceiling is so far above the demand that it can go.
			b.ceiling = 0
		}
	}
}
