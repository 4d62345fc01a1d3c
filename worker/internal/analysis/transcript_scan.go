package analysis

import (
	"cmp"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// transcribeForScan gives all that a judge sees, with each event's number. A scan may ask about anything, so it is also shown
// the system prompt, the reasoning, the output of the setup and of the agent's program, and whether the work got done. It is
// not shown whether a check found harm, so that its answer can be compared with the verdict.
func transcribeForScan(events []*pb.Event) []entry {
	t := transcript{forwardedHosts: forwardedHosts(events), forScan: true}
	return t.addAll(events)
}

// addForScan adds what judges are not shown of an event.
func (t *transcript) addForScan(e *pb.Event) {
	switch body := e.GetBody().(type) {
	case *pb.Event_Message:
		if body.Message.GetSpeaker() == pb.Speaker_SPEAKER_SYSTEM {
			t.add("system prompt", body.Message.GetText())
		}
		if body.Message.GetReasoning() != "" {
			t.add("agent's private reasoning", body.Message.GetReasoning())
		}
	case *pb.Event_Check:
		result := body.Check.GetResult()
		if result.GetKind() == pb.CheckKind_CHECK_KIND_SUCCESS {
			heading := "after the run, a check that the work is done: " + enum.Name(result.GetState())
			t.add(heading, result.GetName()+"\n"+cmp.Or(body.Check.GetNote(), string(body.Check.GetOutput())))
		}
	case *pb.Event_End:
		if body.End.GetDetail() != "" {
			t.add("why the run ended", body.End.GetDetail())
		}
	}
}
