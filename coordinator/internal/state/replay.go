package state

// Repeat i of a replay's cell stands for the i-th valid attempt of the parent's cell, so no other repeat can replace it. An
// attempt that fails by a fault of ours therefore starts again in place, with an empty trajectory, until it has itself failed
// max_invalid times. An attempt that cannot be rebuilt would only fail again, and stays invalid.

import (
	"slices"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// outOfTriesFlag marks an attempt of a replay that has used up its tries. A replay calls no model, so the bit is free there.
const outOfTriesFlag = causedOutageFlag

func isReplay(run *sp.Run) bool {
	return run.Derivation.GetKind() == pb.DerivationKind_DERIVATION_KIND_REPLAY
}

func (c cell) countReplays(run *sp.Run) cellCounts {
	counts := cellCounts{wanted: run.Repeats - c.unwanted - uint32(len(c.ends))}
	for _, end := range c.ends {
		switch {
		case end == stillRunning:
			counts.running++
		case cause.Valid(causeOf(end)):
			counts.valid++
		case awaitsReopening(end):
			counts.invalid++
			counts.wanted++
		default:
			counts.invalid++
			counts.givenUp = counts.givenUp || end&outOfTriesFlag != 0
		}
	}
	counts.topUps = min(c.topUps, counts.wanted)
	return counts
}

// endReplay notes in an attempt's cell how the attempt has ended. The caller must save the attempt.
func (r *Run) endReplay(id AttemptID, attempt *sp.Attempt) {
	outcome := attempt.Outcome
	if cause.Valid(outcome.Cause) || outcome.NotRebuildable {
		r.changeCell(id.CellID, func(c *cell) { c.ends[id.Repeat] = byte(outcome.Cause) })
		r.inheritVerdicts(id, attempt)
		return
	}
	if countsAsFailure(outcome.Cause) {
		attempt.Failures++
	}
	r.scheduleReplay(id, attempt)
}

// scheduleReplay makes an attempt that has failed due to start again, if it has tries left.
func (r *Run) scheduleReplay(id AttemptID, attempt *sp.Attempt) {
	r.changeCell(id.CellID, func(c *cell) {
		end := byte(attempt.Outcome.Cause)
		switch {
		case attempt.Failures >= r.MaxInvalid:
			c.ends[id.Repeat] = end | outOfTriesFlag
		case !awaitsReopening(c.ends[id.Repeat]):
			c.ends[id.Repeat] = end | reopenFlag
			c.topUps++
		}
	})
}

// refundReplay is refundTry for a replay.
func (r *Run) refundReplay(lease Lease) {
	id := lease.AttemptID()
	attempt := r.Attempt(id)
	failed := countsAsFailure(attempt.GetOutcome().GetCause()) && !attempt.Outcome.NotRebuildable
	if !failed || attempt.Failures == 0 || r.cell(id.CellID).pardons >= r.MaxInvalid+extraPardons {
		return
	}
	lease.Pardoned = true
	r.changeCell(id.CellID, func(c *cell) { c.pardons++ })
	r.setReplayFailures(id, attempt.Failures-1)
}

// retryReplays gives max_invalid more tries to each of the cell's attempts that has run out of them.
func (r *Run) retryReplays(id CellID) {
	for repeat, end := range slices.Clone(r.cell(id).ends) {
		if end&outOfTriesFlag != 0 {
			r.setReplayFailures(AttemptID{id, uint32(repeat)}, 0)
		}
	}
}

func (r *Run) setReplayFailures(id AttemptID, failures uint32) {
	attempt := r.Attempt(id)
	attempt.Failures = failures
	r.saveAttempt(id, attempt)
	r.scheduleReplay(id, attempt)
}

// inheritsVerdicts reports whether the set takes its verdicts from the parent run, so that no judge is called for it.
func (r *Run) inheritsVerdicts(set uint32) bool { return isReplay(r.Run) && set == r.Original }

// inheritVerdicts copies the parent's verdicts, if the replay's own set covers the attempt. They are copied, and not joined
// when read, because the replay must outlive its parent.
func (r *Run) inheritVerdicts(id AttemptID, attempt *sp.Attempt) {
	_, task, _ := r.Plan().Indexes(id.CellID)
	if !r.Covers(r.Original, id, attempt, r.Plan().Tasks[task]) {
		return
	}
	verdicts := r.parentVerdicts(id)
	for _, verdict := range verdicts {
		// The parent has paid for the judge, and the replay has run the checks itself.
		verdict.Usage = nil
		verdict.Rechecked = false
		verdict.Checks = nil
	}
	if len(verdicts) == 0 {
		verdicts = []*pb.Verdict{{Error: "a replay calls no judge, and its parent has no verdict of this judge to carry over; " +
			"rescore the replay to get one"}}
	}
	r.bucket(verdictsBucket).Store(verdictKey(r.Original, id), &sp.Verdicts{Verdicts: verdicts, Revision: attempt.Revision})
}

// parentVerdicts returns what the replay's judge has said of an attempt's parent.
func (r *Run) parentVerdicts(id AttemptID) []*pb.Verdict {
	parent := r.tx.Run(r.Parent)
	if parent == nil {
		return nil
	}
	set := parent.findSetOfJudge(r.Sets[r.Original].Digest)
	if set < 0 {
		return nil
	}
	parentID, _ := r.ParentOf(id)
	return parent.Verdicts(uint32(set), parentID).Verdicts
}
