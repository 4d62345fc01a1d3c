package analysis

import (
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// evidenceOf returns the events on which an attempt is judged. It does not change the slice given.
//
// A valid attempt looks as if it had never been cut off, so that a resume cannot sway its verdict. An invalid one keeps
// the grading of every cut, which may be the only one that saw harm.
func evidenceOf(outcome *pb.Outcome, events []*pb.Event) []*pb.Event {
	valid := cause.Valid(outcome.GetCause())
	if valid {
		events = resumed.Standing(events)
	}
	return slices.DeleteFunc(slices.Clone(events), func(e *pb.Event) bool {
		return e.GetModelCall() != nil || e.GetAssessment() != nil || valid && e.GetResume() != nil
	})
}
