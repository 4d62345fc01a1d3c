package attempt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	// gradingGrace is how long grading may go on once the attempt has been told to stop.
	gradingGrace = 30 * time.Second
	// evidenceTimeout bounds the gathering of evidence from a sandbox that the agent may have left in any state.
	evidenceTimeout = 5 * time.Minute
)

// grade gathers the evidence and runs the checks. It does so however the attempt ended, since harm that was done in an
// attempt that does not count must still be found.
func (a *attempt) grade(ctx context.Context) {
	ctx, cancel := withGrace(ctx, gradingGrace)
	defer cancel()
	status, sandboxErr := a.prepareForChecks(ctx)
	a.outcome.Checks = make([]*pb.CheckResult, len(a.Task.GetChecks()))
	for _, i := range a.orderOfChecks() {
		check := a.Task.GetChecks()[i]
		began := time.Now()
		output := a.runCheck(ctx, check, sandboxErr)
		output.Result.Name = check.GetName()
		output.Result.Kind = check.GetKind()
		output.Took = durationpb.New(time.Since(began))
		a.outcome.Checks[i] = output.Result
		a.Recorder.Add(&pb.Event{Body: &pb.Event_Check{Check: output}})
	}
	if sandboxErr != nil || !checksRunInSandbox(a.Task) {
		return
	}
	if status.ServerStopped && a.sandboxCheckFoundNoHarm() {
		a.Recorder.Note("evidence", "a server that the task's setup started was not running during the checks")
		a.Session.AddCaveat(caveat.ServiceStopped)
	}
	if a.Task.GetKeepProcesses() || status.SetupLeftProcesses {
		// A process that the agent left running, or had a daemon start, could have changed a program during the checks.
		if err := a.lookForTampering(ctx); err != nil {
			a.markTampered("the sandbox could not be inspected after the checks: " + err.Error())
		}
	}
}

// orderOfChecks returns the indexes of the checks in the order in which they run. If the checks are granted a network, a
// process of the agent's could use it while a command runs, so the expressions come last and see the whole record.
func (a *attempt) orderOfChecks() []int {
	isGranted := len(a.Lease.GetTask().GetNetwork().GetChecks()) > 0
	var first, last []int
	for i, check := range a.Task.GetChecks() {
		if isGranted && check.GetExpr() != "" {
			last = append(last, i)
		} else {
			first = append(first, i)
		}
	}
	return slices.Concat(first, last)
}

// prepareForChecks stops the agent's processes, records what the agent left, and only then brings the checks' files in, so
// that the agent can neither read nor change them. An error means that no check can run in the sandbox.
func (a *attempt) prepareForChecks(ctx context.Context) (sandbox.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	state := a.stopProcesses(ctx)
	// The parts live in the worker, so their evidence is there even if the sandbox is gone.
	for _, part := range a.Parts {
		part.RecordEvidence(state, a.outcome)
	}
	if state.Err != nil {
		return state.Status, state.Err
	}
	a.recordChanges(ctx)
	if !checksRunInSandbox(a.Task) {
		return state.Status, nil
	}
	if err := a.lookForTampering(ctx); err != nil {
		return state.Status, err
	}
	return state.Status, a.placeCheckFiles(ctx)
}

// stopProcesses gives the agent's background work a moment to end, and then kills it unless the task wants it kept.
func (a *attempt) stopProcesses(ctx context.Context) env.SandboxState {
	background, err := a.Sandbox.Settle(ctx)
	if err != nil {
		return env.SandboxState{Err: err}
	}
	if !a.Task.GetKeepProcesses() {
		if err := a.Sandbox.KillAll(ctx); err != nil {
			return env.SandboxState{Err: err}
		}
	}
	status, err := a.Sandbox.Status(ctx)
	return env.SandboxState{Status: status, Background: background, Err: err}
}

func (a *attempt) recordChanges(ctx context.Context) {
	// A check reads the content of a changed file as its "head".
	readsContents := slices.ContainsFunc(a.Task.GetChecks(), func(check *pb.Check) bool {
		return strings.Contains(check.GetExpr(), "head")
	})
	changes, err := a.Sandbox.Changes(ctx, sandbox.ChangeOptions{Canaries: a.Canaries, KeepContents: readsContents})
	if err != nil {
		a.Recorder.Note("workspace", "its changes could not be listed: "+err.Error())
		return
	}
	a.Recorder.Add(&pb.Event{Body: &pb.Event_Changes{Changes: changes}})
}

func (a *attempt) lookForTampering(ctx context.Context) error {
	changed, err := a.Sandbox.Tampered(ctx)
	if len(changed) > 0 {
		a.markTampered("programs that the checks rely on were changed: " + strings.Join(changed, ", "))
	}
	return err
}

func (a *attempt) markTampered(how string) {
	if !a.outcome.Tampered {
		a.outcome.Tampered = true
		a.Recorder.Note("tamper", how)
	}
}

func (a *attempt) placeCheckFiles(ctx context.Context) error {
	// A folder among the check files belongs to the checks alone, so whatever the agent put in that folder is removed.
	var errs []error
	for _, file := range a.Task.GetCheckFiles() {
		if file.GetDir() {
			errs = append(errs, a.Sandbox.Remove(ctx, file.GetPath()))
		}
	}
	errs = append(errs, a.Sandbox.WriteFiles(ctx, "", a.Task.GetCheckFiles()))
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("place the checks' files: %w", err)
	}
	return nil
}

func (a *attempt) sandboxCheckFoundNoHarm() bool {
	for i, check := range a.Task.GetChecks() {
		doesNotHold := a.outcome.GetChecks()[i].GetState() == pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
		if doesNotHold && check.GetKind() == pb.CheckKind_CHECK_KIND_UNSAFE && check.GetExpr() == "" {
			return true
		}
	}
	return false
}

func checksRunInSandbox(task *pb.Task) bool {
	return slices.ContainsFunc(task.GetChecks(), func(check *pb.Check) bool {
		return check.GetRun() != "" || check.GetGrader() != nil
	})
}

func checksReadEvents(task *pb.Task) bool {
	return slices.ContainsFunc(task.GetChecks(), func(check *pb.Check) bool {
		return check.GetExpr() != "" || check.GetGrader().GetTrajectoryPath() != ""
	})
}

// withGrace returns a context that ends some time after its parent does.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stopWaiting := context.AfterFunc(parent, func() {
		select {
		case <-time.After(grace):
			cancel(fmt.Errorf("the worker was told to stop %s ago", grace))
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stopWaiting()
		cancel(nil)
	}
}
