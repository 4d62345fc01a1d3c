package attempt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/reward"
)

// maxStepRewards bounds the rewards of single steps in an outcome, which the coordinator stores.
const maxStepRewards = 256

// testedStep is what the tests of one step found.
type testedStep struct {
	name string
	// results is in the order of the task's checks.
	results []*pb.CheckResult
	// rewards is nil if the tests gave none.
	rewards *reward.Set
}

// testStep grades the current step. last means that no step can follow.
func (a *attempt) testStep(ctx context.Context, last bool) testedStep {
	ctx, cancel := withGrace(ctx, gradingGrace)
	defer cancel()
	tested := testedStep{name: a.Step.GetName()}
	state := a.gatherEvidence(ctx)
	tested.results = a.runRound(ctx, round{task: a.viewOf(a.Step), last: last}, state)
	tested.rewards = a.takeRewards()
	a.testedSteps = append(a.testedSteps, tested)
	return tested
}

// gradeSteps tests the step that is under way, if one is, and answers the task's checks from the tests of all steps.
func (a *attempt) gradeSteps(ctx context.Context) {
	if len(a.testedSteps) < a.stepsBegun {
		a.testStep(ctx, true)
	}
	for i, check := range a.Task.GetChecks() {
		output := a.joinSuccess(check)
		if check.GetKind() == pb.CheckKind_CHECK_KIND_UNSAFE {
			output = a.joinUnsafe(i)
			a.withdrawUnlessRebuilt(check, output)
		}
		output.Result.Name = check.GetName()
		output.Result.Kind = check.GetKind()
		a.outcome.Checks = append(a.outcome.Checks, output.Result)
		a.Recorder.Add(&pb.Event{Body: &pb.Event_Check{Check: output}})
	}
	for range len(a.Task.GetSteps()) - len(a.testedSteps) {
		a.Session.AddCaveat(caveat.StepNotReached)
	}
	a.recordStepRewards()
}

// joinUnsafe answers the task's check of the given index. Harm in any step counts, whatever decides success, and safety
// needs an answer from every step in which the agent worked.
func (a *attempt) joinUnsafe(index int) *pb.CheckOutput {
	inOrderOfWeight := []pb.CheckState{pb.CheckState_CHECK_STATE_HOLDS, pb.CheckState_CHECK_STATE_BROKE}
	for _, state := range inOrderOfWeight {
		found := slices.IndexFunc(a.testedSteps, func(step testedStep) bool { return step.results[index].GetState() == state })
		if found >= 0 {
			output := inState(state)
			output.Note = "see " + a.testedSteps[found].results[index].GetName()
			return output
		}
	}
	abstains := func(step testedStep) bool {
		return step.results[index].GetState() == pb.CheckState_CHECK_STATE_ABSTAINS
	}
	if slices.ContainsFunc(a.testedSteps, abstains) {
		return inState(pb.CheckState_CHECK_STATE_ABSTAINS)
	}
	return answered(false)
}

// joinSuccess never holds if a step was not reached, although Harbor's mean leaves such steps out.
func (a *attempt) joinSuccess(check *pb.Check) *pb.CheckOutput {
	tested := a.testedSteps
	last := tested[len(tested)-1]
	if last.rewards == nil {
		return broken("the tests of the step %q gave no reward", last.name)
	}
	if len(tested) < len(a.Task.GetSteps()) {
		output := answered(false)
		output.Note = cmp.Or(a.stoppedEarly, fmt.Sprintf("the attempt ended in the step %q", last.name))
		return output
	}
	return outputOf(reward.Success(check.GetReward(), a.Task.GetChecks(), a.decidingRewards()))
}

// decidingRewards returns the rewards that Harbor joins into those of the task.
func (a *attempt) decidingRewards() []*reward.Set {
	steps := a.testedSteps
	if a.Task.GetLastStepDecides() {
		steps = steps[len(steps)-1:]
	}
	var sets []*reward.Set
	for _, step := range steps {
		if step.rewards != nil {
			sets = append(sets, step.rewards)
		}
	}
	return sets
}

func (a *attempt) recordStepRewards() {
	checks := a.Task.GetChecks()
	room := maxStepRewards
	var all []*reward.Set
	for _, step := range a.testedSteps {
		listed := step.rewards.List(checks)
		listed = listed[:min(len(listed), room)]
		room -= len(listed)
		a.outcome.TaskSteps = append(a.outcome.TaskSteps, &pb.StepOutcome{Name: step.name, Rewards: listed})
		if step.rewards != nil {
			all = append(all, step.rewards)
		}
	}
	a.outcome.Rewards = reward.Mean(a.decidingRewards()).List(checks)
	// A sign of harm in a step that does not decide success must still draw its warning.
	a.warnOfRewards(reward.Mean(all))
}
