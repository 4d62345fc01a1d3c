package replay

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// record is a trajectory, indexed for playing. A Player removes each entry as it is repeated.
type record struct {
	start *pb.Start
	// end is nil if the trajectory has none that stands.
	end   *pb.End
	steps uint32
	// sentOut is the first request through egress that was not a read.
	sentOut *pb.SinkHit
	// hasSaid means that the attempt is a fork whose model has had its message.
	hasSaid bool

	// replies lists those of each caller in order. agentReplies counts the ones that the agent must ask for.
	replies      map[caller][]*pb.RecordedReply
	agentReplies int
	// unwanted holds the replies that nobody can be served, although they were paid for.
	unwanted []*pb.RecordedReply
	// results and decisions are by the id of their tool call.
	results   map[string]recordedResult
	decisions map[string]*pb.Decision
	// repeats counts the events that need not be recorded again, by signature. It is empty unless the attempt is resumed.
	repeats map[signature]int
	// writes is by the names that describeWrite gives.
	writes map[string]writeHistory
}

type caller struct {
	role         pb.Role
	conversation uint32
}

type recordedResult struct {
	*pb.ToolResult
	step uint32
}

// upToStep returns the events that come before the agent's first reply after the given step.
func upToStep(events []*pb.Event, step uint32) []*pb.Event {
	var reached uint32
	for i, event := range events {
		isAgentReply := event.GetReply().GetRole() == pb.Role_ROLE_AGENT
		if reached >= step && isAgentReply || event.GetMessage().GetStep() > step {
			return events[:i]
		}
		reached = max(reached, stepOf(event))
	}
	return events
}

func stepOf(event *pb.Event) uint32 {
	return max(event.GetMessage().GetStep(), event.GetReply().GetMessage().GetStep())
}

func readRecord(events []*pb.Event, m mode) record {
	r := record{
		replies:   map[caller][]*pb.RecordedReply{},
		results:   map[string]recordedResult{},
		decisions: map[string]*pb.Decision{},
		repeats:   map[signature]int{},
		writes:    map[string]writeHistory{},
	}
	// What was paid for, decided or sent out counts even if the attempt had been cut off by then.
	stepOfCall := map[string]uint32{}
	for _, event := range events {
		r.start = cmp.Or(r.start, event.GetStart())
		r.steps = max(r.steps, stepOf(event))
		if event.GetReply() != nil {
			r.addReply(event, m)
		}
		for _, call := range event.GetMessage().GetToolCalls() {
			stepOfCall[call.GetId()] = stepOf(event)
		}
		ruling := event.GetIntervention()
		if ruling.GetBy() == "person" {
			r.decisions[ruling.GetCall().GetId()] = &pb.Decision{Action: ruling.GetAction(), Reason: ruling.GetReason()}
		}
		if r.sentOut == nil && event.GetSink().GetWrite() {
			r.sentOut = event.GetSink()
		}
	}

	for _, event := range events {
		if event.GetEnd() != nil && m != resuming {
			r.end = event.GetEnd()
		}
		if resumed.IsProvisional(event) {
			continue
		}
		result := event.GetToolResult()
		if result != nil {
			r.results[result.GetCallId()] = recordedResult{result, stepOfCall[result.GetCallId()]}
		}
		write := describeWrite(event.GetRequest())
		if write != "" && m != replaying && !event.GetAfterCut() {
			history := r.writes[write]
			history.recorded.add(event.GetRequest())
			r.writes[write] = history
		}
		if m == resuming {
			r.repeats[signatureOf(event)]++
		}
	}
	return r
}

func (r *record) addReply(event *pb.Event, m mode) {
	reply := proto.CloneOf(event.GetReply())
	if reply.Message == nil && reply.Failure == nil {
		reply.Message = proto.CloneOf(event.GetMessage())
	}
	reply.Inherited = reply.Inherited || m != resuming
	r.hasSaid = r.hasSaid || reply.Said != "" && !reply.Inherited

	// A grader that ran at a cut saw unfinished work, and one of the parent's did not see the fork's.
	isStale := reply.Role == pb.Role_ROLE_GRADER && (event.GetAfterCut() || m == forking)
	if reply.Undelivered || isStale {
		r.unwanted = append(r.unwanted, reply)
		return
	}
	from := caller{reply.Role, reply.Conversation}
	r.replies[from] = append(r.replies[from], reply)
	if isNeeded(reply) {
		r.agentReplies++
	}
}

// isNeeded reports whether the attempt has not been rebuilt until the reply has been served.
func isNeeded(reply *pb.RecordedReply) bool {
	return reply.GetRole() == pb.Role_ROLE_AGENT && !reply.GetSide()
}
