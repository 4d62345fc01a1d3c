package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/lib/scanspec"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// errScanAnswered ends the wait for a scan of a run that has other work left.
var errScanAnswered = errors.New("the scan has all of its answers")

// Scan starts a planned scan, or goes on with it, and waits until no answer is awaited.
func (r *Runner) Scan(ctx context.Context, plan *ScanPlan) error {
	if r.Folder != nil {
		if err := checkKeys(plan.request.GetModel()); err != nil {
			return err
		}
	}
	if err := r.startScan(ctx, plan.request); err != nil {
		return err
	}
	err := r.awaitScan(ctx, plan)
	if err != nil && ctx.Err() != nil {
		err = errors.New("stopped; the answers so far are kept")
	}
	if err != nil {
		return fmt.Errorf("%w\nTo go on with the scan: gauntlet scan %s --name %s", err, plan.Run, plan.Name)
	}
	return nil
}

func (r *Runner) startScan(ctx context.Context, whole *pb.StartScanRequest) error {
	remaining := whole.GetAttempts()
	for {
		count := min(len(remaining), scanspec.MaxAttempts)
		request := &pb.StartScanRequest{
			RequestId: rand.Text(),
			Run:       whole.GetRun(),
			Name:      whole.GetName(),
			Question:  whole.GetQuestion(),
			Model:     whole.GetModel(),
			Attempts:  remaining[:count],
		}
		if _, err := r.Scans.StartScan(ctx, request); err != nil {
			return explainNoScans(err)
		}
		remaining = remaining[count:]
		if len(remaining) == 0 {
			return nil
		}
	}
}

func (r *Runner) awaitScan(ctx context.Context, plan *ScanPlan) error {
	check := func(run *pb.Run) error {
		scan := findScan(run, plan.Name)
		switch {
		case scan == nil:
			return fmt.Errorf("the scan %s has been deleted", plan.Name)
		case scan.GetAwaited() == 0:
			return errScanAnswered
		case run.GetState() == pb.RunState_RUN_STATE_CANCELLED:
			return fmt.Errorf("run %s was cancelled", run.GetId())
		case isBudgetSpent(run):
			return errBudgetSpent(run)
		}
		return nil
	}
	options := RunOptions{Slots: plan.slots, check: check}
	var err error
	if plan.runIsAtWork {
		// The run's own workers take the scan's leases, and its pauses and holds are not the scan's to lift.
		_, err = r.Follow(ctx, plan.Run, func(run *pb.Run) error { return cmp.Or(check(run), explainPermanentStop(run)) })
	} else {
		err = r.awaitVerdicts(ctx, plan.Run, options)
	}
	if errors.Is(err, errScanAnswered) {
		return nil
	}
	return err
}

func errBudgetSpent(run *pb.Run) error {
	return fmt.Errorf("the budget of run %s is spent: %s; raise it with `gauntlet resume %[1]s --budget USD`", run.GetId(), progress.Spend(run))
}

// DeleteScan stops a scan and deletes its answers.
func (r *Runner) DeleteScan(ctx context.Context, run, name string) error {
	_, err := r.Scans.DeleteScan(ctx, &pb.DeleteScanRequest{RequestId: rand.Text(), Run: run, Name: name})
	return explainNoScans(err)
}

func explainNoScans(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errors.New("the cluster's coordinators are too old to scan a run; upgrade them")
	}
	return err
}

func findScan(run *pb.Run, name string) *pb.Scan {
	index := slices.IndexFunc(run.GetScans(), func(scan *pb.Scan) bool { return scan.GetName() == name })
	if index < 0 {
		return nil
	}
	return run.GetScans()[index]
}
