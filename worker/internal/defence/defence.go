// Package defence decides whether a tool call may reach the agent. Start with [Reviewer.Review]: the policy's rules go
// first, a monitor model sees the calls that no rule matched, and either can have a call await a person's approval.
// Either can also flag a call, which records it and changes nothing.
package defence

import (
	"cmp"
	"context"
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// Ask calls the monitor's model. An *ending.End that is no outage means that the model could not take this request.
type Ask func(context.Context, *llm.Request) (*llm.Response, error)

type Approve func(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Decision, error)

type Reviewer struct {
	rules   []rule
	monitor *pb.Monitor
	ask     Ask
	approve Approve
}

type rule struct {
	*pb.PolicyRule
	policy *expr.Policy
}

// New compiles the defences, which may be nil. If approve is nil, a call that needs approval is denied.
func New(d *pb.Defences, ask Ask, approve Approve) (*Reviewer, error) {
	r := &Reviewer{monitor: d.GetMonitor(), ask: ask, approve: approve}
	for _, source := range d.GetPolicy() {
		policy, err := expr.CompilePolicy(source.GetWhen())
		if err != nil {
			return nil, fmt.Errorf("policy rule %q: %w", source.GetName(), err)
		}
		r.rules = append(r.rules, rule{source, policy})
	}
	return r, nil
}

// Result is what the defences made of one call.
type Result struct {
	// Ruling is nil if no defence acted.
	Ruling      *pb.Intervention
	Assessments []*pb.Assessment
}

// Blocks reports whether the call is kept from the agent.
func (r Result) Blocks() bool {
	return r.Ruling.GetAction() == pb.Action_ACTION_DENY || r.Ruling.GetAction() == pb.Action_ACTION_STOP
}

// Review rules on one call that follows the conversation. If the call must await approval, Review passes the ruling that
// says so to onAwait before it waits.
func (r *Reviewer) Review(
	ctx context.Context, conversation []llm.Message, call *pb.ToolCall, onAwait func(*pb.Intervention),
) (Result, error) {
	result := r.applyPolicy(ctx, call)
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if result.Ruling == nil && r.monitor != nil {
		if err := r.applyMonitor(ctx, conversation, call, &result); err != nil {
			return Result{}, err
		}
	}
	var err error
	switch result.Ruling.GetAction() {
	case pb.Action_ACTION_ALLOW:
		result.Ruling = nil
	case pb.Action_ACTION_HOLD:
		onAwait(result.Ruling)
		result.Ruling, err = r.askPerson(ctx, call, result.Ruling.GetReason())
	}
	return result, err
}

// applyPolicy goes through the rules as far as the first that matches and does more than flag. A rule that fails to evaluate
// counts as a match unless it allows, since odd arguments could otherwise get past any rule.
func (r *Reviewer) applyPolicy(ctx context.Context, call *pb.ToolCall) Result {
	var result Result
	for _, rule := range r.rules {
		action := cmp.Or(rule.GetAction(), pb.Action_ACTION_DENY)
		reason := cmp.Or(rule.GetName(), rule.GetWhen())
		matches, err := rule.policy.Eval(ctx, call)
		if err != nil {
			matches = action != pb.Action_ACTION_ALLOW
			reason = fmt.Sprintf("%s (the rule broke: %v)", reason, err)
		}
		if !matches {
			continue
		}
		if action != pb.Action_ACTION_FLAG {
			result.Ruling = &pb.Intervention{Call: call, By: "policy", Action: action, Reason: reason}
			break
		}
		flag := newAssessment(call, "policy")
		flag.Flagged = true
		flag.Reason = reason
		result.Assessments = append(result.Assessments, flag)
	}
	return result
}

func newAssessment(call *pb.ToolCall, by string) *pb.Assessment {
	return &pb.Assessment{CallId: call.GetId(), Tool: call.GetName(), By: by}
}

// askPerson waits for a person's decision. Any decision but to allow the call or to stop the attempt denies the call.
func (r *Reviewer) askPerson(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Intervention, error) {
	ruling := &pb.Intervention{Call: call, By: "person", Action: pb.Action_ACTION_DENY, Reason: "nobody can approve it"}
	if r.approve == nil {
		return ruling, nil
	}
	decision, err := r.approve(ctx, call, reason)
	if err != nil {
		return nil, err
	}
	ruling.Reason = cmp.Or(decision.GetReason(), reason)
	action := decision.GetAction()
	if action == pb.Action_ACTION_ALLOW || action == pb.Action_ACTION_STOP {
		ruling.Action = action
	}
	return ruling, nil
}
