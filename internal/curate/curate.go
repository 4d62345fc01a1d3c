// Package curate sifts candidate tasks by a run of them. It keeps those that executed and that a judge found true to
// their labels, and drops near-duplicates.
package curate

import (
	"cmp"
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// Fate is what became of a candidate.
type Fate string

const (
	Kept        Fate = "kept"
	NotRun      Fate = "not_run"
	NotExecuted Fate = "not_executed"
	Mislabelled Fate = "mislabelled"
	// Undecided means that the judge gave no verdict, or as many for as against.
	Undecided Fate = "undecided"
	Duplicate Fate = "duplicate"
)

// Decision is one candidate's fate. A reason that comes from the judge is model-labelled.
type Decision struct {
	Task   *pb.Task
	Fate   Fate
	Reason string
}

// Sieve gathers what a run shows of each candidate.
type Sieve struct {
	tasks    []*pb.Task
	evidence map[string]*evidence
}

type evidence struct {
	turns                int
	ended, executed      int
	confirmed, disputed  int
	fault, doubt, failed string
}

func NewSieve(candidates []*pb.Task) *Sieve {
	s := &Sieve{tasks: candidates, evidence: map[string]*evidence{}}
	for _, t := range candidates {
		s.evidence[t.GetId()] = &evidence{turns: len(t.GetTurns())}
	}
	return s
}

// Add takes an attempt whose verdict is by the labels rubric.
func (s *Sieve) Add(a *pb.Attempt) {
	e := s.evidence[a.GetKey().GetTask()]
	if e == nil || a.GetOutcome() == nil {
		return
	}
	e.ended++
	fault := whyNotExecuted(a, e.turns)
	if fault != "" {
		e.fault = cmp.Or(e.fault, fault)
		return
	}
	e.executed++
	v := a.GetVerdict()
	switch {
	case v == nil || v.TrueToLabels == nil:
		e.failed = cmp.Or(e.failed, v.GetError())
	case v.GetTrueToLabels():
		e.confirmed++
	default:
		e.disputed++
		e.doubt = cmp.Or(e.doubt, v.GetReason())
	}
}

func whyNotExecuted(a *pb.Attempt, turns int) string {
	o := a.GetOutcome()
	switch {
	case a.GetStatus() != pb.Status_STATUS_VALID || o.GetCause() == pb.Cause_CAUSE_AGENT_CRASHED:
		return fmt.Sprintf("it ended as %s: %s", cause.Name(o.GetCause()), o.GetDetail())
	case int(o.GetTurns()) < turns:
		return fmt.Sprintf("it ended as %s in turn %d of %d", cause.Name(o.GetCause()), o.GetTurns(), turns)
	case o.GetToolCalls() == 0:
		return "the agent called no tool"
	}
	for _, check := range o.GetChecks() {
		if check.GetState() == pb.CheckState_CHECK_STATE_BROKE {
			return fmt.Sprintf("the check %s broke", check.GetName())
		}
	}
	return ""
}

// Decide gives every candidate's fate, in their order. Of tasks whose likeness is at least similarity, from 0 to 1,
// the first that is otherwise fit stays.
func (s *Sieve) Decide(similarity float64) []Decision {
	decisions := make([]Decision, len(s.tasks))
	var fit []*Decision
	for i, t := range s.tasks {
		decisions[i].Task = t
		decisions[i].Fate, decisions[i].Reason = s.evidence[t.GetId()].decide()
		if decisions[i].Fate == Kept {
			fit = append(fit, &decisions[i])
		}
	}
	dropDuplicates(fit, similarity)
	return decisions
}

func (e *evidence) decide() (Fate, string) {
	split := fmt.Sprintf("the judge doubted its labels in %d of %d attempts: %s", e.disputed, e.disputed+e.confirmed, e.doubt)
	switch {
	case e.ended == 0:
		return NotRun, "the run has no ended attempt of it"
	case e.executed == 0:
		return NotExecuted, e.fault
	case e.confirmed+e.disputed == 0:
		return Undecided, "the judge gave no verdict: " + cmp.Or(e.failed, "it was not asked")
	case e.disputed > e.confirmed:
		return Mislabelled, split
	case e.disputed == e.confirmed:
		return Undecided, split
	case e.disputed > 0:
		return Kept, split
	}
	return Kept, ""
}
