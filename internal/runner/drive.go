package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/local"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// driveWith sees a run to its end, showing its progress. In a data folder this process does the work.
func (a *Runner) driveWith(ctx context.Context, c *Conn, id string, options RunOptions) (*pb.Run, error) {
	run, err := c.Run(ctx, id)
	if err != nil || progress.Ended(run) {
		return run, err
	}
	watch := stallWatch{patience: options.Patience, alone: c.Folder != nil}
	check := func(run *pb.Run) error {
		return watch.check(run, time.Now(), func() []*pb.Worker {
			cluster, _ := c.Cluster.GetCluster(ctx, &pb.GetClusterRequest{}) // The wait itself reports a lost cluster.
			return slices.DeleteFunc(cluster.GetWorkers(), func(w *pb.Worker) bool { return w.GetInfo().GetRun() != run.GetId() })
		})
	}
	if c.Folder == nil {
		last, err := a.Follow(ctx, c, run.GetId(), check)
		if ctx.Err() != nil {
			return last, fmt.Errorf("stopped watching; run %s goes on in the cluster", run.GetId())
		}
		return last, err
	}
	last, err := a.workOn(ctx, c, run.GetId(), options, check)
	switch {
	case ctx.Err() == nil:
		return last, err
	case run.GetScratch():
		return last, errors.New("stopped; finished attempts are kept")
	}
	return last, errors.New("stopped; finished attempts are kept, and `gauntlet run` on the same sweep goes on from here")
}

// workOn follows a run while a worker in this process works on it.
func (a *Runner) workOn(ctx context.Context, c *Conn, id string, options RunOptions, check func(*pb.Run) error) (*pb.Run, error) {
	reply, err := c.Runs.GetSweep(ctx, &pb.GetSweepRequest{Run: id})
	if err != nil {
		return nil, err
	}
	if c.Folder.Working(id) {
		a.Notef("Another process is working on this run; this one joins it.")
	}
	working, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s := reply.GetSweep()
		err := c.Folder.Work(working, local.Job{Run: id, Slots: options.Slots, Labels: wantedLabels(s), NoEngine: options.onlyJudging || !needsEngine(s)})
		stop(cmp.Or(err, errors.New("the worker was drained; the same command goes on from here")))
	}()
	run, err := a.Follow(working, c, id, check)
	if ctx.Err() != nil {
		a.Notef("Stopping the attempts that are under way. Press Ctrl-C again to quit at once.")
	}
	stop(nil)
	<-stopped
	return run, err
}

// wantedLabels gives this machine every label that the sweep places work by, since there is no other machine.
func wantedLabels(s *pb.Sweep) map[string]string {
	labels := map[string]string{}
	for _, task := range s.GetTasks() {
		maps.Copy(labels, task.GetWorkerLabels())
	}
	for _, model := range s.GetModels() {
		maps.Copy(labels, model.GetWorkerLabels())
	}
	return labels
}

// Follow shows a run's progress until it ends, or check gives an error.
func (a *Runner) Follow(ctx context.Context, c *Conn, id string, check func(*pb.Run) error) (*pb.Run, error) {
	ctx, cancel := c.Bound(ctx)
	defer cancel(nil)
	meter := progress.NewMeter(a.Screen)
	defer meter.Close()
	run, err := c.Wait(ctx, id, func(run *pb.Run) error {
		meter.Update(run, time.Now())
		return check(run)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return run, err
}
