package daemon

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/analysis"
)

const (
	// maxReservation is about the cost of a trajectory that is at both of its limits, of events and of bytes.
	maxReservation = 4 << 30

	// Trajectories share a tenth of the worker's memory, which is about what attempts leave free by default.
	trajectoryShareDivisor = 10
	minTrajectoryShare     = 128 << 20
)

// trajectoryBudget bounds the memory of the trajectories that leases have loaded, to judge them or to play them again.
//
// A lease does not say how large its trajectory is. So a load first takes maxReservation, and gives back the difference
// once the real cost is known. The budget is the trajectories' share of the worker's memory plus maxReservation, so:
//
//   - Loaded trajectories never exceed the share by more than one trajectory.
//   - Loads cannot deadlock, because a lease that has a reservation never waits for more.
//   - A large trajectory cannot starve, because all loads ask for the same amount and are served in order.
type trajectoryBudget struct {
	share     int64
	available *semaphore.Weighted
	// loaded is the cost of the trajectories that are in memory.
	loaded atomic.Int64
}

func newTrajectoryBudget(workerMemory int64) *trajectoryBudget {
	share := max(workerMemory/trajectoryShareDivisor, minTrajectoryShare)
	return &trajectoryBudget{share: share, available: semaphore.NewWeighted(share + maxReservation)}
}

// load waits until there is room for a trajectory, and then calls fetch. Unless load fails, the caller must call release when
// it has finished with the events.
func (b *trajectoryBudget) load(
	ctx context.Context, fetch func() ([]*pb.Event, error),
) (events []*pb.Event, release func(), err error) {
	if err := b.available.Acquire(ctx, maxReservation); err != nil {
		return nil, nil, err
	}
	var reserved int64
	// This is deferred so that a fetch that fails or panics gives back the whole reservation.
	defer func() { b.available.Release(maxReservation - reserved) }()
	events, err = fetch()
	if err != nil {
		return nil, nil, err
	}
	cost := analysis.MemoryCost(events)
	reserved = min(cost, maxReservation)
	b.loaded.Add(cost)
	release = func() {
		b.loaded.Add(-cost)
		b.available.Release(reserved)
	}
	return events, release, nil
}

// excess returns how far the loaded trajectories exceed their share. The worker offers that much less memory for attempts.
func (b *trajectoryBudget) excess() int64 {
	return max(0, b.loaded.Load()-b.share)
}
