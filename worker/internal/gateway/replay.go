package gateway

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
	"github.com/gauntlet-grid/gauntlet/worker/internal/replay"
)

// This file answers calls from an attempt's record. record.go writes that record.

// identify returns what tells a call from the attempt's others, in this run and in a later one.
func identify(ctx context.Context, call *modelCall) replay.Call {
	messages := call.request.Messages
	id := replay.Call{Role: call.role, Side: call.side}
	for _, message := range messages {
		if message.Role == llm.Assistant {
			id.Depth++
		}
	}

	switch call.role {
	case pb.Role_ROLE_AGENT:
		id.Main = call.exchange.IsMain()
		id.Conversation = conversationOfAgent(call)
	case pb.Role_ROLE_MONITOR:
		id.Conversation = crc32.ChecksumIEEE([]byte(reviewIn(ctx).callID))
	case pb.Role_ROLE_GRADER:
		// A verdict holds only for the very question that it answered.
		id.Conversation = replay.Conversation(textsOf(messages)...)
	case pb.Role_ROLE_NPC, pb.Role_ROLE_USER:
		// The first message says whom the model plays.
		id.Conversation = replay.Conversation(textsOf(messages[:min(1, len(messages))])...)
	}
	return id
}

// conversationOfAgent does not go by the names of threads, because sub-agents that run at once may start in any order.
func conversationOfAgent(call *modelCall) uint32 {
	hasTools := len(call.request.Tools) > 0
	switch {
	case !call.exchange.IsMain():
		return replay.Conversation(strconv.FormatBool(hasTools), call.exchange.FirstPrompt(call.request.Messages))
	case hasTools:
		return 0
	}
	// This may be a request for a title that has overtaken the first real one.
	return replay.Conversation()
}

func textsOf(messages []llm.Message) (texts []string) {
	for _, message := range messages {
		texts = append(texts, message.Text)
	}
	return texts
}

// cueFor finds out whether the record answers a call. It adds a fork's message to the request, if one is due.
func (s *Session) cueFor(call *modelCall, id replay.Call) (replay.Cue, error) {
	player := s.config.Replay
	cue, failure := player.Next(id)
	switch {
	case failure == replay.ErrUnrecorded:
		return cue, failure
	case failure != nil:
		return cue, s.end(failure)
	}

	fork := s.config.Lease.GetDerivation()
	if cue.GoesLive && fork != nil && player.Steps() == fork.GetStep() {
		s.note(resumed.ForkTopic, fmt.Sprintf("the fork leaves its parent here, after step %d", fork.GetStep()))
	}
	if cue.Insert {
		said := llm.Message{Role: llm.User, Text: cue.Said}
		call.request.Insert(len(call.request.Messages), said)
		call.hidden = append(call.hidden, said)
		call.amended = true
		call.exchange.RecordUser(cue.Said)
	}
	if cue.GoesLive {
		s.countSkipped(player.GoLive())
	}
	return cue, nil
}

// play returns a recorded reply as the provider's, and moves the counts and the clock to where they stood after it.
func (s *Session) play(ctx context.Context, call *modelCall, recorded *pb.RecordedReply) (answer, error) {
	s.meterRecorded(recorded)
	if call.role == pb.Role_ROLE_AGENT {
		resume := s.config.Pause()
		s.config.Pace(ctx, time.Duration(recorded.GetTookMilli())*time.Millisecond)
		resume(0)
	}
	if s.gateFor(call.role) == s.acting {
		s.config.SetClock(time.Duration(recorded.GetClockMilli()) * time.Millisecond)
	}

	failure := recorded.GetFailure()
	if failure != nil {
		return answer{}, s.attributeFailure(call, &ending.End{Cause: failure.GetCause(), Detail: failure.GetDetail()})
	}
	reply := replyOf(recorded)
	return answer{reply: reply, text: splitReasoning(&reply.Message), usage: recorded.GetMessage().GetUsage()}, nil
}

// replyOf is the reverse of recordOf.
func replyOf(recorded *pb.RecordedReply) *provider.Reply {
	message := recorded.GetMessage()
	usage := message.GetUsage()
	reply := &provider.Reply{Truncated: recorded.GetTruncated(), DroppedPictures: recorded.GetDroppedPictures()}
	reply.Model = message.GetModel()
	reply.Usage = llm.Usage{
		Input:      usage.GetInputTokens(),
		Cached:     usage.GetCachedTokens(),
		CacheWrite: usage.GetCacheWriteTokens(),
		Output:     usage.GetOutputTokens(),
	}
	reply.Message = llm.Message{Role: llm.Assistant, Text: message.GetText()}
	for _, call := range message.GetToolCalls() {
		reply.Message.ToolCalls = append(reply.Message.ToolCalls, llm.ToolCall{ID: call.GetId(), Name: call.GetName(), Arguments: call.GetArguments()})
	}
	for _, block := range recorded.GetReasoning() {
		reply.Message.Reasoning = append(reply.Message.Reasoning, llm.Reasoning{Text: block.GetText(), Origin: block.GetOrigin(), Raw: block.GetRaw()})
	}
	switch {
	case recorded.GetFiltered():
		reply.Finish = llm.Filtered
	case message.GetCutOff():
		reply.Finish = llm.CutOff
	}
	return reply
}

func (s *Session) meterRecorded(recorded *pb.RecordedReply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	message := recorded.GetMessage()
	s.summary.Reasked += uint32(len(recorded.GetGarbled()))
	for _, usage := range append(slices.Clip(recorded.GetGarbled()), message.GetUsage()) {
		if usage != nil {
			s.count(usage, message.GetModel(), !recorded.GetInherited())
		}
	}
}

// countSkipped counts the recorded calls that were not made again, which were paid for all the same.
func (s *Session) countSkipped(replies []*pb.RecordedReply) {
	for _, skipped := range replies {
		s.meterRecorded(skipped)
		if skipped.GetRole() != pb.Role_ROLE_AGENT {
			continue
		}
		s.mu.Lock()
		s.started++
		if skipped.GetFailure() == nil {
			s.summary.Steps++
		}
		s.mu.Unlock()
	}
}
