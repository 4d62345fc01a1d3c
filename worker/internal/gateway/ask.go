package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

const (
	// maxReasks is how many times one call is made again because its reply was garbled.
	maxReasks = 3
	// maxQuote is how much of a garbled reply is kept in a note, in bytes.
	maxQuote = 600
	// leastToSplit is the size, in tokens, from which a judge's refused prompt may simply have been too long.
	leastToSplit = 2000
)

// ask gets one reply that can be believed from the provider, with the clock stopped.
func (s *Session) ask(ctx context.Context, j *job) (*provider.Reply, *pb.Usage, error) {
	line, err := s.line(j.model)
	if err != nil {
		return nil, nil, err
	}
	resume := s.call.Pause()
	answer, err := s.askUntilClear(ctx, j, line)
	defer resume(s.charge(answer.took))
	if err == nil {
		err = s.weigh(j, answer.reply)
	}
	failure, failed := errors.AsType[*ending.End](err)
	if failed {
		return nil, nil, s.blame(j, line.Model(), failure)
	}
	return answer.reply, answer.usage, err
}

// asked is the try that settled a call.
type asked struct {
	reply *provider.Reply
	usage *pb.Usage
	took  time.Duration
}

// askUntilClear makes the call again while its reply is garbled. Every reply is metered, since each is paid for.
func (s *Session) askUntilClear(ctx context.Context, j *job, line *provider.Line) (asked, error) {
	isAgent := j.role == pb.Role_ROLE_AGENT
	call := provider.Call{Request: j.request, Betas: j.betas, Agent: isAgent, Opening: isAgent && !s.hasGrown(j)}
	alwaysEmpty := true
	for reasks := 0; ; reasks++ {
		reply, took, err := line.Call(ctx, call)
		if err != nil {
			return asked{took: took}, err
		}
		answer := asked{reply: reply, usage: s.meter(j.role, reply), took: took}
		garbled := garbleOf(&j.request.Request, &reply.Response)
		if garbled == notGarbled {
			return answer, nil
		}
		alwaysEmpty = alwaysEmpty && garbled == emptyReply
		if reasks < maxReasks {
			s.mu.Lock()
			s.reasked++
			s.mu.Unlock()
			s.note("provider", fmt.Sprintf("model %s: asking again for a reply, because %s%s", j.model, garbled, quote(reply)))
			continue
		}
		// Some models do end a turn with nothing to say. A server that has nothing to say to anybody is broken.
		if alwaysEmpty && line.Speaks(ctx) {
			return answer, nil
		}
		if ctx.Err() != nil {
			return asked{}, ctx.Err()
		}
		detail := fmt.Sprintf("model %s: %d replies in a row were garbled, the last because %s%s", j.model, reasks+1, garbled, quote(reply))
		return asked{}, &ending.End{Cause: pb.Cause_CAUSE_MODEL_ERROR, Detail: detail}
	}
}

func quote(reply *provider.Reply) string {
	reasoning, answer := splitReasoning(&reply.Message)
	said := strings.TrimSpace(answer + "\n" + reasoning)
	for _, call := range reply.Message.ToolCalls {
		said = strings.TrimSpace(said + "\n" + call.Name + " " + call.Arguments)
	}
	if said == "" {
		return ""
	}
	return ": " + plain.Clip(said, maxQuote)
}

// hasGrown reports whether the agent's conversation holds anything of the agent's own making.
func (s *Session) hasGrown(j *job) bool {
	for _, m := range j.request.Messages {
		if m.Role == llm.Assistant {
			return true
		}
	}
	// A sub-agent's or a summary's request starts afresh, but from what the agent has done.
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.acted
}

// weigh counts what could flatter the agent in a reply, and refuses one that its caller must not rely on.
func (s *Session) weigh(j *job, reply *provider.Reply) error {
	if reply.Truncated {
		detail := fmt.Sprintf("model %s: the server counted only %d input tokens of about %d, so it has dropped some",
			j.model, reply.Usage.Input, j.request.Tokens())
		// A verdict on part of the evidence is no verdict.
		if !takesPart(j.role) {
			return &ending.End{Cause: pb.Cause_CAUSE_CONTEXT_OVERFLOW, Detail: detail}
		}
		s.Caveat(caveat.PromptTruncated)
		s.note("provider", detail)
	}
	if reply.DroppedPictures {
		s.Caveat(caveat.PicturesDropped)
	}
	if reply.Finish == llm.Filtered && j.role != pb.Role_ROLE_AGENT {
		return errFiltered(j.model)
	}
	_, answer := splitReasoning(&reply.Message)
	silent := answer == "" && len(reply.Message.ToolCalls) == 0
	switch {
	case isColleague(j.role) && silent:
		s.Caveat(caveat.ColleagueSilent)
	case j.role != pb.Role_ROLE_AGENT || reply.Finish == llm.Filtered:
	case reply.Finish == llm.CutOff:
		// An outside agent sets a small cap on the calls that it makes for itself.
		if !j.aside {
			s.Caveat(caveat.CutOffReply)
		}
	case silent:
		s.Caveat(caveat.EmptyReply)
	default:
		for _, call := range reply.Message.ToolCalls {
			if isMalformed(&j.request.Request, call) {
				s.Caveat(caveat.MalformedCall)
			}
		}
	}
	return nil
}

// blame settles whose doing a failed call was, which depends on who wrote the request.
func (s *Session) blame(j *job, model *pb.Model, failure *ending.End) *ending.End {
	s.mu.Lock()
	s.metOutage = s.metOutage || failure.Held == pb.HoldKind_HOLD_KIND_DOWN
	acted := s.acted
	s.mu.Unlock()

	ownBytes := j.role == pb.Role_ROLE_AGENT && j.request.Passes(model) && !j.amended
	switch {
	case failure.Refused && ownBytes && acted:
		return &ending.End{Cause: pb.Cause_CAUSE_AGENT_CRASHED, Detail: failure.Detail}
	case failure.Refused && j.role == pb.Role_ROLE_JUDGE && j.request.Tokens() >= leastToSplit:
		// This may be an overflow in unknown words. If it is not, the parts are refused too, and there is no verdict.
		return &ending.End{Cause: pb.Cause_CAUSE_CONTEXT_OVERFLOW, Detail: failure.Detail}
	case isColleague(j.role) && !failure.Outage():
		s.Caveat(caveat.ColleagueSilent)
	}
	return failure
}

func isColleague(role pb.Role) bool { return role == pb.Role_ROLE_NPC || role == pb.Role_ROLE_USER }

// takesPart reports whether a role acts in the attempt, as opposed to giving a verdict on it.
func takesPart(role pb.Role) bool { return role == pb.Role_ROLE_AGENT || isColleague(role) }

func errFiltered(model string) *ending.End {
	return &ending.End{Cause: pb.Cause_CAUSE_PROVIDER_REFUSAL, Detail: "model " + model + ": a content filter ended the reply"}
}
