package leader

import (
	"fmt"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// A worker is set aside after maxStrikes failures in a row, provided that another could do its work. Otherwise the
// fault may as well be the tasks', and their cells must be allowed to run out of tries. It stays aside for firstAside,
// then gets one lease at a time; each further failure doubles the wait.
const (
	maxStrikes = 3
	firstAside = 15 * time.Second
	lastAside  = 10 * time.Minute
	// maxRemembered bounds the strikes kept of a worker that cannot be set aside.
	maxRemembered = 1024
)

// record is how a worker's attempts have been ending.
type record struct {
	// proven is set by a valid attempt, which also clears all the rest.
	proven      bool
	strikes     []strike
	aside       time.Duration // the length of the last wait
	asideUntil  time.Duration
	asideReason string
}

// strike is one failure. The attempts lost in one crash are a single one.
type strike struct {
	tokens []*pb.Token
	task   taskID // zero for a crash
}

type taskID struct {
	run  uint64
	slot uint32
}

// taskFailures is kept for a task whose sandbox has failed and not worked since.
type taskFailures struct {
	first *worker
	// faulty is set once it has also failed on a proven worker, so it is no evidence against any.
	faulty bool
}

type ending struct {
	lease    state.Lease
	granted  time.Duration
	delivery *pb.Delivery
}

func (r *record) suspect() bool     { return len(r.strikes) > 0 }
func (r *record) onProbation() bool { return r.aside > 0 }

// assess updates a worker's record before its results are committed, so that a cell is never seen to be given up over
// a failure that is pardoned. It gives the deliveries to pardon.
func (t *Term) assess(w *worker, ends []ending) map[*pb.Delivery]bool {
	var crash strike
	var failures []ending
	for _, end := range ends {
		task := taskID{state.RunOf(end.lease.Counter), end.lease.Task}
		ended := end.delivery.GetOutcome().Cause
		switch {
		case end.lease.Kind != pb.LeaseKind_LEASE_KIND_ATTEMPT:
		case cause.Valid(ended):
			w.record = record{proven: true}
			delete(t.failures, task)
		case ended == pb.Cause_CAUSE_WORKER_LOST:
			crash.tokens = append(crash.tokens, end.delivery.Token)
			failures = append(failures, end)
		case ended == pb.Cause_CAUSE_SANDBOX_ERROR && !t.taskAtFault(task, w):
			w.strikes = append(w.strikes, strike{[]*pb.Token{end.delivery.Token}, task})
			failures = append(failures, end)
		}
	}
	if len(crash.tokens) > 0 {
		w.strikes = append(w.strikes, crash)
	}
	w.strikes = w.strikes[max(0, len(w.strikes)-maxRemembered):]
	if len(failures) == 0 || len(w.strikes) < maxStrikes || !t.replaceable(w, failures[0].lease) {
		return nil
	}
	t.putAside(w, failures[len(failures)-1].delivery.GetOutcome())
	pardons := map[*pb.Delivery]bool{}
	for _, failure := range failures {
		pardons[failure.delivery] = true
	}
	return pardons
}

// taskAtFault notes that a task's sandbox failed on a worker, and reports whether the task is known to be the cause.
func (t *Term) taskAtFault(task taskID, w *worker) bool {
	f := t.failures[task]
	switch {
	case f == nil:
		t.failures[task] = &taskFailures{first: w}
		return false
	case !f.faulty && f.first != w && w.proven:
		f.faulty = true
		for _, other := range t.workers {
			other.acquit(task)
		}
	}
	return f.faulty
}

func (r *record) acquit(task taskID) {
	r.strikes = slices.DeleteFunc(r.strikes, func(s strike) bool { return s.task == task })
	if len(r.strikes) < maxStrikes {
		r.aside, r.asideUntil = 0, 0
	}
}

func (t *Term) replaceable(w *worker, lease state.Lease) bool {
	run := t.machine.Live().Active[state.RunOf(lease.Counter)]
	if run == nil {
		return false
	}
	needs := t.machine.Plan(run).NeedsOf(lease)
	return needs != nil && t.healthyOther(w, run, needs)
}

func (t *Term) putAside(w *worker, last *pb.Outcome) {
	var tokens []*pb.Token
	for i := range w.strikes {
		tokens = append(tokens, w.strikes[i].tokens...)
		w.strikes[i].tokens = nil
	}
	// If this is lost with the term, the cells merely keep fewer tries.
	t.node.Propose(&sp.Command{Body: &sp.Command_Pardon{Pardon: &sp.Pardon{Tokens: tokens}}})
	w.asideReason = fmt.Sprintf("it failed %d times in a row, last with %s: %s", len(w.strikes), cause.Name(last.Cause), plain.Clip(last.Detail, 300))
	if w.asideUntil > t.now {
		return
	}
	w.aside = min(max(firstAside, 2*w.aside), lastAside)
	w.asideUntil = t.now + w.aside
	t.log.Warn().Str("worker", w.name()).Str("reason", w.asideReason).Stringer("for", w.aside).Msg("a worker is set aside")
}
