package runner

import (
	"context"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// earlierRun is the id of the run to go on with, if there is one: the latest run of the sweep's name that has a cell in
// common with it. Two unrelated sweeps can have one name, as two files called sweep.yaml do, and neither may supersede
// the other's results.
func (a *Runner) earlierRun(ctx context.Context, c *Conn, s *pb.Sweep, options RunOptions) (string, error) {
	if options.Fresh || s.GetScratch() {
		return "", nil
	}
	reply, err := c.Runs.ListRuns(ctx, &pb.ListRunsRequest{})
	if err != nil {
		return "", err
	}
	namesakes := slices.DeleteFunc(reply.GetRuns(), func(run *pb.Run) bool { return run.GetScratch() || run.GetName() != s.GetName() })
	for i, run := range namesakes {
		related, err := sharesCell(ctx, c, run, s)
		if err != nil {
			return "", err
		}
		if !related {
			continue
		}
		if i > 0 {
			a.Notef("The name %s now means the run %s, which is of another sweep. This one goes on with %s; use that id in other commands.",
				s.GetName(), namesakes[0].GetId(), run.GetId())
		}
		return run.GetId(), nil
	}
	if len(namesakes) > 0 {
		a.tellUnrelated(namesakes[0])
	}
	return "", nil
}

// RunToExtend is the id of the run that --extend names, or "" if extending it would supersede every one of its cells.
func (a *Runner) RunToExtend(ctx context.Context, c *Conn, s *pb.Sweep, extend string) (string, error) {
	if extend == "" {
		return "", nil
	}
	run, err := c.Run(ctx, extend)
	if err != nil {
		return "", err
	}
	related, err := sharesCell(ctx, c, run, s)
	if err != nil {
		return "", err
	}
	if !related {
		a.tellUnrelated(run)
		return "", nil
	}
	return run.GetId(), nil
}

func (a *Runner) tellUnrelated(run *pb.Run) {
	a.Notef("The run %s (%s) has no agent on a task in common with this sweep, so a new run starts. The earlier one is kept under its id.",
		run.GetId(), run.GetName())
}

// sharesCell reports whether the run and the sweep have an agent and a task in common. It goes by names and not by
// digests, because editing an agent or a task is the usual way to extend a run.
func sharesCell(ctx context.Context, c *Conn, run *pb.Run, s *pb.Sweep) (bool, error) {
	if !slices.ContainsFunc(s.GetAgents(), func(agent *pb.Agent) bool { return slices.Contains(run.GetAgents(), agent.GetName()) }) {
		return false, nil
	}
	reply, err := c.Runs.GetSweep(ctx, &pb.GetSweepRequest{Run: run.GetId()})
	if err != nil {
		return false, err
	}
	earlier := map[string]bool{}
	for _, task := range reply.GetSweep().GetTasks() {
		earlier[task.GetId()] = true
	}
	return slices.ContainsFunc(s.GetTasks(), func(task *pb.TaskRef) bool { return earlier[task.GetId()] }), nil
}
