package leader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// longPoll is short because a worker asks with one call at a time, and its free slots may grow meanwhile.
	longPoll = 2 * time.Second
	// maxSlots bounds one grant. A larger worker asks again.
	maxSlots = 512
)

// request is a call to Acquire that waits for work. Only the requests that get work are woken.
type request struct {
	worker *worker
	id     string
	slots  int
	memory int64
	// granting is set while a grant for it is in the log. It cannot be withdrawn until that is settled.
	granting bool
	// unwanted is set when its caller will not wait for another round.
	unwanted bool
	done     chan struct{}
}

// Acquire waits a while for work. Asking again with the same id gives the same leases, under any leader.
func (t *Term) Acquire(ctx context.Context, workerID string, ask *pb.AcquireRequest) ([]*pb.Lease, error) {
	if err := t.withdraw(ctx, workerID, nil); err != nil {
		return nil, err
	}
	t.mu.Lock()
	if err := ctx.Err(); err != nil { // Its worker may have called again since, and would never see what this one got.
		t.mu.Unlock()
		return nil, err
	}
	w := t.meet(workerID, ask.Worker)
	if !w.asked {
		t.firstAsk(w)
	}
	leases := t.grantedFor(w, ask.RequestId)
	if len(leases) > 0 || ask.Slots == 0 || w.request != nil {
		t.mu.Unlock()
		return t.brief(leases)
	}
	r := &request{worker: w, id: ask.RequestId, slots: int(min(ask.Slots, maxSlots)), memory: ask.FreeMemory, done: make(chan struct{})}
	w.request, t.requests = r, append(t.requests, r)
	t.mu.Unlock()
	t.wakeDispatcher()

	poll, cancel := context.WithTimeout(ctx, longPoll)
	defer cancel()
	if t.await(poll, r.done) != nil {
		if err := cmp.Or(t.withdraw(ctx, workerID, r), t.over()); err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	leases = t.grantedFor(w, ask.RequestId)
	t.mu.Unlock()
	return t.brief(leases)
}

// withdraw ends the worker's waiting request, or that one only, and returns once nothing more can be granted for it.
func (t *Term) withdraw(ctx context.Context, workerID string, only *request) error {
	t.mu.Lock()
	var r *request
	w := t.workers[workerID]
	if w != nil {
		r = w.request
	}
	if r == nil || only != nil && r != only {
		t.mu.Unlock()
		return nil
	}
	r.unwanted = true
	if !r.granting {
		r.finish()
	}
	t.mu.Unlock()
	return t.await(ctx, r.done)
}

// finish leaves the request in the queue, for the dispatcher to drop.
func (r *request) finish() {
	r.worker.request = nil
	close(r.done)
}

func (r *request) finished() bool { return r.worker.request != r }

// firstAsk hastens the end of leases that an earlier `gauntlet run` of the same run left under another id.
func (t *Term) firstAsk(w *worker) {
	w.asked = true
	if w.info.Run == "" {
		return
	}
	active := t.machine.Live().Active
	for _, other := range t.workers {
		for _, h := range other.leases {
			if other != w && h.Local && active[state.RunOf(h.Counter)].GetId() == w.info.Run {
				h.deadline = min(h.deadline, t.now+settleTime)
			}
		}
	}
}

func (t *Term) grantedFor(w *worker, requestID string) []state.Lease {
	var leases []state.Lease
	for _, h := range w.leases {
		if h.Request == requestID {
			t.hear(h)
			h.inherited = false
			leases = append(leases, h.Lease)
		}
	}
	slices.SortFunc(leases, func(a, b state.Lease) int { return cmp.Compare(a.Counter, b.Counter) })
	return leases
}

func (t *Term) brief(leases []state.Lease) (briefs []*pb.Lease, err error) {
	if len(leases) == 0 {
		return nil, nil
	}
	err = t.machine.View(func(tx *state.Tx) error {
		for _, lease := range leases {
			brief := tx.Brief(lease)
			if brief != nil {
				briefs = append(briefs, brief)
			}
		}
		return nil
	})
	return briefs, err
}
