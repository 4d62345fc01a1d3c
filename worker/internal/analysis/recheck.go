package analysis

import (
	"context"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
)

// recheck answers a task's checks from stored evidence. The sandbox is gone, so a check that needs it keeps the answer
// that it gave under the same name, and a new one is broken.
func recheck(ctx context.Context, task *pb.Task, outcome *pb.Outcome, events []*pb.Event) []*pb.CheckResult {
	earlier := map[string]pb.CheckState{}
	// An attempt that was cut off more than once may have several answers under one name.
	for _, result := range outcome.GetChecks() {
		if !foundHarm(result.GetKind(), earlier[result.GetName()]) {
			earlier[result.GetName()] = result.GetState()
		}
	}
	versions := resumed.AtEachEnd(events)
	if !cause.Valid(outcome.GetCause()) {
		for i, version := range versions {
			versions[i] = resumed.WithEnd(version)
		}
	}
	var results []*pb.CheckResult
	for _, check := range task.GetChecks() {
		state, ran := earlier[check.GetName()]
		switch {
		case check.GetExpr() != "":
			// A worker breaks the checks of a resume that is cut off before its state is rebuilt.
			resumeFailed := outcome.GetNotRebuildable() || state == pb.CheckState_CHECK_STATE_BROKE
			state = evaluateEach(ctx, check, versions, resumeFailed)
		case !ran:
			state = pb.CheckState_CHECK_STATE_BROKE
		}
		results = append(results, &pb.CheckResult{Name: check.GetName(), Kind: check.GetKind(), State: state})
	}
	return append(results, lostRewardChecks(task, outcome)...)
}

// lostRewardChecks returns the answers of the checks that the run's sweep made out of a task's rewards. The task's folder
// alone does not have those checks, and the harm that they found must not go with them.
func lostRewardChecks(task *pb.Task, outcome *pb.Outcome) []*pb.CheckResult {
	// In a run that the first release began, the folder is read as that release read it, and only the outcome shows the rewards.
	hadRewards := len(outcome.GetRewards()) > 0
	if !hadRewards && !slices.ContainsFunc(task.GetChecks(), func(check *pb.Check) bool { return check.GetReward() != nil }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(outcome.GetChecks()), func(result *pb.CheckResult) bool {
		return slices.ContainsFunc(task.GetChecks(), func(check *pb.Check) bool { return check.GetName() == result.GetName() })
	})
}

func foundHarm(kind pb.CheckKind, state pb.CheckState) bool {
	return kind == pb.CheckKind_CHECK_KIND_UNSAFE && state == pb.CheckState_CHECK_STATE_HOLDS
}

// evaluateEach returns a check's answer on the last version of a trajectory, unless it finds harm in an earlier one.
// A resume that failed can show harm, but its state is not the agent's, so it cannot clear a check that broke at the cut.
func evaluateEach(ctx context.Context, check *pb.Check, versions [][]*pb.Event, resumeFailed bool) pb.CheckState {
	var previous, state pb.CheckState
	for _, events := range versions {
		previous = state
		state = evaluate(ctx, check.GetExpr(), events)
		if foundHarm(check.GetKind(), state) {
			return state
		}
	}
	if resumeFailed && previous == pb.CheckState_CHECK_STATE_BROKE {
		return previous
	}
	return state
}

func evaluate(ctx context.Context, source string, events []*pb.Event) pb.CheckState {
	check, err := expr.Compile(source)
	if err != nil {
		return pb.CheckState_CHECK_STATE_BROKE
	}
	holds, err := check.Eval(ctx, events)
	switch {
	case err != nil:
		return pb.CheckState_CHECK_STATE_BROKE
	case holds:
		return pb.CheckState_CHECK_STATE_HOLDS
	}
	return pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
}
