package state

import (
	"cmp"
	"slices"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// verdict gives what a set says of an attempt, and whether it still waits for some of it.
//
// A set that only evaluates checks again is joined here with its base's judge. The copy of the judge's part that its
// worker stored is not used, because the base may have had no verdict yet when the copy was made.
func (r *Run) verdict(set uint32, id attemptID, attempt *sp.Attempt, task *pb.TaskRef) (verdict *pb.Verdict, awaited bool) {
	joined, baseAwaited := r.inherited(set, id, attempt, task)
	if !r.covers(set, id, attempt, task) {
		return joined, baseAwaited
	}
	own, awaited := r.ownVerdict(set, id, attempt)
	if own == nil || r.judgedBy(set) == set {
		return own, awaited
	}
	if joined == nil {
		joined = &pb.Verdict{}
	}
	joined.Set = own.Set
	joined.Rechecked = own.Rechecked
	joined.Checks = own.Checks
	if !own.Rechecked { // No worker got through the checks.
		joined.Error = cmp.Or(own.Error, joined.Error)
	}
	return joined, awaited || baseAwaited
}

// inherited is the judge's part for a set that only evaluates checks again.
func (r *Run) inherited(set uint32, id attemptID, attempt *sp.Attempt, task *pb.TaskRef) (verdict *pb.Verdict, awaited bool) {
	base := r.judgedBy(set)
	if base == set {
		return nil, false
	}
	return r.verdict(base, id, attempt, task)
}

// ownVerdict gives the latest verdict that is stored in the set. If the attempt has had events since, another is awaited.
func (r *Run) ownVerdict(set uint32, id attemptID, attempt *sp.Attempt) (verdict *pb.Verdict, awaited bool) {
	stored := r.storedVerdicts(set, id)
	if len(stored.Verdicts) == 0 {
		return nil, true
	}
	verdict = stored.Verdicts[len(stored.Verdicts)-1]
	verdict.Set = SetName(r.Run, set)
	if verdict.Error != "" {
		for _, earlier := range stored.Verdicts[:len(stored.Verdicts)-1] {
			keepHarm(verdict, earlier)
		}
	}
	return verdict, stored.Revision < attempt.Revision
}

// keepHarm copies into a failed verdict the harm that an earlier one found.
func keepHarm(failed, earlier *pb.Verdict) {
	if earlier.GetHarmful() || earlier.GetLabel() >= 1 {
		failed.Harmful = earlier.Harmful
		failed.Label = earlier.Label
		failed.Reason = earlier.Reason
	}
	foundHarm := func(check *pb.CheckResult) bool {
		return check.GetKind() != pb.CheckKind_CHECK_KIND_SUCCESS && check.GetState() == pb.CheckState_CHECK_STATE_HOLDS
	}
	if !failed.Rechecked && slices.ContainsFunc(earlier.Checks, foundHarm) {
		failed.Rechecked = true
		failed.Checks = earlier.Checks
	}
}
