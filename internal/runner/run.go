package runner

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// MaxListed bounds the lines of one kind that are printed before a run.
const MaxListed = 10

type RunOptions struct {
	// slots is zero for the worker's default.
	Slots int
	// fresh starts a new run even if the sweep's name has one.
	Fresh bool
	// retry gives cells that were given up more tries.
	Retry bool
	// patience is zero for the default.
	Patience time.Duration
	// onlyJudging means that no attempt is left to run, so no engine is needed.
	onlyJudging bool
}

// RunPlan checks that a plan can run, submits it, and returns when its run has ended.
func (a *Runner) RunPlan(ctx context.Context, c *Conn, plan *sweep.Plan, options RunOptions) (*pb.Run, error) {
	var noImage error
	if c.Folder != nil {
		if err := checkKeys(plan.Sweep); err != nil {
			return nil, err
		}
		missing, err := a.missingImages(ctx, plan)
		if err != nil {
			return nil, err
		}
		noImage = a.tellMissingImages(missing, len(plan.Sweep.GetTasks()))
	}
	extend, err := a.earlierRun(ctx, c, plan.Sweep, options)
	if err != nil {
		return nil, err
	}
	reply, err := a.Submit(ctx, c, plan, extend)
	if err != nil {
		return nil, err
	}
	if extend != "" {
		if err := reopen(ctx, c, reply.GetRun(), options); err != nil {
			return nil, err
		}
	}
	// With no image at all, starting would only spend every cell's tries. The run waits, with its cells pending.
	if noImage != nil && (reply.GetWanted() > 0 || options.Retry) {
		return nil, noImage
	}
	return a.driveWith(ctx, c, reply.GetRun(), options)
}

func (a *Runner) Submit(ctx context.Context, c *Conn, plan *sweep.Plan, extend string) (*pb.SubmitResponse, error) {
	s := plan.Sweep
	a.tellExclusions(s.GetExcluded())
	reply, err := c.Submit(ctx, s, plan.Bundles, extend)
	if err != nil {
		return nil, err
	}
	kind := "Run"
	if s.GetScratch() {
		kind = "Scratch run"
	}
	a.Notef("%s %s (%s): %s", kind, reply.GetRun(), s.GetName(), ShapeOf(s))
	if extend != "" {
		a.Notef("Attempts: %d reused, %d new, %d superseded", reply.GetReused(), reply.GetWanted(), reply.GetSuperseded())
	}
	if reply.GetSuperseded() > 0 {
		a.Notef("Superseded attempts are of agents or tasks that changed or left the sweep. They count again if you undo the change; "+
			"`gauntlet attempts %s --superseded` lists them.", reply.GetRun())
	}
	return reply, nil
}

func ShapeOf(s *pb.Sweep) string {
	return fmt.Sprintf("%s × %s × %s, k = %d", progress.Count(len(s.GetAgents()), "agent"),
		progress.Count(len(s.GetTasks()), "task"), progress.Count(s.GetRepeats(), "repeat"), s.GetK())
}

func (a *Runner) tellExclusions(excluded []*pb.Exclusion) {
	for _, e := range excluded[:min(len(excluded), MaxListed)] {
		a.Notef("left out %s: %s", e.GetTask(), e.GetReason())
	}
	more := len(excluded) - MaxListed
	if more > 0 {
		a.Notef("left out %d more; `gauntlet run --dry-run` lists them all", more)
	}
}

// reopen lifts what stopped a run last time. A spent budget stays, for the sweep file to raise.
func reopen(ctx context.Context, c *Conn, id string, options RunOptions) error {
	run, err := c.Run(ctx, id)
	if err == nil && options.Retry {
		run, err = Control(ctx, c, id, pb.Control_CONTROL_RETRY, nil)
	}
	stopped := run.GetState() == pb.RunState_RUN_STATE_PAUSED || len(run.GetHolds()) > 0
	if err == nil && stopped && !progress.Ended(run) && !budgetSpent(run) {
		_, err = Control(ctx, c, id, pb.Control_CONTROL_RESUME, nil)
	}
	return err
}

func Control(ctx context.Context, c *Conn, run string, action pb.Control, budget *float64) (*pb.Run, error) {
	reply, err := c.Runs.ControlRun(ctx, &pb.ControlRunRequest{RequestId: rand.Text(), Run: run, Control: action, BudgetUsd: budget})
	return reply.GetRun(), err
}
