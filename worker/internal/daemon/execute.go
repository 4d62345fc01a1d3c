package daemon

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/analysis"
	"github.com/gauntlet-grid/gauntlet/worker/internal/attempt"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/spool"
)

var (
	errFenced    = errors.New("its lease was lost")
	errCancelled = errors.New("the run was cancelled")
)

func (d *daemon) start(ctx context.Context, lease *pb.Lease) {
	record := d.spool.Begin(lease.GetToken(), lease.GetKind())
	if record == nil {
		return
	}
	d.jobs.start(ctx, lease, func(ctx context.Context) {
		defer d.throttle.Join(lease.GetRun(), lease.GetModels())()
		began := time.Now()
		result := d.execute(ctx, lease, record)
		ending := d.metrics.ended(lease, result, time.Since(began))
		key := lease.GetAttempt()
		d.Log.Debug().Str("run", lease.GetRun()).Str("agent", key.GetAgent()).Str("task", key.GetTask()).
			Uint32("repeat", key.GetRepeat()).Str("ending", ending).Msg("lease ended")
		record.Finish(result)
	}, d.roomier.wake)
}

// execute does a lease's work and returns its result. A bug that one lease trips does not take the others down.
func (d *daemon) execute(ctx context.Context, lease *pb.Lease, record *spool.Lease) (result *pb.Delivery) {
	defer func() {
		r := recover()
		if r != nil {
			d.Log.Error().Str("task", lease.GetTask().GetId()).Msgf("panic: %v\n%s", r, debug.Stack())
			result = failedResult(lease.GetKind(), pb.Cause_CAUSE_SANDBOX_ERROR, fmt.Sprint("the worker has a bug: ", r))
		}
	}()
	task, err := d.task(ctx, lease)
	if err == nil {
		result, err = d.dispatch(ctx, lease, task, record)
	}
	switch {
	case err == nil:
		return result
	case ctx.Err() != nil:
		return failedResult(lease.GetKind(), pb.Cause_CAUSE_INTERRUPTED, context.Cause(ctx).Error())
	}
	return failedResult(lease.GetKind(), pb.Cause_CAUSE_SANDBOX_ERROR, err.Error())
}

func (d *daemon) dispatch(ctx context.Context, lease *pb.Lease, task *pb.Task, record *spool.Lease) (*pb.Delivery, error) {
	switch lease.GetKind() {
	case pb.LeaseKind_LEASE_KIND_ATTEMPT:
		return d.runAttempt(ctx, lease, task, record)
	case pb.LeaseKind_LEASE_KIND_JUDGE:
		events, err := d.evidence(ctx, lease)
		if err != nil {
			return nil, err
		}
		session := d.gateway.Open(gateway.Call{Lease: lease})
		defer session.Close()
		verdict, err := analysis.Judge(ctx, session, withRecordedChecks(lease, events), task, events)
		return &pb.Delivery{Result: &pb.Delivery_Verdict{Verdict: verdict}}, err
	case pb.LeaseKind_LEASE_KIND_GUARD:
		session := d.gateway.Open(gateway.Call{Lease: lease})
		defer session.Close()
		return outcomeResult(analysis.Guard(ctx, session, lease, task, record.Emit)), nil
	}
	return nil, fmt.Errorf("this worker does not know leases of kind %d; upgrade it", lease.GetKind())
}

// withRecordedChecks fills in the checks of an attempt whose result never arrived. A worker that is cut off from the
// cluster still runs them, and their answers come with its late events.
func withRecordedChecks(lease *pb.Lease, events []*pb.Event) *pb.Lease {
	if lease.GetOutcome() == nil || len(lease.GetOutcome().GetChecks()) > 0 {
		return lease
	}
	lease = proto.CloneOf(lease)
	for _, event := range events {
		result := event.GetCheck().GetResult()
		if result != nil {
			lease.Outcome.Checks = append(lease.Outcome.Checks, result)
		}
	}
	return lease
}

func (d *daemon) runAttempt(ctx context.Context, lease *pb.Lease, task *pb.Task, record *spool.Lease) (*pb.Delivery, error) {
	engine, _ := d.host.state()
	if engine == nil {
		return failedResult(lease.GetKind(), pb.Cause_CAUSE_INTERRUPTED, "this worker has no engine"), nil
	}
	runner := attempt.Runner{Engine: engine, Gateway: d.gateway, Log: d.Log}
	outcome := runner.Run(ctx, attempt.Job{
		Lease: lease, Task: task, Emit: record.Emit,
		Approve: func(ctx context.Context, call *pb.ToolCall, reason string) (*pb.Decision, error) {
			return d.approvals.ask(ctx, lease, call, reason)
		},
	})
	// A broken engine is this worker's trouble, and must not use up the cell's tries.
	if outcome.GetCause() == pb.Cause_CAUSE_SANDBOX_ERROR {
		if err := d.host.check(ctx); err != nil {
			outcome.Cause = pb.Cause_CAUSE_INTERRUPTED
			outcome.Detail = plain.Clip("the worker's engine is not working: "+err.Error(), maxDetail)
			d.news.wake()
		}
	}
	return outcomeResult(outcome), nil
}

// lostResult is the result of a lease that an earlier process did not finish.
func (d *daemon) lostResult(kind pb.LeaseKind) *pb.Delivery {
	if d.Run != "" {
		return failedResult(kind, pb.Cause_CAUSE_INTERRUPTED, "gauntlet was restarted")
	}
	return failedResult(kind, pb.Cause_CAUSE_WORKER_LOST, "the worker was restarted")
}

// failedResult ends an attempt with an invalid cause. A judge's lease is given back instead.
func failedResult(kind pb.LeaseKind, cause pb.Cause, detail string) *pb.Delivery {
	detail = plain.Clip(detail, maxDetail)
	if kind == pb.LeaseKind_LEASE_KIND_JUDGE {
		return &pb.Delivery{Result: &pb.Delivery_Released{Released: detail}}
	}
	return outcomeResult(&pb.Outcome{Cause: cause, Detail: detail})
}

func outcomeResult(outcome *pb.Outcome) *pb.Delivery {
	return &pb.Delivery{Result: &pb.Delivery_Outcome{Outcome: outcome}}
}
