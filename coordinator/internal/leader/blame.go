package leader

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	maxStrikes   = 3
	minAsideTime = 15 * time.Second
	maxAsideTime = 10 * time.Minute
	// maxRememberedStrikes bounds the history of a worker that keeps failing and cannot be set aside.
	maxRememberedStrikes = 1024
	maxReasonDetail      = 300
)

// blame decides whether a failed attempt is the fault of its worker or of its task.
//
// A worker is set aside after maxStrikes failures in a row, and those failures are pardoned: they do not use up their cells'
// tries. That happens only if another worker could do the work. Otherwise the fault may as well be the tasks', and their cells
// must be allowed to run out of tries.
//
// The worker stays aside for minAsideTime, and is then on probation, with one lease at a time. Each further failure doubles the
// wait, and one valid attempt clears its history.
type blame struct {
	node  *replica.Node
	fleet *fleet
	// tasks has an entry for each task whose sandbox has failed and has not worked since.
	tasks map[taskID]*taskFailures
}

type taskID struct {
	run  uint64
	task uint32
}

type taskFailures struct {
	firstWorker *worker
	// faulty is set once the task has also failed on another, proven worker. Its failures then count against no worker.
	faulty bool
}

// failureHistory is one worker's failures since its last valid attempt.
type failureHistory struct {
	// proven means that the worker has had a valid attempt in this term.
	proven  bool
	strikes []strike
	// asideTime is how long the worker was last set aside for.
	asideTime   time.Duration
	asideUntil  time.Duration
	asideReason string
}

// strike is one failure. All the attempts that are lost in one crash of a worker make a single strike.
type strike struct {
	unpardoned []*pb.Token
	// task is zero for a crash.
	task taskID
}

func (h *failureHistory) suspect() bool     { return len(h.strikes) > 0 }
func (h *failureHistory) onProbation() bool { return h.asideTime > 0 }

// assess adds a worker's results to its history, and marks those that are to be pardoned. It runs before the results are
// committed, so that a cell is never seen to be given up over a failure that is then pardoned.
func (b *blame) assess(w *worker, results []*leaseResult) {
	history := &w.failures
	var crash strike
	var failures []*leaseResult
	for _, result := range results {
		if result.lease.Kind != pb.LeaseKind_LEASE_KIND_ATTEMPT || result.outcome.NotRebuildable {
			continue
		}
		task := taskID{state.RunNumber(result.lease.Counter), result.lease.Task}
		switch {
		case cause.Valid(result.outcome.Cause):
			*history = failureHistory{proven: true}
			delete(b.tasks, task)
		case result.outcome.Cause == pb.Cause_CAUSE_WORKER_LOST:
			crash.unpardoned = append(crash.unpardoned, result.token)
			failures = append(failures, result)
		case result.outcome.Cause == pb.Cause_CAUSE_SANDBOX_ERROR:
			b.noteTaskFailure(task, w)
			if !b.tasks[task].faulty {
				history.strikes = append(history.strikes, strike{[]*pb.Token{result.token}, task})
				failures = append(failures, result)
			}
		}
	}
	if len(crash.unpardoned) > 0 {
		history.strikes = append(history.strikes, crash)
	}
	excess := max(0, len(history.strikes)-maxRememberedStrikes)
	history.strikes = history.strikes[excess:]

	if len(failures) == 0 || len(history.strikes) < maxStrikes || !b.replaceable(w, failures[0].lease.Lease) {
		return
	}
	b.setAside(w, failures[len(failures)-1].outcome)
	for _, failure := range failures {
		failure.pardoned = true
	}
}

// noteTaskFailure notes that a task's sandbox failed on a worker. If that shows the task to be faulty, every worker's strikes for
// the task are removed.
func (b *blame) noteTaskFailure(task taskID, w *worker) {
	failures := b.tasks[task]
	switch {
	case failures == nil:
		b.tasks[task] = &taskFailures{firstWorker: w}
	case !failures.faulty && failures.firstWorker != w && w.failures.proven:
		failures.faulty = true
		for _, other := range b.fleet.workers {
			other.failures.removeStrikes(task)
		}
	}
}

func (h *failureHistory) removeStrikes(task taskID) {
	h.strikes = slices.DeleteFunc(h.strikes, func(s strike) bool { return s.task == task })
	if len(h.strikes) < maxStrikes {
		h.asideTime = 0
		h.asideUntil = 0
	}
}

func (b *blame) replaceable(w *worker, lease state.Lease) bool {
	machine := b.node.Machine()
	run := machine.Live().Active[state.RunNumber(lease.Counter)]
	if run == nil {
		return false
	}
	needs := machine.Plan(run).NeedsOf(lease)
	return needs != nil && b.fleet.hasSubstitute(w, run, needs)
}

func (b *blame) setAside(w *worker, last *pb.Outcome) {
	history := &w.failures
	pardon := &sp.Pardon{}
	for i := range history.strikes {
		pardon.Tokens = append(pardon.Tokens, history.strikes[i].unpardoned...)
		history.strikes[i].unpardoned = nil
	}
	// Nobody waits for this command. If it is lost with the term, the cells merely keep fewer tries.
	b.node.Propose(&sp.Command{Body: &sp.Command_Pardon{Pardon: pardon}})

	history.asideReason = fmt.Sprintf("it failed %d times in a row, last with %s: %s",
		len(history.strikes), cause.Name(last.Cause), plain.Clip(last.Detail, maxReasonDetail))
	if history.asideUntil > b.fleet.now {
		return
	}
	history.asideTime = min(max(minAsideTime, 2*history.asideTime), maxAsideTime)
	history.asideUntil = b.fleet.now + history.asideTime
	b.fleet.log.Warn().Str("worker", w.name()).Str("reason", history.asideReason).Stringer("for", history.asideTime).
		Msg("a worker is set aside")
}

func (b *blame) forgetEndedRuns(live *state.Live) {
	maps.DeleteFunc(b.tasks, func(task taskID, _ *taskFailures) bool { return live.Active[task.run] == nil })
}
