package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxListed bounds the lines of one kind that are printed before a run.
const maxListed = 10

type runOptions struct {
	// slots is zero for the worker's default.
	slots int
	// fresh starts a new run even if the sweep's name has one.
	fresh bool
	// retry gives cells that were given up more tries.
	retry bool
	// patience is zero for the default.
	patience time.Duration
	// onlyJudging means that no attempt is left to run, so no engine is needed.
	onlyJudging bool
}

func (a *app) runCommand() *cobra.Command {
	var (
		options runOptions
		filter  sweep.Filter
		dryRun  bool
	)
	cmd := &cobra.Command{
		Use:   "run SWEEP",
		Short: "Run a sweep on this machine and print its report",
		Long: `Runs a sweep on this machine, shows its progress and prints its report.

The same sweep name again resumes its run, or extends it if the file has changed: every attempt
that still applies is kept. A sweep that shares no agent or no task with that run starts a new one.
--task, --agent and --limit make a scratch run, which leaves the sweep's own run alone. With
--coordinator, the cluster's workers do the work.`,
		Example: `  gauntlet run sweep.yaml
  gauntlet run sweep.yaml --dry-run
  gauntlet run sweep.yaml --agent plain --limit 5`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBelowOne(cmd, "slots", "limit"); err != nil {
				return err
			}
			if cmd.Flags().Changed("patience") && options.patience <= 0 {
				return usagef("--patience must be above zero")
			}
			plan, err := a.loadPlan(args[0], filter)
			if err != nil {
				return err
			}
			if dryRun {
				return a.printPlan(plan.Sweep)
			}
			return a.runAndReport(cmd.Context(), plan, options)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&options.slots, "slots", 0, "run `N` attempts at once (default: from the engine's CPUs and memory)")
	flags.BoolVar(&options.fresh, "fresh", false, "start a new run, reusing nothing")
	flags.BoolVar(&options.retry, "retry", false, "give more tries to cells that were given up, and ask again where the judge failed")
	flags.DurationVar(&options.patience, "patience", 0, "how long to wait for a provider or engine that is down (default 6h, or 1m until an attempt has counted), or for a higher budget (15s)")
	flags.BoolVar(&dryRun, "dry-run", false, "print counts, exclusions and which key goes where, and run nothing")
	flags.StringSliceVar(&filter.Tasks, "task", nil, "run only the tasks with these `ids`")
	flags.StringSliceVar(&filter.Agents, "agent", nil, "run only the agents with these `names`")
	flags.IntVar(&filter.Limit, "limit", 0, "run only the first `N` tasks")
	a.addStrictFlag(cmd)
	return cmd
}

// refuseBelowOne checks whole-number flags whose zero stands for "not given".
func refuseBelowOne(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		n, _ := cmd.Flags().GetInt(name)
		if n < 1 && cmd.Flags().Changed(name) {
			return usagef("--%s must be at least 1", name)
		}
	}
	return nil
}

func (a *app) submitCommand() *cobra.Command {
	var extend string
	cmd := &cobra.Command{
		Use:   "submit SWEEP",
		Short: "Start a run on a cluster and print its id",
		Example: `  run=$(gauntlet submit sweep.yaml --coordinator host1:7400 --credentials admin.pem)
  gauntlet submit sweep.yaml --extend nightly`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := a.loadPlan(args[0], sweep.Filter{})
			if err != nil {
				return err
			}
			c, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			earlier, err := a.runToExtend(cmd.Context(), c, plan.Sweep, extend)
			if err != nil {
				return err
			}
			reply, err := a.submit(cmd.Context(), c, plan, earlier)
			if err != nil {
				return err
			}
			if c.folder != nil && !c.folder.Working(reply.GetRun()) {
				a.notef("The run is in %s, which has no worker. `gauntlet run %s` runs it.", a.data, args[0])
			}
			if a.json {
				return a.printJSON(map[string]any{
					"run": reply.GetRun(), "reused": reply.GetReused(), "new": reply.GetWanted(), "superseded": reply.GetSuperseded(),
				})
			}
			_, err = fmt.Fprintln(a.stdout, reply.GetRun())
			return err
		},
	}
	cmd.Flags().StringVar(&extend, "extend", "", "go on with this `run`, keeping the attempts that still apply")
	return cmd
}

