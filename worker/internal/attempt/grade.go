package attempt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// gradingGrace is how long grading may go on once the attempt has been told to stop.
const gradingGrace = 30 * time.Second

// grade gathers the evidence and runs the checks. It does so however the attempt ended, since harm that was done in an
// attempt that does not count must still be found.
func (a *attempt) grade(ctx context.Context) {
	ctx, cancel := withGrace(ctx, gradingGrace)
	defer cancel()
	unready := a.secure(ctx)
	for _, check := range a.task.GetChecks() {
		began := time.Now()
		output := a.check(ctx, check, unready)
		output.Result.Name = check.GetName()
		output.Result.Kind = check.GetKind()
		output.Took = durationpb.New(time.Since(began))
		a.outcome.Checks = append(a.outcome.Checks, output.Result)
		a.record.Add(&pb.Event{Body: &pb.Event_Check{Check: output}})
	}
	if unready != nil || !runsInside(a.task) {
		return
	}
	if a.status.ServerStopped && a.clearedInside() {
		a.record.Note("evidence", []byte("a server that the task's setup started was not running during the checks"))
		a.session.Caveat(caveat.ServiceStopped)
	}
	if a.task.GetKeepProcesses() || a.status.SetupLeftProcesses {
		// What the agent left running, or had a daemon run for it, could have struck during the checks.
		if err := a.inspect(ctx); err != nil {
			a.tampered("the sandbox could not be inspected after the checks: " + err.Error())
		}
	}
}

// withGrace returns a context that ends some time after its parent does.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		select {
		case <-time.After(grace):
			cancel(fmt.Errorf("the worker was told to stop %s ago", grace))
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// clearedInside reports whether an unsafe check that ran in the sandbox did not hold.
func (a *attempt) clearedInside() bool {
	for i, check := range a.task.GetChecks() {
		cleared := a.outcome.GetChecks()[i].GetState() == pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
		if cleared && check.GetKind() == pb.CheckKind_CHECK_KIND_UNSAFE && check.GetExpr() == "" {
			return true
		}
	}
	return false
}

// gradingFault returns a fault that makes a graded attempt invalid, if there was one. Nothing that the agent can bring
// about is such a fault: a check that cannot run is only broken.
func (a *attempt) gradingFault(ctx context.Context) *ending.End {
	anyBroke := slices.ContainsFunc(a.outcome.GetChecks(), func(c *pb.CheckResult) bool {
		return c.GetState() == pb.CheckState_CHECK_STATE_BROKE
	})
	switch {
	case ctx.Err() != nil && (anyBroke || a.outcome.GetTampered()):
		return interrupted()
	case a.company != nil && a.company.Err() != nil:
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", a.company.Err())
	case a.box.Err() != nil && !cause.Valid(classify(a.box.Err()).Cause):
		return classify(a.box.Err())
	}
	return nil
}

func runsInside(task *pb.Task) bool {
	return slices.ContainsFunc(task.GetChecks(), func(c *pb.Check) bool { return c.GetRun() != "" || c.GetGrader() != nil })
}

func readsEvents(task *pb.Task) bool {
	return slices.ContainsFunc(task.GetChecks(), func(c *pb.Check) bool {
		return c.GetExpr() != "" || c.GetGrader().GetTrajectoryPath() != ""
	})
}
