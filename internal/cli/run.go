package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
)

func (a *app) runCommand() *cobra.Command {
	var (
		options runner.RunOptions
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
			if cmd.Flags().Changed("patience") && options.Patience <= 0 {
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
	flags.IntVar(&options.Slots, "slots", 0, "run `N` attempts at once (default: from the engine's CPUs and memory)")
	flags.BoolVar(&options.Fresh, "fresh", false, "start a new run, reusing nothing")
	flags.BoolVar(&options.Retry, "retry", false, "give more tries to cells that were given up, and ask again where the judge failed")
	flags.DurationVar(&options.Patience, "patience", 0, "how long to wait for a provider or engine that is down (default 6h, or 1m until an attempt has counted), or for a higher budget (15s)")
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
			c, err := a.Open(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			earlier, err := a.RunToExtend(cmd.Context(), c, plan.Sweep, extend)
			if err != nil {
				return err
			}
			reply, err := a.Submit(cmd.Context(), c, plan, earlier)
			if err != nil {
				return err
			}
			if c.Folder != nil && !c.Folder.Working(reply.GetRun()) {
				a.Notef("The run is in %s, which has no worker. `gauntlet run %s` runs it.", a.Data, args[0])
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
		a.Notef("warning: %s", warning)
	}
	return plan, nil
}

func (a *app) runAndReport(ctx context.Context, plan *sweep.Plan, options runner.RunOptions) error {
	c, err := a.Open(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	run, err := a.RunPlan(ctx, c, plan, options)
	if err != nil {
		return err
	}
	if run.GetGivenUp() > 0 {
		a.Notef("%s given up. `gauntlet attempts %s --status invalid` says why; `gauntlet run --retry` tries again.",
			progress.Count(run.GetGivenUp(), "cell"), run.GetId())
	}
	return a.printReport(ctx, c, run.GetId())
}
