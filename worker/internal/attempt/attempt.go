// Package attempt runs one attempt from start to end: it prepares a sandbox, drives the agent, and grades what it did.
package attempt

import (
	"cmp"
	"context"
	"errors"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/framework"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
	"github.com/gauntlet-grid/gauntlet/worker/internal/recorder"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const maxDetail = 1 << 10

// Runner runs attempts, any number at once.
type Runner struct {
	Engine  *sandbox.Engine
	Gateway *gateway.Gateway
	Log     zerolog.Logger
}

// Job is one attempt to run.
type Job struct {
	Lease *pb.Lease
	// Task may be shared with other jobs. It is never changed.
	Task *pb.Task
	// Emit gets the events in order, one at a time, from Start to End, and none after Run has returned.
	Emit func(*pb.Event)
	// Approve waits for a person's decision on a held tool call.
	Approve func(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Decision, error)
	// Person, if set, acts in the sandbox in the agent's place.
	Person func(context.Context, *sandbox.Sandbox) error
}

// attempt is the state of one Run.
type attempt struct {
	*Runner
	job      Job
	task     *pb.Task // With this attempt's canaries.
	canaries map[string]string
	limits   *pb.Limits
	outcome  *pb.Outcome
	record   *recorder.Recorder
	clock    *clock
	session  *gateway.Session
	cast     *npc.Cast

	// Set by prepare.
	framework *framework.Agent
	box       *sandbox.Sandbox
	company   *mocksvc.Company // Nil without services or a sink.

	// tools is nil unless the agent is one of Gauntlet's own.
	tools *agent.Toolbox
	// status is read after the agent has stopped.
	status sandbox.Status

	cleanups []func()
}

// Run returns how the attempt ended. Cancelling ctx stops the agent and ends the attempt as interrupted. What the agent
// did until then is still graded, which takes at most gradingGrace.
func (r *Runner) Run(ctx context.Context, job Job) *pb.Outcome {
	// The first limit to be reached stops the agent, and gives the cause.
	acting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	a := r.newAttempt(job, stop)
	defer a.close()

	if err := a.prepare(ctx); err != nil {
		return a.finish(a.setupFailure(ctx, err))
	}
	end := a.act(acting, stop)
	if end.Cause == pb.Cause_CAUSE_SANDBOX_ERROR && ctx.Err() != nil {
		end = interrupted()
	}
	a.grade(ctx)
	if cause.Valid(end.Cause) {
		end = cmp.Or(a.gradingFault(ctx), a.doubt(end), end)
	}
	return a.finish(end)
}

func (r *Runner) newAttempt(job Job, stop context.CancelCauseFunc) *attempt {
	a := &attempt{Runner: r, job: job, outcome: &pb.Outcome{}, limits: limits.Fill(job.Task.GetLimits())}
	a.task, a.canaries = plant(job.Task)
	a.record = recorder.New(job.Emit, readsEvents(a.task) || a.task.GetSink(), func() {
		stop(ending.New(pb.Cause_CAUSE_SANDBOX_KILLED, "%s", recorder.FullReason))
	})
	a.clock = newClock(a.limits.GetTime().AsDuration(), func(turnOnly bool) {
		if turnOnly {
			stop(ending.New(pb.Cause_CAUSE_TIME_LIMIT, "a turn took longer than %s", a.limits.GetTurnTime().AsDuration()))
			return
		}
		stop(ending.New(pb.Cause_CAUSE_TIME_LIMIT, "the attempt took longer than %s", a.limits.GetTime().AsDuration()))
	})
	a.session = r.Gateway.Open(gateway.Call{
		Lease: job.Lease, Limits: a.limits, Emit: a.record.Emit, Pause: a.clock.pause, Approve: job.Approve,
	})
	a.cast = npc.NewCast(a.task.GetNpcs(), a.model(pb.Role_ROLE_NPC, job.Lease.GetNpcModel()), a.record.Emit)
	return a
}

// setupFailure is never a valid end: the agent has not acted yet.
func (a *attempt) setupFailure(ctx context.Context, err error) *ending.End {
	if ctx.Err() != nil {
		return interrupted()
	}
	if end, ok := errors.AsType[*ending.End](err); ok {
		return end
	}
	return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", err)
}

func interrupted() *ending.End {
	return ending.New(pb.Cause_CAUSE_INTERRUPTED, "the worker was told to stop it")
}

func (a *attempt) finish(end *ending.End) *pb.Outcome {
	a.session.Close()
	summary := a.session.Summary()
	o := a.outcome
	o.Cause = end.Cause
	o.Detail = plain.Clip(end.Detail, maxDetail)
	o.Usage = summary.Usage
	o.BlockedCalls = summary.Blocked
	o.ModelVersion = plain.Clip(summary.Model, maxDetail)
	o.Steps += summary.Steps
	o.Caveats = summary.Caveats
	o.Reasked = summary.Reasked
	o.MetOutage = summary.MetOutage
	o.FeatureLevel = feature.Supported
	o.ToolCalls, o.FailedToolCalls, o.Tools = a.record.ToolUse()
	if a.tools != nil {
		o.FailedToolCalls = a.tools.Failed()
	}
	o.Time = durationpb.New(a.clock.stop())
	a.record.Add(&pb.Event{Body: &pb.Event_End{End: &pb.End{Cause: o.Cause, Detail: o.Detail}}})
	return o
}

func (a *attempt) onClose(cleanup func()) {
	a.cleanups = append(a.cleanups, cleanup)
}

func (a *attempt) close() {
	for i := len(a.cleanups) - 1; i >= 0; i-- {
		a.cleanups[i]()
	}
}
