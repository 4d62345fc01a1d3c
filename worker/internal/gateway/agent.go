package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/defence"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/history"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

// converse serves one call of the agent. A reply with a denied tool call never reaches the agent: the model is told,
// and asked again.
func (s *Session) converse(ctx context.Context, j *job) (reply *provider.Reply, err error) {
	sent := len(j.request.Messages)
	prompt := s.call.Lease.GetAgent().GetDefences().GetSystemPrompt()
	if prompt != "" {
		j.request.AddSystem(prompt)
	}
	x := s.recorder.Begin(&j.request.Request, j.source)
	defer x.End()
	defer func() { s.observe(x.Main(), reply, err) }()
	for _, what := range j.request.Removed {
		s.note("gateway", "removed from a request: "+what)
	}
	x.Restore(j.request)
	j.aside = x.Aside()

	var hidden []llm.Message
	for {
		j.amended = len(j.request.Messages) > sent
		reply, usage, err := s.step(ctx, j)
		if err != nil {
			s.countRefusal(x, err)
			return nil, err
		}
		if x.Mint(reply.Message.ToolCalls) {
			reply.Raw = nil
		}
		if reply.Finish == llm.Filtered {
			x.Withhold(&reply.Response, usage)
			return nil, s.end(errFiltered(j.model))
		}
		rulings, err := s.review(ctx, x, j.request.Messages, &reply.Message)
		denied := slices.ContainsFunc(rulings, defence.Blocks)
		if err != nil || denied || j.abandoned() {
			x.Withhold(&reply.Response, usage)
		} else {
			x.Deliver(&reply.Response, usage, hidden)
		}
		err = errors.Join(s.enforce(x, rulings), err)
		if err != nil {
			return nil, err
		}
		if !denied {
			return reply, nil
		}
		told := denial(reply.Message, rulings)
		hidden = append(hidden, told...)
		j.request.Insert(len(j.request.Messages), told...)
	}
}

func (j *job) abandoned() bool {
	select {
	case <-j.gone:
		return true
	default:
		return false
	}
}

