package leader

import (
	"cmp"
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// pollTimeout is short because a worker makes one Acquire at a time, and more of its slots may become free meanwhile.
	pollTimeout = 2 * time.Second
	// maxLeasesPerGrant bounds one grant. A worker with more free slots asks again.
	maxLeasesPerGrant = 512
)

// Acquire grants leases to a worker, and waits up to pollTimeout for work to appear. Asking again with the same request id
// returns the same leases, even from another leader.
func (t *Term) Acquire(ctx context.Context, workerID string, ask *pb.AcquireRequest) ([]*pb.Lease, error) {
	leases, err := t.dispatcher.acquire(ctx, workerID, ask)
	if err != nil || len(leases) == 0 {
		return nil, err
	}
	var briefs []*pb.Lease
	err = t.machine.View(func(tx *state.Tx) error {
		for _, lease := range leases {
			brief := query.WorkerLease(tx, lease)
			if brief != nil {
				briefs = append(briefs, brief)
			}
		}
		return nil
	})
	return briefs, err
}

// request is a call to Acquire that waits for work. Each has its own channel, so a round wakes only the calls that got work.
type request struct {
	worker *worker
	id     string
	slots  int
	memory int64
	// granting is set while a grant for the request is in the log. The request cannot finish until the grant's fate is known.
	granting bool
	// withdrawn is set when the caller will not wait for another round.
	withdrawn bool
	done      chan struct{}
}

// finish wakes the caller. The request stays in the dispatcher's queue until the next round drops it.
func (r *request) finish() {
	r.worker.request = nil
	close(r.done)
}

func (r *request) finished() bool { return r.worker.request != r }

func (d *dispatcher) acquire(ctx context.Context, workerID string, ask *pb.AcquireRequest) ([]state.Lease, error) {
	if err := d.withdraw(ctx, workerID); err != nil {
		return nil, err
	}
	leases, waiting, err := d.enqueue(ctx, workerID, ask)
	if waiting == nil {
		return leases, err
	}
	d.wakeup.Notify()

	poll, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	if err := d.raft.await(poll, waiting.done); err != nil {
		err = d.withdrawRequest(ctx, waiting)
		if err := cmp.Or(err, d.raft.err()); err != nil {
			return nil, err
		}
	}
	d.fleet.mu.Lock()
	defer d.fleet.mu.Unlock()
	return d.fleet.renewGranted(waiting.worker, ask.RequestId), nil
}

// enqueue returns the leases that were already granted for the request id, if there are any. Otherwise it queues and returns a
// request, unless the worker has no free slot or another of its calls has just queued one.
func (d *dispatcher) enqueue(ctx context.Context, workerID string, ask *pb.AcquireRequest) ([]state.Lease, *request, error) {
	d.fleet.mu.Lock()
	defer d.fleet.mu.Unlock()
	// If the call has been abandoned, the worker may have called again since, and would never see what this call got.
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	w := d.fleet.get(workerID)
	d.fleet.markSeen(w, ask.Worker)
	if !w.askedForWork && w.info.Run != "" {
		d.fleet.supersedeEarlierWorkers(w, d.machine.Live())
	}
	w.askedForWork = true

	leases := d.fleet.renewGranted(w, ask.RequestId)
	if len(leases) > 0 || ask.Slots == 0 || w.request != nil {
		return leases, nil, nil
	}
	w.request = &request{
		worker: w,
		id:     ask.RequestId,
		slots:  int(min(ask.Slots, maxLeasesPerGrant)),
		memory: ask.FreeMemory,
		done:   make(chan struct{}),
	}
	d.requests = append(d.requests, w.request)
	return nil, w.request, nil
}

func (d *dispatcher) withdraw(ctx context.Context, workerID string) error {
	d.fleet.mu.Lock()
	var waiting *request
	if w, ok := d.fleet.workers[workerID]; ok {
		waiting = w.request
	}
	d.fleet.mu.Unlock()
	if waiting == nil {
		return nil
	}
	return d.withdrawRequest(ctx, waiting)
}

// withdrawRequest returns once nothing more can be granted for the request.
func (d *dispatcher) withdrawRequest(ctx context.Context, r *request) error {
	d.fleet.mu.Lock()
	if r.finished() {
		d.fleet.mu.Unlock()
		return nil
	}
	r.withdrawn = true
	if !r.granting {
		r.finish()
	}
	d.fleet.mu.Unlock()
	return d.raft.await(ctx, r.done)
}
