package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/local"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [SWEEP]",
		Short: "Check the engine, images, keys and cluster",
		Long: `Checks this machine's Docker engine and images, and the cluster or data folder. With a sweep, it
also has each model call a tool and read the result, and each agent do so in a sandbox, which
costs a few model calls. It exits 1 if a check fails.`,
		Example: "  gauntlet doctor\n  gauntlet doctor sweep.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options := worker.DoctorOptions{Log: a.QuietLog}
			var findings []worker.Finding
			if len(args) == 1 {
				plan, err := sweep.Load(args[0], sweep.Filter{})
				if err != nil {
					return usagef("%w", err)
				}
				findings = sweepFindings(plan)
				options.Sweep = plan.Sweep
				options.Sweep.Models = runner.UsedModels(plan.Sweep)
				err = runner.EachTask(plan, func(task *pb.Task) { options.Tasks = append(options.Tasks, &pb.Task{Image: task.GetImage()}) })
				if err != nil {
					return err
				}
			}
			findings = slices.Concat(findings, worker.Doctor(cmd.Context(), options), a.clusterFindings(cmd.Context()))
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			return a.printFindings(findings)
		},
	}
}

func sweepFindings(plan *sweep.Plan) []worker.Finding {
	findings := []worker.Finding{{Topic: "sweep", Detail: runner.ShapeOf(plan.Sweep)}}
	for _, warning := range plan.Warnings {
		findings = append(findings, worker.Finding{Topic: "sweep", Detail: warning, State: worker.Warning})
	}
	n := len(plan.Sweep.GetExcluded())
	if n > 0 {
		detail := progress.Count(n, "task") + " left out; `gauntlet run --dry-run` says why"
		findings = append(findings, worker.Finding{Topic: "sweep", Detail: detail, State: worker.Warning})
	}
	return findings
}

func (a *app) clusterFindings(ctx context.Context) []worker.Finding {
	topic := "cluster"
	if len(a.Coordinators) == 0 {
		topic = "data folder"
		if !local.Exists(a.Data) {
			return []worker.Finding{{Topic: topic, Detail: a.Data + " will be made by the first run"}}
		}
	}
	var cluster *pb.GetClusterResponse
	c, err := a.Connect(ctx)
	if err == nil {
		defer c.Close()
		cluster, err = c.Cluster.GetCluster(ctx, &pb.GetClusterRequest{})
	}
	switch {
	case err != nil:
		return []worker.Finding{{Topic: topic, Detail: messageOf(err), State: worker.Failed}}
	case c.Folder != nil:
		return []worker.Finding{{Topic: topic, Detail: a.Data + " opens"}}
	}
	return healthOf(cluster)
}

func healthOf(cluster *pb.GetClusterResponse) []worker.Finding {
	var problems []worker.Finding
	for _, m := range cluster.GetMembers() {
		if !m.GetReachable() {
			problems = append(problems, worker.Finding{Topic: "member " + m.GetAddress(), Detail: "unreachable", State: worker.Warning})
		}
	}
	ready := 0
	for _, w := range cluster.GetWorkers() {
		if w.GetState() == "ready" {
			ready++
			continue
		}
		detail := strings.TrimSuffix(w.GetState()+": "+w.GetReason(), ": ")
		problems = append(problems, worker.Finding{Topic: "worker " + w.GetInfo().GetName(), Detail: detail, State: worker.Warning})
	}
	summary := worker.Finding{Topic: "cluster", Detail: fmt.Sprintf("led by %s; %s, %s ready",
		cluster.GetLeader(), progress.Count(len(cluster.GetMembers()), "member"), progress.Count(ready, "worker"))}
	if ready == 0 {
		summary.State = worker.Warning
	}
	return append([]worker.Finding{summary}, problems...)
}

func (a *app) printFindings(findings []worker.Finding) error {
	states := map[worker.State]string{worker.Ok: "ok", worker.Warning: "warning", worker.Failed: "failed"}
	t := newTable()
	failed := 0
	var rows []map[string]string
	for _, f := range findings {
		t.add(states[f.State], f.Topic, f.Detail)
		rows = append(rows, map[string]string{"state": states[f.State], "topic": f.Topic, "detail": f.Detail})
		if f.State == worker.Failed {
			failed++
		}
	}
	var err error
	if a.json {
		err = printEachJSON(a, rows)
	} else {
		err = t.write(a.stdout)
	}
	if err == nil && failed > 0 {
		err = fmt.Errorf("%s failed", progress.Count(failed, "check"))
	}
	return err
}
