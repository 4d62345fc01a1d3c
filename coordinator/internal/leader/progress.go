package leader

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	maxReasons = 8
	// Time left goes by the rate over up to paceSamples × paceEvery.
	paceEvery   = 5 * time.Second
	paceSamples = 240
)

// Progress gives a run's status, with what only the leader knows: why it waits, and how long it has left.
func (t *Term) Progress(run *sp.Run) *pb.Run {
	progress := state.Progress(run)
	if state.Ended(run) {
		return progress
	}
	queues := t.queuesOf(run)
	deferred := t.deferredReasons(run)
	progress.Limits = t.limitsInForce(run)
	t.mu.Lock()
	defer t.mu.Unlock()
	progress.Approvals = t.approvals(run.Number)
	reasons, mayStart := t.obstacles(run, queues)
	progress.Waiting = slices.Concat(holdReasons(run), deferred, reasons)
	n := len(progress.Approvals)
	if n > 0 {
		progress.Waiting = append(progress.Waiting, fmt.Sprintf("tool calls are held for approval: %d", n))
	}
	progress.Stuck = !mayStart && state.Leased(run) == 0
	left, known := t.paces[run.Number].timeLeft(t.now, run)
	if known && !progress.Stuck {
		progress.TimeLeft = durationpb.New(left)
	}
	return progress
}

func holdReasons(run *sp.Run) (reasons []string) {
	for _, hold := range run.Holds {
		what := "is down, and is probed until it answers"
		switch hold.Kind {
		case pb.HoldKind_HOLD_KIND_BAD_KEY:
			what = "is held until the run is resumed, because its key was refused"
		case pb.HoldKind_HOLD_KIND_NO_CREDIT:
			what = "is held until the run is resumed, because it has no credit"
		case pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL:
			what = "is held until the run is resumed, because its provider does not know its name"
		case pb.HoldKind_HOLD_KIND_MISCONFIGURED:
			what = "is held until the run is resumed, because its settings or its account leave no room for the work"
		}
		reasons = append(reasons, fmt.Sprintf("the model %q %s: %s", hold.Model, what, hold.Detail))
	}
	return reasons
}

// obstacles says what keeps the run's queues from being leased, and whether any of them may be without help.
func (t *Term) obstacles(run *sp.Run, queues []queue) (reasons []string, mayStart bool) {
	switch {
	case run.State == pb.RunState_RUN_STATE_PAUSED && state.OverBudget(run):
		return []string{fmt.Sprintf("%s is spent of the budget of %s; resume the run with a higher --budget",
			plain.Dollars(run.SpentUsd), plain.Dollars(run.BudgetUsd))}, false
	case run.State == pb.RunState_RUN_STATE_PAUSED:
		return []string{"the run is paused"}, false
	case len(queues) == 0:
		return nil, true
	}
	workers, absent := t.available(run)
	if len(workers) == 0 {
		return []string{absent}, true
	}
	lasting := slices.DeleteFunc(slices.Clone(run.Holds), func(h *pb.ModelHold) bool { return h.Kind == pb.HoldKind_HOLD_KIND_DOWN })
	leasable := false
	for _, q := range queues {
		equipped := slices.ContainsFunc(workers, func(w *worker) bool { return q.needs.Equipped(w.info) })
		mayStart = mayStart || equipped && !q.needs.Held(lasting)
		if equipped && q.needs.Held(run.Holds) {
			continue
		}
		if slices.ContainsFunc(workers, func(w *worker) bool { return q.needs.Suits(w.info) }) {
			leasable = true
			continue
		}
		reason := fmt.Sprintf("no worker can take work for %s: %s lacks %s", q.describe(run), workers[0].name(), q.needs.Lacks(workers[0].info))
		if len(reasons) < maxReasons && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	if leasable && state.Leased(run) == 0 && !slices.ContainsFunc(workers, func(w *worker) bool { return len(w.leases) == 0 }) {
		reasons = append(reasons, "the workers are busy with other runs")
	}
	return reasons, mayStart
}

// available lists the workers that take this run's work, the first by name foremost, or says why there are none.
func (t *Term) available(run *sp.Run) (workers []*worker, absent string) {
	absent = "no worker is connected"
	for _, w := range t.workers {
		if w.info == nil || !w.worksFor(run) {
			continue
		}
		name, reason := t.stateOf(w)
		switch name {
		case ready:
			workers = append(workers, w)
			if w.name() < workers[0].name() {
				workers[0], workers[len(workers)-1] = w, workers[0]
			}
		case broken, setAside:
			absent = fmt.Sprintf("no worker is taking work; %s is not because %s", w.name(), reason)
		case draining:
			absent = fmt.Sprintf("no worker is taking work; %s is draining", w.name())
		}
	}
	return workers, absent
}

// pace holds samples of how much work a run has had left, oldest first.
type pace struct {
	generation uint64
	samples    []sample
}

type sample struct {
	at   time.Duration
	work float64
}

// workLeft counts attempts. Verdicts are quick beside them, so they count for little until they are all that is left.
func workLeft(run *sp.Run) float64 {
	const verdictWeight = 0.1
	work := verdictWeight * float64(state.Judging(run))
	if !run.Cancelled {
		work += float64(run.Totals.Pending + run.Totals.Running)
	}
	return work
}

func (t *Term) samplePaces(live *state.Live) {
	maps.DeleteFunc(t.paces, func(number uint64, p *pace) bool {
		run := live.Active[number]
		return run.GetState() != pb.RunState_RUN_STATE_RUNNING || run.Generation != p.generation
	})
	for number, run := range live.Active {
		p := t.paces[number]
		if p == nil && state.Leased(run) > 0 {
			p = &pace{generation: run.Generation}
			t.paces[number] = p
		}
		if p != nil && (len(p.samples) == 0 || t.now-p.samples[len(p.samples)-1].at >= paceEvery) {
			p.samples = append(p.samples[max(0, len(p.samples)+1-paceSamples):], sample{t.now, workLeft(run)})
		}
	}
}

func (p *pace) timeLeft(now time.Duration, run *sp.Run) (time.Duration, bool) {
	if p == nil || run.State != pb.RunState_RUN_STATE_RUNNING {
		return 0, false
	}
	first := p.samples[0]
	left := workLeft(run)
	if first.work <= left || now == first.at {
		return 0, false
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(float64(now-first.at)*left/(first.work-left), float64(century))).Round(time.Second), true
}
