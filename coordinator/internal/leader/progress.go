package leader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	maxWorkerReasons = 8
	maxDeferredCells = 3
)

// Progress returns a run's status, including what only the leader knows: why the run waits, and how long it has left.
func (t *Term) Progress(run *sp.Run) *pb.Run {
	progress := query.Progress(run)
	if state.Ended(run) {
		return progress
	}
	queues := listQueues(t.machine, run)
	deferred := deferredReasons(t.machine, run)
	progress.Limits = t.quotas.limitsInForce(run)

	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	obstacles, mayStart := findObstacles(t.fleet, run, queues)
	progress.Waiting = slices.Concat(holdReasons(run), deferred, obstacles)
	progress.Approvals = t.approvals.undecided(run.Number)
	if len(progress.Approvals) > 0 {
		progress.Waiting = append(progress.Waiting, fmt.Sprintf("tool calls are held for approval: %d", len(progress.Approvals)))
	}
	progress.Stuck = !mayStart && state.CountLeases(run) == 0
	left, known := t.estimator.timeLeft(run, t.fleet.now)
	if known && !progress.Stuck {
		progress.TimeLeft = durationpb.New(left)
	}
	return progress
}

var holdCauses = map[pb.HoldKind]string{
	pb.HoldKind_HOLD_KIND_BAD_KEY:       "its key was refused",
	pb.HoldKind_HOLD_KIND_NO_CREDIT:     "it has no credit",
	pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL: "its provider does not know its name",
	pb.HoldKind_HOLD_KIND_MISCONFIGURED: "its settings or its account leave no room for the work",
}

func holdReasons(run *sp.Run) (reasons []string) {
	for _, hold := range run.Holds {
		condition := "is down, and is probed until it answers"
		if cause, ok := holdCauses[hold.Kind]; ok {
			condition = "is held until the run is resumed, because " + cause
		}
		reasons = append(reasons, fmt.Sprintf("the model %q %s: %s", hold.Model, condition, hold.Detail))
	}
	return reasons
}

// deferredReasons names the cells that are deferred until last, starting with those that have met the most outages.
func deferredReasons(machine *state.Machine, run *sp.Run) (reasons []string) {
	if !slices.ContainsFunc(run.Lanes, func(lane *sp.Lane) bool { return lane.Deferred > 0 }) {
		return nil
	}
	var cells []state.DeferredCell
	// An error means either that the run is gone, or that the file is damaged, which the machine reports by itself.
	_ = machine.View(func(tx *state.Tx) error {
		current, err := tx.FindRun(run.Id)
		if err != nil {
			return err
		}
		cells = current.DeferredCells()
		return nil
	})
	slices.SortStableFunc(cells, func(a, b state.DeferredCell) int { return cmp.Compare(b.Outages, a.Outages) })
	for i, cell := range cells {
		if i == maxDeferredCells {
			return append(reasons, fmt.Sprintf("%d more cells are put last for the same reason", len(cells)-i))
		}
		reasons = append(reasons, fmt.Sprintf("%s is put last, because its model went down under %d of its attempts in a row",
			cell.Name, cell.Outages))
	}
	return reasons
}

// findObstacles says what keeps the run's queues from being leased. mayStart is false if none of the work can start until a
// person acts. The caller must hold fleet.mu.
func findObstacles(f *fleet, run *sp.Run, queues []queue) (reasons []string, mayStart bool) {
	switch {
	case run.State == pb.RunState_RUN_STATE_PAUSED && state.OverBudget(run):
		return []string{fmt.Sprintf("%s is spent of the budget of %s; resume the run with a higher --budget",
			plain.Dollars(run.SpentUsd), plain.Dollars(run.BudgetUsd))}, false
	case run.State == pb.RunState_RUN_STATE_PAUSED:
		return []string{"the run is paused"}, false
	case len(queues) == 0:
		return nil, true
	}
	workers, whyNone := f.readyFor(run)
	if len(workers) == 0 {
		return []string{whyNone}, true
	}
	example := slices.MinFunc(workers, func(a, b *worker) int { return strings.Compare(a.name(), b.name()) })
	// A model that is down is probed, so its hold ends without a person. Every other kind of hold needs one.
	lastingHolds := slices.DeleteFunc(slices.Clone(run.Holds), func(hold *pb.ModelHold) bool {
		return hold.Kind == pb.HoldKind_HOLD_KIND_DOWN
	})

	leasable := false
	for _, q := range queues {
		equipped := slices.ContainsFunc(workers, func(w *worker) bool { return q.needs.MetIgnoringOutages(w.info) })
		if equipped && !q.needs.Held(lastingHolds) {
			mayStart = true
		}
		if equipped && q.needs.Held(run.Holds) {
			continue // holdReasons explains this queue.
		}
		if slices.ContainsFunc(workers, func(w *worker) bool { return q.needs.MetBy(w.info) }) {
			leasable = true
			continue
		}
		reason := fmt.Sprintf("no worker can take work for %s: %s lacks %s",
			q.describe(run), example.name(), q.needs.DescribeMissing(example.info))
		if len(reasons) < maxWorkerReasons && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	anyIdle := slices.ContainsFunc(workers, func(w *worker) bool { return len(w.leases) == 0 })
	if leasable && state.CountLeases(run) == 0 && !anyIdle {
		reasons = append(reasons, "the workers are busy with other runs")
	}
	return reasons, mayStart
}

func (f *fleet) readyFor(run *sp.Run) (workers []*worker, whyNone string) {
	whyNone = "no worker is connected"
	for _, w := range f.workers {
		if !worksFor(w.info, run) {
			continue
		}
		name, reason := f.stateOf(w)
		switch name {
		case stateReady:
			workers = append(workers, w)
		case stateBroken, stateSetAside:
			whyNone = fmt.Sprintf("no worker is taking work; %s is not because %s", w.name(), reason)
		case stateDraining:
			whyNone = fmt.Sprintf("no worker is taking work; %s is draining", w.name())
		}
	}
	return workers, whyNone
}
