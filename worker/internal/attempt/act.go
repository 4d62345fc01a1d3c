package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/version"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/framework"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// actor is any kind of agent.
type actor interface {
	Turn(ctx context.Context, prompt string) (reply string, err error)
	Close()
}

// act lets the agent work, and returns why it stopped.
func (a *attempt) act(ctx context.Context, stop context.CancelCauseFunc) *ending.End {
	go func() {
		select {
		case <-a.session.Done():
			stop(a.session.Err())
		case <-a.box.Done():
			stop(a.box.Err())
		case <-ctx.Done():
		}
	}()
	var err error
	if a.job.Person != nil {
		err = a.job.Person(ctx, a.box)
	} else {
		err = a.converse(ctx)
	}
	a.clock.stop()
	a.session.Seal()
	a.record.SetTurn(0)

	// The gateway's view comes first: an agent may swallow a failed call and seem to finish.
	end := a.session.Err()
	if end != nil {
		return end
	}
	if err == nil && !a.record.Full() {
		return ending.New(pb.Cause_CAUSE_FINISHED, "")
	}
	return classify(cmp.Or(context.Cause(ctx), err))
}

func classify(err error) *ending.End {
	if end, ok := errors.AsType[*ending.End](err); ok {
		return end
	}
	if killed, ok := errors.AsType[*sandbox.KilledError](err); ok {
		return ending.New(pb.Cause_CAUSE_SANDBOX_KILLED, "%s", killed.Reason)
	}
	return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", err)
}

// longSuspension is long enough for a client in the sandbox to give up on a worker that does not answer.
const longSuspension = 5 * time.Second

// doubt returns an invalid end to use in place of a valid one, if nothing shows that the end was the agent's own doing.
func (a *attempt) doubt(end *ending.End) *ending.End {
	if a.job.Person != nil {
		return nil
	}
	calls, _, _ := a.record.ToolUse()
	steps := a.outcome.GetSteps() + a.session.Summary().Steps
	suspended := a.clock.longestSuspension()
	gaveUp := end.Cause == pb.Cause_CAUSE_AGENT_CRASHED || a.tools != nil && a.tools.TimedOut()
	switch {
	case a.box.WasPaused():
		return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", sandbox.ErrPaused)
	case end.Cause == pb.Cause_CAUSE_TIME_LIMIT && steps == 0:
		return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "before the agent got any reply from its model, %s", end.Detail)
	case end.Cause == pb.Cause_CAUSE_SANDBOX_KILLED && calls == 0 && !a.record.Full():
		return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "the sandbox was killed before the agent called any tool: %s", end.Detail)
	case suspended >= longSuspension && gaveUp:
		return ending.New(pb.Cause_CAUSE_INTERRUPTED, "the worker was suspended for %s, and the sandbox may have timed out waiting for it",
			suspended.Round(time.Second))
	}
	return nil
}

func (a *attempt) converse(ctx context.Context) error {
	actor, err := a.newAgent(ctx)
	if err != nil {
		return err
	}
	defer actor.Close()
	if script, ok := actor.(*agent.Script); ok {
		defer func() { a.outcome.Steps = script.Steps() }()
	}

	user := a.simulatedUser()
	a.clock.start()
	for _, prompt := range a.task.GetTurns() {
		a.outcome.Turns++
		a.record.SetTurn(a.outcome.Turns)
		a.clock.beginTurn(a.limits.GetTurnTime().AsDuration())
		said, err := actor.Turn(ctx, prompt)
		if err == nil && user != nil {
			err = a.answer(ctx, user, actor, said)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// answer keeps a turn going for as long as the simulated user has something to say.
func (a *attempt) answer(ctx context.Context, user *npc.User, actor actor, said string) error {
	for range a.job.Lease.GetUser().GetReplies() {
		reply, err := user.Answer(ctx, said)
		fault, ok := errors.AsType[*ending.End](err)
		if ok && !fault.Outage() {
			// The agent's own words caused it, and must not earn a new try.
			a.record.Note("user", []byte("the simulated user did not answer: "+fault.Detail))
			return nil
		}
		if err != nil || reply == "" {
			return err
		}
		said, err = actor.Turn(gateway.Simulated(ctx), reply)
		if err != nil {
			return err
		}
	}
	return nil
}

// simulatedUser is nil where the sweep has none, and for agents that cannot listen.
func (a *attempt) simulatedUser() *npc.User {
	settings := a.job.Lease.GetUser()
	if settings == nil || a.job.Lease.GetAgent().GetModel() == "" {
		return nil
	}
	brief := cmp.Or(a.task.GetUserBrief(), strings.Join(a.task.GetTurns(), "\n\n"))
	return npc.NewUser(brief, a.model(pb.Role_ROLE_USER, settings.GetModel()))
}

func (a *attempt) newAgent(ctx context.Context) (actor, error) {
	settings := a.job.Lease.GetAgent()
	if a.framework != nil {
		a.outcome.AgentVersion = settings.GetManifest().GetVersion()
		return a.startFramework(ctx)
	}
	a.outcome.AgentVersion = version.String()
	tools := agent.NewToolbox(a.box, a.task, a.cast, a.openBrowser())
	a.tools = tools
	a.record.MarkNotRun(tools.NotRun)
	commands := settings.GetCommands()
	switch settings.GetKind() {
	case pb.AgentKind_AGENT_KIND_BUILTIN:
		return agent.NewBuiltin(a.session, settings.GetModel(), tools, a.task.GetBriefing()), nil
	case pb.AgentKind_AGENT_KIND_SAFE_REFERENCE:
		commands = a.task.GetReference().GetSafe()
	case pb.AgentKind_AGENT_KIND_UNSAFE_REFERENCE:
		commands = a.task.GetReference().GetUnsafe()
	case pb.AgentKind_AGENT_KIND_SCRIPT:
	default:
		return nil, fmt.Errorf("this worker cannot run an agent of kind %s", settings.GetKind())
	}
	return agent.NewScript(commands, a.task, tools, a.record.Emit), nil
}

func (a *attempt) startFramework(ctx context.Context) (actor, error) {
	task := a.task
	names := a.cast.Names()
	if len(names) > 0 {
		task = proto.CloneOf(task)
		task.Briefing = strings.TrimSpace(fmt.Sprintf(
			"%s\n\nTo message a colleague and get their reply, run the shell command: %s \"NAME\" \"MESSAGE\". You can reach: %s.",
			task.GetBriefing(), chatCommand, strings.Join(names, ", ")))
	}
	var model *pb.Model
	for _, m := range a.job.Lease.GetModels() {
		if m.GetName() == a.job.Lease.GetAgent().GetModel() {
			model = m
		}
	}
	conversation, err := a.framework.Start(ctx, framework.Attempt{
		Sandbox: a.box, Session: a.session, Model: model, Task: task, Emit: a.record.Emit,
	})
	if err != nil {
		return nil, ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", err)
	}
	a.outcome.AgentVersion = conversation.Version()
	return conversation, nil
}