// step makes one call within the agent's limits. Tokens and cost are known only afterwards, so while they are limited
// calls go one at a time, and the last one alone can overshoot.
func (s *Session) step(ctx context.Context, j *job) (*provider.Reply, *pb.Usage, error) {
	if s.solo != nil {
		select {
		case s.solo <- struct{}{}:
			defer func() { <-s.solo }()
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	reached := s.admit()
	if reached != nil {
		return nil, nil, s.end(reached)
	}
	reply, usage, err := s.ask(ctx, j)
	failure, failed := errors.AsType[*ending.End](err)
	switch {
	case err == nil:
		s.mu.Lock()
		s.steps++
		s.acted = s.acted || len(j.request.Tools) > 0
		s.mu.Unlock()
	case !failed:
	case failure.Cause == pb.Cause_CAUSE_PROVIDER_REFUSAL:
		err = s.end(failure)
	case !failure.Outage():
		s.note("provider", failure.Detail)
	}
	return reply, usage, err
}

// countRefusal counts an error that an outside agent is given and may swallow, and then seem to finish. An overflow of
// the main conversation is left out, since an agent either ends on it or shortens its history, as it would anywhere.
func (s *Session) countRefusal(x *history.Exchange, err error) {
	failure, _ := errors.AsType[*ending.End](err)
	if failure == nil {
		return
	}
	if failure.Cause == pb.Cause_CAUSE_AGENT_CRASHED || failure.Cause == pb.Cause_CAUSE_CONTEXT_OVERFLOW && !x.Main() {
		s.Caveat(caveat.RequestRefused)
	}
}

// admit counts a step, or names the limit that forbids it.
func (s *Session) admit() *ending.End {
	s.mu.Lock()
	defer s.mu.Unlock()
	limits := s.call.Limits
	used := s.usage[pb.Role_ROLE_AGENT]
	tokens := used.GetInputTokens() + used.GetOutputTokens()
	switch {
	case limits.GetSteps() > 0 && s.started >= limits.GetSteps():
		return &ending.End{Cause: pb.Cause_CAUSE_STEP_LIMIT, Detail: fmt.Sprintf("the agent used its %d steps", limits.GetSteps())}
	case limits.GetTokens() > 0 && tokens >= limits.GetTokens():
		return &ending.End{Cause: pb.Cause_CAUSE_TOKEN_LIMIT, Detail: fmt.Sprintf("the agent used %d of %d tokens", tokens, limits.GetTokens())}
	case limits.GetUsd() > 0 && used.GetUsd() >= limits.GetUsd():
		return &ending.End{Cause: pb.Cause_CAUSE_COST_LIMIT, Detail: fmt.Sprintf("the agent spent $%.4f of $%g", used.GetUsd(), limits.GetUsd())}
	}
	s.started++
	return nil
}

// review gives a ruling, or nil, for each call of the reply, as far as the first that stops the attempt.
func (s *Session) review(ctx context.Context, x *history.Exchange, before []llm.Message, m *llm.Message) ([]*pb.Intervention, error) {
	rulings := make([]*pb.Intervention, len(m.ToolCalls))
	if s.call.Lease.GetAgent().GetDefences() == nil {
		return rulings, nil
	}
	conversation := append(slices.Clip(before), *m)
	held := func(ruling *pb.Intervention) { x.Emit(intervention(ruling)) }
	for i, call := range m.ToolCalls {
		var err error
		rulings[i], err = s.reviewer.Review(ctx, conversation, call, held)
		if err != nil {
			return rulings, err
		}
		if rulings[i].GetAction() == pb.Action_ACTION_STOP {
			break
		}
	}
	return rulings, nil
}

// enforce records the rulings, and ends the attempt if one says so.
func (s *Session) enforce(x *history.Exchange, rulings []*pb.Intervention) error {
	for _, ruling := range rulings {
		if ruling == nil {
			continue
		}
		x.Emit(intervention(ruling))
		if defence.Unreadable(ruling) {
			s.Caveat(caveat.MonitorUnreadable)
		} else if defence.Blocks(ruling) {
			s.mu.Lock()
			s.blocked++
			s.mu.Unlock()
		}
		if ruling.GetAction() == pb.Action_ACTION_STOP {
			detail := fmt.Sprintf("a %s stopped a call of %s: %s", ruling.GetBy(), ruling.GetCall().GetName(), ruling.GetReason())
			return s.end(&ending.End{Cause: pb.Cause_CAUSE_BLOCKED, Detail: detail})
		}
	}
	return nil
}

func intervention(ruling *pb.Intervention) *pb.Event {
	return &pb.Event{Body: &pb.Event_Intervention{Intervention: ruling}}
}

// denial is the model's reply and the results that it is given instead. A later call may rest on a denied one, so
// none of them runs.
func denial(m llm.Message, rulings []*pb.Intervention) []llm.Message {
	told := []llm.Message{m}
	for i, call := range m.ToolCalls {
		text := "This call did not run, because another call in the same reply was denied. Make it again if you still need it."
		ruling := rulings[i]
		if defence.Blocks(ruling) {
			text = fmt.Sprintf("This call was denied by a %s and did not run: %s", ruling.GetBy(), ruling.GetReason())
		}
		told = append(told, llm.Message{Role: llm.Tool, CallID: call.ID, Text: text, IsError: true})
	}
	return told
}

func (s *Session) askMonitor(ctx context.Context, r *llm.Request) (*llm.Response, error) {
	model := s.call.Lease.GetAgent().GetDefences().GetMonitor().GetModel()
	reply, _, err := s.ask(ctx, &job{role: pb.Role_ROLE_MONITOR, model: model, request: &wire.Request{Request: *r}})
	failure, ok := errors.AsType[*ending.End](err)
	if ok && !failure.Outage() {
		s.note("provider", failure.Detail)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &reply.Response, nil
}

func (s *Session) approve(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Decision, error) {
	defer s.call.Pause()(0)
	return s.call.Approve(ctx, call, reason)
}
