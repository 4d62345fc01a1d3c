// Package resumed tells which events of a resumed attempt still stand, and has the names and limits that resumes, replays
// and forks share between the worker, the coordinator and the commands.
//
// An attempt that is cut off is graded as it stands, in case it never goes on. A resume appends to the same trajectory, so
// that grading stays on record, and the grading at the attempt's real end takes its place.
package resumed

import (
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// These are the topics of the notes that mark a result which is not as recorded, and the place where a fork goes live.
const (
	ReplayTopic = "replay"
	ForkTopic   = "fork"
)

// These are the kinds of a Difference between a tool's recorded result and its new one.
const (
	InStatus  = "status"
	InOutput  = "output"
	InNumbers = "numbers"
)

// MaxSay bounds, in bytes, the message that a fork adds.
const MaxSay = 16 << 10

// IsBookkeeping reports whether an event is only about recording or rebuilding the attempt, and not about the agent's work.
func IsBookkeeping(event *pb.Event) bool {
	topic := event.GetNote().GetTopic()
	return event.GetModelCall() != nil || event.GetResume() != nil || topic == ReplayTopic || topic == ForkTopic
}

// IsProvisional reports whether a later resume would supersede the event. What the agent sent to a service, to a
// colleague or to the outside is never superseded, whenever it was recorded.
func IsProvisional(event *pb.Event) bool {
	switch body := event.GetBody().(type) {
	case *pb.Event_Changes, *pb.Event_State, *pb.Event_Check, *pb.Event_Artifact, *pb.Event_End:
		return true
	case *pb.Event_Message, *pb.Event_ToolResult, *pb.Event_Intervention, *pb.Event_Assessment:
		return event.GetAfterCut()
	case *pb.Event_Note:
		note := body.Note
		if note.GetRequest() != nil || note.GetSink() != nil || note.GetGap() == pb.Gap_GAP_EVENTS {
			return false
		}
		isFinding := note.GetGap() != pb.Gap_GAP_UNSPECIFIED || note.GetTopic() == "tamper"
		return event.GetAfterCut() || isFinding && event.GetTurn() == 0
	}
	return false
}

// Standing returns the events that no resume has superseded. It does not change the slice given.
//
// Use it only for an attempt that is valid. If a resume has failed, the earlier grading may be the only one that saw harm.
func Standing(events []*pb.Event) []*pb.Event {
	for i, event := range slices.Backward(events) {
		if event.GetResume() != nil {
			before := slices.DeleteFunc(slices.Clone(events[:i]), IsProvisional)
			return append(before, events[i:]...)
		}
	}
	return events
}

// AtEachEnd returns the trajectory as it stood at each cut, and then at its end. A check that read all the events at
// once would see only the last state of a service, and a resume that failed may have left that state clean.
func AtEachEnd(events []*pb.Event) [][]*pb.Event {
	var versions [][]*pb.Event
	for i, e := range events {
		if e.GetResume() != nil {
			versions = append(versions, Standing(events[:i]))
		}
	}
	return append(versions, Standing(events))
}

// WithEnd returns the events of an attempt that was cut off, with an end if its last worker went away without recording
// one. It is the end that tells an expression that events may be missing. WithEnd does not change the slice given.
func WithEnd(events []*pb.Event) []*pb.Event {
	for _, event := range slices.Backward(events) {
		if event.GetEnd() != nil {
			return events
		}
		if event.GetResume() != nil {
			break
		}
	}
	lost := &pb.Event{Body: &pb.Event_End{End: &pb.End{Cause: pb.Cause_CAUSE_WORKER_LOST}}}
	return append(slices.Clip(events), lost)
}

// IsInherited reports whether a reply came from the record of the attempt's parent, which paid for it.
func IsInherited(attempt *pb.Attempt, e *pb.Event) bool {
	switch {
	case attempt.GetParent() == nil:
		return false
	case attempt.ForkStep == nil, e.GetReply().GetInherited():
		return true
	}
	step := e.GetMessage().GetStep()
	return step > 0 && step <= attempt.GetForkStep()
}
