package leader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// The states of a worker, as the API names them.
const (
	stateReady    = "ready"
	stateDraining = "draining"
	stateBroken   = "broken"
	stateSetAside = "set_aside"
	stateLost     = "lost"
)

const forgetAfter = 10 * time.Minute

// fleet tracks which workers are alive. lease.go has its methods that track their leases.
type fleet struct {
	leaseTTL time.Duration
	log      zerolog.Logger

	// mu protects more than the fleet. Term states the rule.
	mu sync.Mutex
	// now is the term's clock, and every time in this package that is a Duration is a reading of it. The clock counts ticks,
	// so it stands still while the process is stopped or the host sleeps. Workers are therefore not blamed for a silence
	// during which the leader could not have heard them.
	now     time.Duration
	workers map[string]*worker
}

type worker struct {
	id string
	// info is nil for a worker that has leases from an earlier term and has not yet called in this one.
	info         *pb.WorkerInfo
	lastSeen     time.Duration
	lastSeenWall time.Time
	// lost means that the worker fell silent, and left that it said it was stopping. Its next call clears both.
	lost, left bool
	// leases are keyed by their token's counter.
	leases map[uint64]*liveLease

	// askedForWork is set by the worker's first Acquire, which it sends only after delivering what a restart left over.
	askedForWork bool
	// request is the worker's Acquire that is waiting in the dispatcher, if any.
	request *request
	// drainAck is nil unless the worker has been asked to drain. It is closed when the worker begins to, or disconnects.
	drainAck chan struct{}
	location locationClaim
	failures failureHistory
}

func (w *worker) name() string { return cmp.Or(w.info.GetName(), w.id) }

func (w *worker) connected() bool { return w.info != nil && !w.lost && !w.left }

// worksFor is false only for a worker that `gauntlet run` has tied to another run.
func worksFor(info *pb.WorkerInfo, run *sp.Run) bool {
	return info.GetRun() == "" || info.Run == run.Id
}

// get returns the worker with this id, and adds it if it is new.
func (f *fleet) get(id string) *worker {
	w := f.workers[id]
	if w == nil {
		w = &worker{id: id, leases: map[uint64]*liveLease{}}
		f.workers[id] = w
	}
	return w
}

// markSeen notes a call in which a worker described itself.
func (f *fleet) markSeen(w *worker, info *pb.WorkerInfo) {
	if !w.connected() {
		f.log.Info().Str("worker", info.GetName()).Uint32("slots", info.GetSlots()).Msg("a worker is connected")
	}
	w.info = cmp.Or(info, w.info, &pb.WorkerInfo{})
	w.lastSeen = f.now
	w.lastSeenWall = time.Now()
	w.lost = false
	w.left = false
}

// mayForget reports whether the worker is gone, and has no lease and no waiting request.
func (f *fleet) mayForget(w *worker) bool {
	neverCalled := w.info == nil && f.now > gracePeriod
	gone := w.left || neverCalled || f.now-w.lastSeen > forgetAfter
	return gone && len(w.leases) == 0 && w.request == nil
}

func (f *fleet) stateOf(w *worker) (name, reason string) {
	switch {
	case w.info == nil:
		return stateLost, "it has not called since this leader was elected"
	case !w.connected():
		return stateLost, "it has stopped calling"
	case w.info.Problem != "":
		return stateBroken, w.info.Problem
	case w.info.Draining || w.drainAck != nil:
		return stateDraining, ""
	case w.failures.asideUntil > f.now:
		return stateSetAside, w.failures.asideReason
	}
	return stateReady, ""
}

func (f *fleet) isReady(w *worker) bool {
	name, _ := f.stateOf(w)
	return name == stateReady
}

// hasSubstitute reports whether another worker, with no recent failures, could do the work in the place of w.
func (f *fleet) hasSubstitute(w *worker, run *sp.Run, needs *plan.Needs) bool {
	for _, other := range f.workers {
		if other != w && !other.failures.suspect() && f.isReady(other) && worksFor(other.info, run) && needs.MetBy(other.info) {
			return true
		}
	}
	return false
}

func (t *Term) Workers() []*pb.Worker {
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	var list []*pb.Worker
	for _, w := range t.fleet.workers {
		if w.left {
			continue
		}
		entry := &pb.Worker{Id: w.id, Info: w.info, Running: uint32(len(w.leases))}
		entry.State, entry.Reason = t.fleet.stateOf(w)
		if entry.State == stateSetAside {
			remaining := w.failures.asideUntil - t.fleet.now
			entry.Reason += fmt.Sprintf("; it is tried again in %s", remaining.Round(time.Second))
		}
		if w.info != nil {
			entry.LastSeen = timestamppb.New(w.lastSeenWall)
		}
		list = append(list, entry)
	}
	slices.SortFunc(list, func(a, b *pb.Worker) int {
		return cmp.Or(strings.Compare(a.Info.GetName(), b.Info.GetName()), strings.Compare(a.Id, b.Id))
	})
	return list
}
