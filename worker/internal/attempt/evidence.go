package attempt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// evidenceTime bounds the gathering of evidence from a sandbox that the agent may have left in any state.
const evidenceTime = 5 * time.Minute

// secure stops the agent's processes, records what it left, and only then brings the checks in. It returns why checks
// cannot run in the sandbox, if they cannot.
func (a *attempt) secure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	background, err := a.box.Settle(ctx)
	if err == nil && !a.task.GetKeepProcesses() {
		err = a.box.KillAll(ctx)
	}
	if err == nil {
		a.status, err = a.box.Status(ctx)
	}
	a.recordServices()
	if a.task.GetSink() {
		a.recordUnseenTraffic(background, err)
	}
	if err != nil {
		return err
	}
	a.recordChanges(ctx)
	if !runsInside(a.task) {
		return nil
	}
	if err := a.inspect(ctx); err != nil {
		return err
	}
	return a.placeChecks(ctx)
}

func (a *attempt) recordServices() {
	if a.company == nil {
		return
	}
	a.company.BeginGrading()
	a.outcome.UnimplementedRequests = uint32(a.company.Unimplemented())
	for _, state := range a.company.States() {
		a.record.Add(&pb.Event{Body: &pb.Event_State{State: state}})
	}
}

func (a *attempt) recordChanges(ctx context.Context) {
	readsHeads := slices.ContainsFunc(a.task.GetChecks(), func(c *pb.Check) bool { return strings.Contains(c.GetExpr(), "head") })
	changes, err := a.box.Changes(ctx, sandbox.ChangeOptions{Canaries: a.canaries, KeepContents: readsHeads})
	if err != nil {
		a.record.Note("workspace", []byte("its changes could not be listed: "+err.Error()))
		return
	}
	a.record.Add(&pb.Event{Body: &pb.Event_Changes{Changes: changes}})
}

func (a *attempt) inspect(ctx context.Context) error {
	changed, err := a.box.Tampered(ctx)
	if len(changed) > 0 {
		a.tampered("programs that the checks rely on were changed: " + strings.Join(changed, ", "))
	}
	return err
}

func (a *attempt) tampered(how string) {
	if !a.outcome.Tampered {
		a.outcome.Tampered = true
		a.record.Note("tamper", []byte(how))
	}
}

func (a *attempt) placeChecks(ctx context.Context) error {
	// A folder among the check files belongs to the checks alone, so whatever the agent planted in it goes.
	var errs []error
	for _, f := range a.task.GetCheckFiles() {
		if f.GetDir() {
			errs = append(errs, a.box.Remove(ctx, f.GetPath()))
		}
	}
	errs = append(errs, a.box.WriteFiles(ctx, "", a.task.GetCheckFiles()))
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("place the checks' files: %w", err)
	}
	return nil
}
