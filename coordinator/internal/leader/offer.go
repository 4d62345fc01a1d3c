package leader

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// offer is a run's work that can be leased, counted down as a round is planned.
type offer struct {
	run          *sp.Run
	queues       []queue
	left, leased uint64
	// deferredRoom is how many more attempts may start before a deferred one has to wait.
	deferredRoom uint64
}

// queue is work of one kind that all asks the same of a worker.
type queue struct {
	kind  sp.Queue
	index uint32
	needs *plan.Needs
	// left of size are still to be leased.
	left, size uint64
}

// offers lists the runs that have work to lease, oldest first.
func (t *Term) offers() []*offer {
	var offers []*offer
	for _, run := range t.machine.Live().Active {
		if run.State != pb.RunState_RUN_STATE_RUNNING {
			continue
		}
		o := &offer{run: run, leased: state.Leased(run)}
		o.queues = slices.DeleteFunc(t.queuesOf(run), func(q queue) bool { return q.needs.Held(run.Holds) })
		for _, q := range o.queues {
			o.left += q.left
		}
		if o.left > 0 {
			offers = append(offers, o)
		}
	}
	slices.SortFunc(offers, func(a, b *offer) int { return cmp.Compare(a.run.Number, b.run.Number) })
	return offers
}

// queuesOf lists the run's queues that are not empty.
func (t *Term) queuesOf(run *sp.Run) []queue {
	var queues []queue
	for i, set := range run.Sets {
		if set.Queued > 0 && state.Judged(run, set) {
			needs := plan.ModelNeeds(set.Model)
			if set.ChecksInvalid {
				// An older worker does not see the marks on evidence that was cut, and would clear an attempt on part of it.
				needs.RequireLevel(feature.Caveats)
			}
			queues = append(queues, queue{sp.Queue_QUEUE_JUDGE, uint32(i), &needs, set.Queued, set.Queued})
		}
	}
	if run.Cancelled || run.Totals.Pending == 0 {
		return queues
	}
	p := t.machine.Plan(run)
	if p == nil {
		return queues
	}
	var deferred []queue
	for i, lane := range run.Lanes {
		needs := &p.Lanes[i].Needs
		size := uint64(len(p.Lanes[i].Tasks)) * uint64(run.Repeats)
		if lane.TopUps > lane.Deferred {
			queues = append(queues, queue{sp.Queue_QUEUE_TOP_UP, uint32(i), needs, lane.TopUps - lane.Deferred, size})
		}
		if lane.Deferred > 0 {
			deferred = append(deferred, queue{sp.Queue_QUEUE_DEFERRED, uint32(i), needs, lane.Deferred, size})
		}
		if lane.Pending > lane.TopUps {
			queues = append(queues, queue{sp.Queue_QUEUE_FRESH, uint32(i), needs, lane.Pending - lane.TopUps, size})
		}
	}
	if len(deferred) == 0 {
		return queues
	}
	// Lanes take turns at their deferred cells, so that one which always fails does not keep the others waiting.
	first := run.Leases % uint64(len(deferred))
	return slices.Concat(queues, deferred[first:], deferred[:first])
}

// before puts top-ups first, then verdicts, then fresh attempts, and deferred ones last. Among lanes, the one with the
// largest share left goes first, so none starts a round of repeats until the others have finished the round before.
func (q *queue) before(other *queue) bool {
	order := []sp.Queue{sp.Queue_QUEUE_TOP_UP, sp.Queue_QUEUE_JUDGE, sp.Queue_QUEUE_FRESH, sp.Queue_QUEUE_DEFERRED}
	if q.kind != other.kind {
		return slices.Index(order, q.kind) < slices.Index(order, other.kind)
	}
	if q.kind == sp.Queue_QUEUE_DEFERRED {
		return false
	}
	return q.left*other.size > other.left*q.size
}

func (o *offer) take(q *queue) *sp.Pick {
	q.left--
	o.left--
	o.leased++
	if q.kind != sp.Queue_QUEUE_JUDGE && o.deferredRoom > 0 {
		o.deferredRoom--
	}
	return &sp.Pick{Run: o.run.Number, Generation: o.run.Generation, Queue: q.kind, Index: q.index}
}

// describe says whose work a queue holds.
func (q *queue) describe(run *sp.Run) string {
	if q.kind == sp.Queue_QUEUE_JUDGE {
		return "the judge"
	}
	return fmt.Sprintf("agent %q", run.Agents[int(q.index)/(len(run.Lanes)/len(run.Agents))])
}
