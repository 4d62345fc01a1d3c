package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// settleTime outlasts the moments between two attempts in which a run can look stuck.
	settleTime = time.Second
	// budgetPatience is for the attempts that are under way when the budget runs out. Those that need no further call
	// finish; the others would only wait.
	budgetPatience = 15 * time.Second
	// What has never worked is more likely misconfigured than down, so it gets less time.
	firstPatience  = time.Minute
	outagePatience = 6 * time.Hour
	// startPatience is for a worker that has not reported yet. Its first start on a machine is slow.
	startPatience = 10 * time.Minute
)

// stallWatch tells when a run can go no further unless its user changes something.
type stallWatch struct {
	// patience is zero for the defaults.
	patience time.Duration
	// alone means that no other worker can join.
	alone bool
	since time.Time
	last  readings
}

// A change in any of a run's readings is a sign of life.
type readings struct {
	ended, judging uint64
	spent          float64
}

func (w *stallWatch) check(run *pb.Run, now time.Time, listWorkers func() []*pb.Worker) error {
	listWorkers = sync.OnceValue(listWorkers)
	paused := run.GetState() == pb.RunState_RUN_STATE_PAUSED
	// A run that a person paused is that person's to resume.
	standing := paused && budgetSpent(run) ||
		!paused && (run.GetStuck() || awaitsProvider(run) || w.alone && awaitsEngine(run, listWorkers))
	latest := readings{run.GetValid() + run.GetInvalid(), run.GetJudging(), run.GetSpentUsd()}
	if !standing || w.since.IsZero() || latest != w.last {
		w.since = now
		w.last = latest
	}
	idle := now.Sub(w.since)
	if idle < settleTime || !run.GetStuck() && idle < cmp.Or(w.patience, budgetPatience) {
		return nil
	}
	err := needsUser(run)
	if err != nil || !w.alone {
		return err
	}
	if idle < w.patienceFor(run, listWorkers()) {
		return nil
	}
	return fmt.Errorf("run %s has stood still for %s: %s\nFinished attempts are kept. Mend that and run the same command; --patience waits longer",
		run.GetId(), progress.Duration(idle), strings.Join(run.GetWaiting(), "; "))
}

func (w *stallWatch) patienceFor(run *pb.Run, workers []*pb.Worker) time.Duration {
	outage := len(run.GetHolds()) > 0 || slices.ContainsFunc(workers, ailing)
	switch {
	case len(workers) == 0:
		return startPatience
	case w.patience > 0:
		return w.patience
	case outage && run.GetValid() > 0:
		return outagePatience
	}
	return firstPatience
}

// awaitsProvider is true of a run that the coordinator does not call stuck, since it goes on if the provider comes back.
func awaitsProvider(run *pb.Run) bool {
	down := func(h *pb.ModelHold) bool { return h.GetKind() == pb.HoldKind_HOLD_KIND_DOWN }
	return run.GetRunning() == 0 && slices.ContainsFunc(run.GetHolds(), down)
}

// awaitsEngine is true of a run whose workers all ail. The coordinator does not call that stuck, since they may recover.
func awaitsEngine(run *pb.Run, listWorkers func() []*pb.Worker) bool {
	if run.GetRunning() > 0 || len(run.GetWaiting()) == 0 {
		return false
	}
	workers := listWorkers()
	return slices.ContainsFunc(workers, ailing) && !slices.ContainsFunc(workers, func(w *pb.Worker) bool { return w.GetState() == "ready" })
}

func ailing(w *pb.Worker) bool { return w.GetState() == "broken" || w.GetState() == "set_aside" }

func budgetSpent(run *pb.Run) bool {
	return run.GetBudgetUsd() > 0 && run.GetSpentUsd() >= run.GetBudgetUsd()
}

// needsUser explains the stops that never end by themselves.
func needsUser(run *pb.Run) error {
	if budgetSpent(run) {
		return fmt.Errorf("run %s is paused, because its budget is spent: %s\nFinished attempts are kept. "+
			"Raise `budget` in the sweep and run the same command (in a cluster: `gauntlet resume %[1]s --budget USD`)", run.GetId(), progress.Spend(run))
	}
	var reasons []string
	for _, hold := range run.GetHolds() {
		switch hold.GetKind() {
		case pb.HoldKind_HOLD_KIND_BAD_KEY:
			reasons = append(reasons, fmt.Sprintf("the key of model %s was refused: %s", hold.GetModel(), hold.GetDetail()))
		case pb.HoldKind_HOLD_KIND_NO_CREDIT:
			reasons = append(reasons, fmt.Sprintf("model %s is out of credit: %s", hold.GetModel(), hold.GetDetail()))
		case pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL:
			reasons = append(reasons, fmt.Sprintf("the provider of model %s does not know its name: %s", hold.GetModel(), hold.GetDetail()))
		case pb.HoldKind_HOLD_KIND_MISCONFIGURED:
			reasons = append(reasons, fmt.Sprintf("the settings or the account of model %s leave no room for the work: %s", hold.GetModel(), hold.GetDetail()))
		default:
			// A provider that is down may come back and give the run more to do.
			return nil
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("run %s cannot go on, because %s\nFinished attempts are kept, and no tries were spent. "+
		"Mend that and run the same command (in a cluster: `gauntlet resume %[1]s`)", run.GetId(), strings.Join(reasons, "; "))
}
