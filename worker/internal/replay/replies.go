package replay

import (
	"cmp"
	"hash/fnv"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// ErrAtFork ends the agent's work if Config.StopAtFork is set.
var ErrAtFork = ending.New(pb.Cause_CAUSE_FINISHED, "the agent was stopped at the fork")

// ErrUnrecorded is for a call that the attempt can do without, where there is no model to ask.
var ErrUnrecorded = ending.New(pb.Cause_CAUSE_MODEL_ERROR, "the record has no reply to this call")

// Call is what tells one model call from the others of an attempt. The fields are those of a RecordedReply.
type Call struct {
	Role         pb.Role
	Conversation uint32
	Depth        uint32
	Side         bool
	// Main means that the call is in the agent's main conversation.
	Main bool
}

// Conversation returns a name for the conversation that the texts identify. Times and ids in them make no difference.
func Conversation(texts ...string) uint32 {
	hash := fnv.New32a()
	for _, text := range texts {
		_, _ = hash.Write(append(maskNumbers([]byte(text)), 0)) // A hash takes any write.
	}
	return hash.Sum32()
}

// Cue says how to answer a call.
type Cue struct {
	// Reply is nil if the model must be asked. The caller may keep it.
	Reply *pb.RecordedReply
	// Said is a fork's message that comes before the reply. Insert means that the request does not hold it yet.
	Said   string
	Insert bool
	// GoesLive is set for the agent's first call beyond the record. The caller must then call GoLive.
	GoesLive bool
}

// Next returns the cue for a call, or the end of an attempt whose calls do not line up with its record.
func (p *Player) Next(call Call) (Cue, *ending.End) {
	if p.mode == fresh {
		return Cue{}, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure != nil && call.Role != pb.Role_ROLE_GRADER {
		return Cue{}, p.failure
	}

	from := caller{call.Role, call.Conversation}
	waiting := p.replies[from]
	if len(waiting) > 0 && waiting[0].GetDepth() == call.Depth {
		reply := waiting[0]
		p.replies[from] = waiting[1:]
		if isNeeded(reply) {
			p.agentReplies--
		}
		return p.withMessage(Cue{Reply: reply}, reply.GetSaid()), nil
	}

	isAgents := call.Role == pb.Role_ROLE_AGENT && !call.Side
	switch {
	case p.doubt != nil && call.Role != pb.Role_ROLE_GRADER && !call.Side:
		return Cue{}, p.stop()
	case isAgents && len(waiting) > 0:
		const why = "the agent's requests do not line up with the record: one holds %d of the model's replies where it held %d"
		return Cue{}, p.fail(why, call.Depth, waiting[0].GetDepth())
	case isAgents && p.agentReplies > 0 && (call.Main || p.isOffline()):
		return Cue{}, p.fail("the agent's requests do not line up with the record: it made a new one before %d recorded ones", p.agentReplies)
	case p.isOffline():
		return Cue{}, p.endOffline(call)
	}

	cue := Cue{GoesLive: isAgents && p.agentReplies == 0 && !p.live}
	if cue.GoesLive {
		refused := p.findWrite(writeHistory.isRefused)
		if refused != "" {
			return Cue{}, p.failForWrite(refused)
		}
	}
	if call.Main && !call.Side {
		cue = p.withMessage(cue, p.say)
		p.say = ""
	}
	return cue, nil
}

func (p *Player) withMessage(cue Cue, said string) Cue {
	if said != "" {
		cue.Said = said
		cue.Insert = !p.prompted
		p.prompted = false
	}
	return cue
}

// endOffline returns the error for a call that the record lacks, where there is no model to ask.
func (p *Player) endOffline(call Call) *ending.End {
	isGrader := call.Role == pb.Role_ROLE_GRADER
	switch {
	case call.Side, p.live, isGrader && p.config.StopAtFork:
		return ErrUnrecorded
	case p.agentReplies > 0, isGrader:
	case p.config.StopAtFork:
		return ErrAtFork
	case p.end.GetCause() == pb.Cause_CAUSE_TIME_LIMIT:
		// The time ran out before this call had its reply.
		return &ending.End{Cause: p.end.GetCause(), Detail: p.end.GetDetail()}
	}
	return p.fail("the record has no reply to a call of the %s's model", enum.Name(call.Role))
}

// GoLive gives up the rest of the record, and returns the replies in it. A colleague's reply that is left must not answer
// some new message.
func (p *Player) GoLive() (skipped []*pb.RecordedReply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = true
	clear(p.repeats)
	return p.skipRest()
}

// Close does the same with the replies of a resumed attempt that has ended, which still count among what it has cost.
func (p *Player) Close() (skipped []*pb.RecordedReply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode != resuming {
		return nil
	}
	return p.skipRest()
}

func (p *Player) skipRest() []*pb.RecordedReply {
	skipped := p.unwanted
	p.unwanted = nil
	for _, waiting := range p.replies {
		skipped = append(skipped, waiting...)
	}
	clear(p.replies)
	return skipped
}

// IsStored reports whether the replies that are served are in the attempt's own trajectory already.
func (p *Player) IsStored() bool { return p.mode == resuming }

// Decision returns what a person decided on a held call. It returns neither a decision nor an end if a person must be asked.
func (p *Player) Decision(callID string) (*pb.Decision, *ending.End) {
	p.mu.Lock()
	defer p.mu.Unlock()
	decision := p.decisions[callID]
	delete(p.decisions, callID)
	if decision == nil && (p.isOffline() || p.doubt != nil) {
		return nil, p.fail("the record has no decision on a held call")
	}
	return decision, nil
}

// LastPrompt returns a fork's message if the agent has finished its last turn without it. The caller must then give the
// message to the agent as a prompt.
func (p *Player) LastPrompt() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	said := p.say
	for _, waiting := range p.replies {
		if len(waiting) > 0 {
			said = cmp.Or(waiting[0].GetSaid(), said)
		}
	}
	p.prompted = said != ""
	return said
}

// StopsAfter reports whether an agent that has no model must stop, now that it has taken this many steps.
func (p *Player) StopsAfter(steps uint32) bool {
	return p.config.StopAtFork && steps >= p.config.Lease.GetDerivation().GetStep()
}
