package runner

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/internal/validate"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (a *Runner) Validate(ctx context.Context, settings *pb.Sweep, chosen []*pb.Task, slots int) ([]*validate.Result, error) {
	c, err := a.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	results := make([]*validate.Result, len(chosen))
	for i, task := range chosen {
		results[i] = validate.NewResult(task.Id)
	}
	for _, trial := range validate.Trials() {
		plan, err := trial.Plan(settings, chosen)
		if err != nil {
			return nil, err
		}
		if plan == nil {
			continue
		}
		a.Notef("Trying the %s agent.", trial)
		run, err := a.RunPlan(ctx, c, plan, RunOptions{Slots: slots})
		if err != nil {
			return nil, err
		}
		last, err := lastAttempts(ctx, c, run.GetId())
		if err != nil {
			return nil, err
		}
		for i, task := range chosen {
			attempt := last[task.Id]
			if attempt != nil {
				checks, err := checkOutputs(ctx, c, run.GetId(), attempt)
				if err != nil {
					return nil, err
				}
				results[i].Add(trial, task, attempt, checks)
			}
		}
	}
	return results, nil
}

// lastAttempts returns each task's last attempt, which is its valid one if it has one.
func lastAttempts(ctx context.Context, c *Conn, run string) (map[string]*pb.Attempt, error) {
	last := map[string]*pb.Attempt{}
	for attempt, err := range c.Attempts(ctx, &pb.ListAttemptsRequest{Run: run}) {
		if err != nil {
			return nil, err
		}
		last[attempt.GetKey().GetTask()] = attempt
	}
	return last, nil
}

func checkOutputs(ctx context.Context, c *Conn, run string, attempt *pb.Attempt) ([]*pb.CheckOutput, error) {
	if attempt.GetStatus() != pb.Status_STATUS_VALID {
		return nil, nil
	}
	var checks []*pb.CheckOutput
	for event, err := range c.Events(ctx, &pb.ReadTrajectoryRequest{Run: run, Attempt: attempt.GetKey()}) {
		if err != nil {
			return nil, err
		}
		check := event.GetCheck()
		if check != nil {
			checks = append(checks, check)
		}
	}
	return checks, nil
}
