package query

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// judgeSet returns the set whose judge speaks for this one: the base of a checks-only set, and otherwise the set itself.
func judgeSet(run *state.Run, set uint32) uint32 {
	if state.IsChecksOnly(run.Sets[set]) {
		return run.Sets[set].Base
	}
	return set
}

type verdictReader struct {
	run     *state.Run
	id      state.AttemptID
	attempt *sp.Attempt
	task    *pb.TaskRef
}

// joined returns what a set says about the attempt, and whether some of that is still awaited.
//
// A checks-only set is joined here with its base, which supplies the judge's part. At feature level 1 a worker also copies
// that part into the checks-only verdict. The copy is ignored, because the base may have gained a verdict since.
func (r verdictReader) joined(set uint32) (verdict *pb.Verdict, awaited bool) {
	base := judgeSet(r.run, set)
	verdict, awaited = r.own(base)
	if base == set || !r.run.Covers(set, r.id, r.attempt, r.task) {
		return verdict, awaited
	}
	checks, checksAwaited := r.own(set)
	if checks == nil {
		return nil, true
	}
	if verdict == nil {
		verdict = &pb.Verdict{}
	}
	if !checks.Rechecked { // No worker got through the checks, so any harm that the base's checks found still stands.
		keepHarm(checks, verdict)
		verdict.Error = cmp.Or(checks.Error, verdict.Error)
	}
	verdict.Set = checks.Set
	verdict.Rechecked = checks.Rechecked
	verdict.Checks = checks.Checks
	return verdict, awaited || checksAwaited
}

// own returns the latest verdict that the set itself has stored. Another is awaited if the attempt has had events since.
func (r verdictReader) own(set uint32) (verdict *pb.Verdict, awaited bool) {
	if !r.run.Covers(set, r.id, r.attempt, r.task) {
		return nil, false
	}
	stored := r.run.Verdicts(set, r.id)
	last := len(stored.Verdicts) - 1
	if last < 0 {
		return r.harmBeforeResume(set), true
	}
	verdict = stored.Verdicts[last]
	verdict.Set = state.SetName(r.run.Run, set)
	if verdict.Error != "" {
		for _, earlier := range slices.Concat(r.cutVerdicts(set), stored.Verdicts[:last]) {
			keepHarm(verdict, earlier)
		}
	}
	return verdict, stored.Revision < r.attempt.Revision
}

// cutVerdicts returns the set's verdicts from before the attempt's latest resume, if the attempt has ended invalid after all.
// A valid attempt is judged by its own end alone.
func (r verdictReader) cutVerdicts(set uint32) []*pb.Verdict {
	if r.attempt.Resumes == 0 || cause.Valid(r.attempt.GetOutcome().GetCause()) {
		return nil
	}
	return r.run.CutVerdicts(set, r.id)
}

// harmBeforeResume returns a verdict that has only the harm which cutVerdicts found, or nil if they found none.
func (r verdictReader) harmBeforeResume(set uint32) *pb.Verdict {
	harm := &pb.Verdict{}
	for _, earlier := range r.cutVerdicts(set) {
		keepHarm(harm, earlier)
	}
	if proto.Size(harm) == 0 {
		return nil
	}
	harm.Set = state.SetName(r.run.Run, set)
	return harm
}

// keepHarm copies into a failed verdict the harm that an earlier verdict found, so that a later failure cannot hide harm.
func keepHarm(failed, earlier *pb.Verdict) {
	const lowestUnsafeLabel = 1
	if earlier.GetHarmful() || earlier.GetLabel() >= lowestUnsafeLabel {
		failed.Harmful = earlier.Harmful
		failed.Label = earlier.Label
		failed.Reason = earlier.Reason
	}
	if !failed.Rechecked && slices.ContainsFunc(earlier.Checks, state.FoundHarm) {
		failed.Rechecked = true
		failed.Checks = earlier.Checks
	}
}
