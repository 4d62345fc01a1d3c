package leader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// The states of a worker, as the API names them.
const (
	ready    = "ready"
	draining = "draining"
	broken   = "broken"
	setAside = "set_aside"
	lost     = "lost"
)

// worker is what this term knows of one worker. Term.mu guards it.
type worker struct {
	id string
	// info is nil for a holder of leases that has not called in this term.
	info     *pb.WorkerInfo
	seen     time.Duration
	seenWall time.Time
	lost     bool
	left     bool
	// asked is set once it has asked for work, which it does only after delivering what a restart left over.
	asked   bool
	leases  map[uint64]*held
	request *request
	// drained is closed when the worker has taken up a request to drain.
	drained chan struct{}
	calls   map[string]*heldCall
	// location is that of the data folder in use. contested is set, with its time, by a call from another location.
	location    string
	contested   bool
	contestedAt time.Duration
	record
}

// held is a live lease.
type held struct {
	state.Lease
	granted, heard, deadline time.Duration
	// inherited leases are from an earlier term; confirmed ones have been mentioned by their worker in this one.
	inherited, confirmed bool
	// assessed is set once its result has counted for or against the worker.
	assessed bool
	// expiring is set once its expiry is proposed, which may commit some time before the lease leaves this memory.
	expiring bool
}

func (t *Term) worker(id string) *worker {
	w := t.workers[id]
	if w == nil {
		w = &worker{id: id, leases: map[uint64]*held{}}
		t.workers[id] = w
	}
	return w
}

// meet notes a call from a worker.
func (t *Term) meet(id string, info *pb.WorkerInfo) *worker {
	w := t.worker(id)
	if w.info == nil || w.lost || w.left {
		t.log.Info().Str("worker", info.GetName()).Uint32("slots", info.GetSlots()).Msg("a worker is connected")
	}
	w.info, w.seen, w.seenWall, w.lost, w.left = cmp.Or(info, w.info, &pb.WorkerInfo{}), t.now, time.Now(), false, false
	return w
}

func (t *Term) hear(h *held) {
	h.heard = t.now
	h.deadline = t.now + t.leaseTTL
}

func (w *worker) name() string { return cmp.Or(w.info.GetName(), w.id) }

func (t *Term) stateOf(w *worker) (name, reason string) {
	switch {
	case w.info == nil:
		return lost, "it has not called since this leader was elected"
	case w.lost || w.left:
		return lost, "it has stopped calling"
	case w.info.Problem != "":
		return broken, w.info.Problem
	case w.info.Draining || w.drained != nil:
		return draining, ""
	case w.asideUntil > t.now:
		return setAside, w.asideReason
	}
	return ready, ""
}

func (t *Term) isReady(w *worker) bool {
	name, _ := t.stateOf(w)
	return name == ready
}

func (w *worker) worksFor(run *sp.Run) bool { return w.info.GetRun() == "" || w.info.Run == run.Id }

// healthyOther reports whether a worker beside this one, with no failures against it, could do the work.
func (t *Term) healthyOther(than *worker, run *sp.Run, needs *plan.Needs) bool {
	for _, w := range t.workers {
		if w != than && !w.suspect() && t.isReady(w) && w.worksFor(run) && needs.Suits(w.info) {
			return true
		}
	}
	return false
}

// Workers lists the workers by name.
func (t *Term) Workers() []*pb.Worker {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []*pb.Worker
	for _, w := range t.workers {
		if w.left {
			continue
		}
		entry := &pb.Worker{Id: w.id, Info: w.info, Running: uint32(len(w.leases))}
		entry.State, entry.Reason = t.stateOf(w)
		if entry.State == setAside {
			entry.Reason = fmt.Sprintf("%s; it is tried again in %s", entry.Reason, (w.asideUntil - t.now).Round(time.Second))
		}
		if w.info != nil {
			entry.LastSeen = timestamppb.New(w.seenWall)
		}
		list = append(list, entry)
	}
	slices.SortFunc(list, func(a, b *pb.Worker) int {
		return cmp.Or(strings.Compare(a.GetInfo().GetName(), b.GetInfo().GetName()), strings.Compare(a.Id, b.Id))
	})
	return list
}

// Drain has a worker finish what it holds and stop. It returns once the worker has taken that up, so a change of
// leader cannot lose the request.
func (t *Term) Drain(ctx context.Context, idOrName string) error {
	var drained chan struct{}
	err := t.onceKnown(ctx, func() error {
		w, err := t.findWorker(idOrName)
		if err != nil {
			return err
		}
		if w.drained == nil {
			w.drained = make(chan struct{})
		}
		drained = w.drained
		return nil
	})
	if err != nil {
		return err
	}
	return t.await(ctx, drained)
}

// onceKnown calls find under the lock. Early in a term, when workers may not have called yet, it tries again.
func (t *Term) onceKnown(ctx context.Context, find func() error) error {
	for {
		t.mu.Lock()
		err := find()
		early := t.now < settleTime
		t.mu.Unlock()
		if status.Code(err) != codes.NotFound || !early {
			return err
		}
		pause(ctx, retryPause)
		if err := cmp.Or(ctx.Err(), t.over()); err != nil {
			return err
		}
	}
}

// goesBy takes a name, an id, or the start of an id as the worker's own log shows it.
func (w *worker) goesBy(text string) bool {
	const shortID = 8
	return w.info.Name == text || len(text) >= shortID && strings.HasPrefix(w.id, text)
}

func (t *Term) findWorker(idOrName string) (*worker, error) {
	var ids []string
	for _, w := range t.workers {
		if w.info != nil && !w.lost && !w.left && w.goesBy(idOrName) {
			ids = append(ids, w.id)
		}
	}
	switch len(ids) {
	case 0:
		return nil, status.Errorf(codes.NotFound, "no connected worker has the id or name %.100q", idOrName)
	case 1:
		return t.workers[ids[0]], nil
	}
	slices.Sort(ids)
	return nil, status.Errorf(codes.InvalidArgument, "%d workers are named %q; give one of their ids: %s", len(ids), idOrName, strings.Join(ids, ", "))
}

// settleDrain ends a request to drain, so that the worker takes work again if it is restarted.
func (w *worker) settleDrain() {
	if w.drained != nil {
		close(w.drained)
		w.drained = nil
	}
}
