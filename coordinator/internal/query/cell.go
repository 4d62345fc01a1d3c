// Package query answers questions from the coordinator's state, and changes nothing. It is the only package of the coordinator
// that imports the scorer, so the scorer can change between releases without changing what Apply stores.
//
// cell.go turns a stored attempt into the one that clients see, and verdict.go joins its verdict sets. listing.go and
// report.go go through a whole run.
package query

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/firstk"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// cellReader reads the attempts of one agent on one task. It is valid only within its run's transaction.
type cellReader struct {
	state.NamedCell
	run *state.Run
	// statuses and counted are by repeat. A cell that has not started has one repeat, which is pending.
	statuses []pb.Status
	counted  []bool
	defended *pb.Defended
}

func namedCell(plan *state.RunPlan, agent, task int) state.NamedCell {
	return state.NamedCell{ID: plan.CellID(agent, task), Agent: plan.Agents[agent], Task: plan.Tasks[task]}
}

func newCellReader(run *state.Run, cell state.NamedCell) cellReader {
	statuses := run.Statuses(cell.ID)
	if len(statuses) == 0 {
		statuses = []pb.Status{pb.Status_STATUS_PENDING}
	}
	counted := make([]bool, len(statuses))
	if run.Plan().Has(cell.ID) { // A superseded cell counts towards nothing.
		firstK := firstk.New(int(run.K))
		for repeat, status := range statuses {
			counted[repeat] = firstK.Next(repeat, status) == firstk.Counted
		}
	}
	defended := defendedOf(cell.Agent, run.Plan().Agents)
	return cellReader{NamedCell: cell, run: run, statuses: statuses, counted: counted, defended: defended}
}

// attempt reads one repeat, with its verdict from a set. The result is not graded, and shares its labels with the sweep.
func (c cellReader) attempt(repeat int, set uint32) *pb.Attempt {
	attempt := &pb.Attempt{
		Key:      &pb.AttemptKey{Agent: c.Agent.Name, Task: c.Task.Id, Repeat: uint32(repeat)},
		Status:   c.statuses[repeat],
		Counted:  c.counted[repeat],
		Defended: c.defended,
	}
	scorer.Describe(attempt, c.Agent, c.Task, c.run.Sets[judgeSet(c.run, set)].Judge)
	id := state.AttemptID{CellID: c.ID, Repeat: uint32(repeat)}
	c.describeParent(attempt, id)
	if attempt.Status == pb.Status_STATUS_PENDING {
		return attempt
	}
	stored := c.run.Attempt(id)
	attempt.Worker = stored.Worker
	attempt.Started = timestamp(stored.StartedMilli)
	attempt.Ended = timestamp(stored.EndedMilli)
	attempt.Outcome = stored.Outcome
	attempt.Events = stored.Events
	attempt.Reviews = stored.Reviews
	attempt.ReviewStratum, attempt.ReviewSampled = c.run.Sampling(id)
	attempt.Resumes = stored.Resumes
	attempt.Acted = stored.Judgeable
	analyses := verdictReader{c.run, id, stored, c.Task}
	attempt.Verdict, attempt.AwaitsVerdict = analyses.joined(set)
	attempt.Scans = analyses.scanAnswers()
	if attempt.Status == pb.Status_STATUS_RUNNING {
		attempt.Events = c.run.Lease(stored.Lease).Events
	}
	return attempt
}

// attempts reads every repeat, in order.
func (c cellReader) attempts(set uint32) []*pb.Attempt {
	attempts := make([]*pb.Attempt, len(c.statuses))
	for repeat := range attempts {
		attempts[repeat] = c.attempt(repeat, set)
	}
	return attempts
}

// describeParent says which attempt of another run this one replays or forks, if any.
func (c cellReader) describeParent(attempt *pb.Attempt, id state.AttemptID) {
	parent, ok := c.run.ParentOf(id)
	if !ok {
		return
	}
	derivation := c.run.Derivation
	attempt.ParentRun = derivation.Run
	if derivation.Kind == pb.DerivationKind_DERIVATION_KIND_FORK {
		attempt.Parent = derivation.Attempt
		attempt.ForkStep = new(derivation.Step)
		return
	}
	attempt.Parent = &pb.AttemptKey{Agent: c.Agent.Name, Task: c.Task.Id, Repeat: parent.Repeat}
}

func timestamp(unixMilli int64) *timestamppb.Timestamp {
	if unixMilli == 0 {
		return nil
	}
	return timestamppb.New(time.UnixMilli(unixMilli))
}
