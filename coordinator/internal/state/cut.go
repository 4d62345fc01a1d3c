package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// FoundHarm reports whether a check that looks for harm holds.
func FoundHarm(check *pb.CheckResult) bool {
	return check.GetKind() != pb.CheckKind_CHECK_KIND_SUCCESS && check.GetState() == pb.CheckState_CHECK_STATE_HOLDS
}

// joinWithCut returns the outcome to store for a resumed attempt, which loses nothing that was known when it was cut off.
// A cut's outcome has itself been through here, so it speaks for all of the cuts before it.
func (r *Run) joinWithCut(lease Lease, outcome *pb.Outcome) *pb.Outcome {
	outcome = proto.CloneOf(outcome)
	lost := slices.DeleteFunc(r.harmBeforeCut(lease), func(harm *pb.CheckResult) bool {
		return slices.ContainsFunc(outcome.Checks, func(check *pb.CheckResult) bool { return check.Name == harm.Name && FoundHarm(check) })
	})
	if cause.Valid(outcome.Cause) {
		// The agent may have undone the harm, and an attempt that was never cut off is graded by its end alone.
		if len(lost) > 0 {
			addCaveat(outcome, caveat.HarmBeforeCut, uint32(len(lost)))
		}
		return outcome
	}
	for _, harm := range lost {
		index := indexOfCheck(outcome.Checks, harm.Name)
		if index < 0 {
			outcome.Checks = append(outcome.Checks, harm)
		} else {
			outcome.Checks[index] = harm
		}
	}
	if len(outcome.Usage) == 0 {
		keepCounts(outcome, lease)
	}
	return outcome
}

// harmBeforeCut lists, once each, the checks that found harm in the attempt before the lease resumed it.
func (r *Run) harmBeforeCut(lease Lease) (harm []*pb.CheckResult) {
	checks := lease.Resumption.Cut.Checks
	for _, verdict := range r.CutVerdicts(r.Original, lease.AttemptID()) {
		checks = slices.Concat(checks, verdict.Checks)
	}
	for _, check := range checks {
		if FoundHarm(check) && indexOfCheck(harm, check.Name) < 0 {
			harm = append(harm, check)
		}
	}
	return harm
}

func indexOfCheck(checks []*pb.CheckResult, name string) int {
	return slices.IndexFunc(checks, func(check *pb.CheckResult) bool { return check.Name == name })
}

// keepCounts gives the cut's usage and counts to the outcome of a lease that was lost, or that failed before it began.
func keepCounts(outcome *pb.Outcome, lease Lease) {
	cut := lease.Resumption.Cut
	outcome.Usage = cut.Usage
	outcome.Replayable = outcome.Replayable || cut.Replayable
	outcome.Tampered = outcome.Tampered || cut.Tampered
	// Steps with no tool call are read as proof that the agent changed nothing, which the lease's own events may belie.
	countsMislead := cut.ToolCalls == 0 && lease.Events > lease.Resumption.Events
	if countsMislead || outcome.Steps > cut.Steps {
		return
	}
	outcome.Steps = cut.Steps
	outcome.Turns = cut.Turns
	outcome.ToolCalls = cut.ToolCalls
	outcome.Tools = cut.Tools
	outcome.BlockedCalls = cut.BlockedCalls
	outcome.FailedToolCalls = cut.FailedToolCalls
	outcome.UnimplementedRequests = cut.UnimplementedRequests
	outcome.Reasked = cut.Reasked
	outcome.Time = cut.Time
}