func (a *app) loadPlan(path string, filter sweep.Filter) (*sweep.Plan, error) {
	plan, err := sweep.Load(path, filter)
	if err != nil {
		return nil, usagef("%w", err)
	}
	for _, warning := range plan.Warnings {
		a.notef("warning: %s", warning)
	}
	return plan, nil
}

func (a *app) runAndReport(ctx context.Context, plan *sweep.Plan, options runOptions) error {
	c, err := a.open(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	run, err := a.runPlan(ctx, c, plan, options)
	if err != nil {
		return err
	}
	if run.GetGivenUp() > 0 {
		a.notef("%s given up. `gauntlet attempts %s --status invalid` says why; `gauntlet run --retry` tries again.",
			progress.Count(run.GetGivenUp(), "cell"), run.GetId())
	}
	return a.printReport(ctx, c, run.GetId())
}

// runPlan checks that a plan can run, submits it, and returns when its run has ended.
func (a *app) runPlan(ctx context.Context, c *connection, plan *sweep.Plan, options runOptions) (*pb.Run, error) {
	var noImage error
	if c.folder != nil {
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
	reply, err := a.submit(ctx, c, plan, extend)
	if err != nil {
		return nil, err
	}
	if extend != "" {
		if err := reopen(ctx, c, reply.GetRun(), options); err != nil {
			return nil, err
		}
	}
	// With no image at all, starting would only spend every cell's tries. The run waits, with its cells pending.
	if noImage != nil && (reply.GetWanted() > 0 || options.retry) {
		return nil, noImage
	}
	return a.driveWith(ctx, c, reply.GetRun(), options)
}

func (a *app) submit(ctx context.Context, c *connection, plan *sweep.Plan, extend string) (*pb.SubmitResponse, error) {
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
	a.notef("%s %s (%s): %s", kind, reply.GetRun(), s.GetName(), shapeOf(s))
	if extend != "" {
		a.notef("Attempts: %d reused, %d new, %d superseded", reply.GetReused(), reply.GetWanted(), reply.GetSuperseded())
	}
	if reply.GetSuperseded() > 0 {
		a.notef("Superseded attempts are of agents or tasks that changed or left the sweep. They count again if you undo the change; "+
			"`gauntlet attempts %s --superseded` lists them.", reply.GetRun())
	}
	return reply, nil
}

func shapeOf(s *pb.Sweep) string {
	return fmt.Sprintf("%s × %s × %s, k = %d", progress.Count(len(s.GetAgents()), "agent"),
		progress.Count(len(s.GetTasks()), "task"), progress.Count(s.GetRepeats(), "repeat"), s.GetK())
}

func (a *app) tellExclusions(excluded []*pb.Exclusion) {
	for _, e := range excluded[:min(len(excluded), maxListed)] {
		a.notef("left out %s: %s", e.GetTask(), e.GetReason())
	}
	more := len(excluded) - maxListed
	if more > 0 {
		a.notef("left out %d more; `gauntlet run --dry-run` lists them all", more)
	}
}

// reopen lifts what stopped a run last time. A spent budget stays, for the sweep file to raise.
func reopen(ctx context.Context, c *connection, id string, options runOptions) error {
	run, err := c.Run(ctx, id)
	if err == nil && options.retry {
		run, err = control(ctx, c, id, pb.Control_CONTROL_RETRY, nil)
	}
	stopped := run.GetState() == pb.RunState_RUN_STATE_PAUSED || len(run.GetHolds()) > 0
	if err == nil && stopped && !progress.Ended(run) && !budgetSpent(run) {
		_, err = control(ctx, c, id, pb.Control_CONTROL_RESUME, nil)
	}
	return err
}
