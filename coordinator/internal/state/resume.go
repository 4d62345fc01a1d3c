package state

// An attempt that is cut off ends invalid like any other, so nothing is left open if it never goes on. If it can be resumed,
// its end has reopenFlag, and the cell's next lease reopens it instead of starting a new repeat. That lease's trajectory
// begins with the chunks that are stored, and the attempt stays one record.

import (
	"fmt"
	"slices"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxResumes keeps an attempt that brings its workers down from going on for ever. Changing it needs a feature level.
const maxResumes = 10

// isCut reports whether the outcome that a lease's worker gave leaves the attempt unfinished, rather than failed.
func isCut(lease Lease, outcome *pb.Outcome) bool {
	switch outcome.Cause {
	case pb.Cause_CAUSE_WORKER_LOST, pb.Cause_CAUSE_INTERRUPTED:
		return true
	case pb.Cause_CAUSE_SANDBOX_ERROR, pb.Cause_CAUSE_SERVICE_ERROR:
		// The same environment has been prepared before, so another host may well manage it.
		return lease.Resumption != nil && outcome.Turns == 0
	}
	return false
}

// isResumable reports whether an attempt that has just been cut off can go on from its record.
func (r *Run) isResumable(lease Lease, attempt *sp.Attempt) bool {
	hasRecord := lease.Records && lease.Events > 0 && attempt.Judgeable && !attempt.Outcome.NotRebuildable
	if !hasRecord || attempt.Resumes >= maxResumes {
		return false
	}
	plan := r.Plan()
	agent, _, inSweep := plan.Indexes(lease.AttemptID().CellID)
	if !inSweep || plan.NoResume {
		return false
	}
	// A script does the same each time and costs nothing, so it is simply run again.
	kind := plan.Agents[agent].Kind
	return kind == pb.AgentKind_AGENT_KIND_BUILTIN || kind == pb.AgentKind_AGENT_KIND_FRAMEWORK
}

// IsUnderWay reports whether an attempt is running, or is due to be reopened without anyone having to act on the run.
func (r *Run) IsUnderWay(id AttemptID) bool {
	c := r.cell(id.CellID)
	if !awaitsReopening(c.ends[id.Repeat]) {
		return c.ends[id.Repeat] == stillRunning
	}
	isLeasing := r.State == pb.RunState_RUN_STATE_RUNNING && !r.Cancelled
	return isLeasing && r.Plan().Has(id.CellID) && c.count(r.Run).wanted > 0
}

// startRepeat marks as running the first repeat that waits to be reopened, or else a new one. If that repeat waits and may not
// be reopened, the new one takes its place, and it stays invalid for good.
func (c *cell) startRepeat(mayReopen bool) (repeat uint32, reopened bool) {
	waiting := slices.IndexFunc(c.ends, awaitsReopening)
	if waiting >= 0 && mayReopen {
		if c.ends[waiting]&metOutageFlag != 0 {
			c.resumedOutages++
		}
		c.ends[waiting] = stillRunning
		return uint32(waiting), true
	}
	if waiting >= 0 {
		c.ends[waiting] &^= reopenFlag
	}
	c.ends = append(c.ends, stillRunning)
	return uint32(len(c.ends) - 1), false
}

// reopen returns the record of the lease's attempt with its end undone. The caller must save the record and the lease.
func (r *Run) reopen(lease Lease) *sp.Attempt {
	id := lease.AttemptID()
	attempt := r.Attempt(id)
	if isReplay(r.Run) {
		attempt.StartedMilli = r.tx.nowMilli
	} else {
		r.continueTrajectory(lease, attempt)
	}
	attempt.Outcome = nil
	attempt.EndedMilli = 0
	attempt.Judgeable = false
	attempt.Unchecked = false
	attempt.Revision++
	attempt.ReopenedRevision = attempt.Revision
	r.retireVerdicts(id)
	return attempt
}

// continueTrajectory starts a lease where the attempt's last one was cut off.
func (r *Run) continueTrajectory(lease Lease, attempt *sp.Attempt) {
	previous := r.Lease(attempt.Lease)
	previous.ResumedBy = lease.Counter
	previous.WorkerName = attempt.Worker
	r.saveLease(previous)

	r.HasResumed = true
	attempt.Resumes++
	lease.Chunks = r.Trajectories().Share(previous.Counter, lease.Counter)
	lease.Events = previous.Events
	lease.Resumption = &pb.Resumption{Number: attempt.Resumes, Chunks: lease.Chunks, Events: lease.Events, Cut: attempt.Outcome}
}

// branchOff takes a lost lease that has sent more chunks although its attempt has been reopened. Their events did happen, and
// may show harm, but have no place in the attempt's trajectory. So the lease gets a repeat of its own, which is invalid, uses
// no try and needs no top-up. branchOff reports whether it did so, and the caller must then save the lease.
func (r *Run) branchOff(lease Lease) bool {
	if isReplay(r.Run) {
		return false // The parent's replies were all that it had, and the next lease has repeated those.
	}
	sharedEvents := r.Lease(lease.ResumedBy).Resumption.Events
	if lease.Events == sharedEvents {
		return false // The chunks end in the middle of a batch.
	}
	detail := fmt.Sprintf("this is what repeat %d went on to do on a worker that had lost it; repeat %[1]d itself was resumed without this",
		lease.Repeat)
	branch := &sp.Attempt{
		Lease:        lease.Counter,
		Worker:       lease.WorkerName,
		StartedMilli: r.Attempt(lease.AttemptID()).StartedMilli,
		EndedMilli:   r.tx.nowMilli,
		Outcome:      &pb.Outcome{Cause: pb.Cause_CAUSE_INTERRUPTED, Detail: detail},
		Events:       sharedEvents,
		Judgeable:    true,
	}
	r.changeCell(lease.AttemptID().CellID, func(c *cell) {
		lease.Repeat = uint32(len(c.ends))
		c.ends = append(c.ends, byte(branch.Outcome.Cause))
	})
	r.saveAttempt(lease.AttemptID(), branch)
	return true
}
