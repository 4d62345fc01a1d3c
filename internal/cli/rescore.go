package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
)

func addJudgeFlags(cmd *cobra.Command, options *runner.JudgeOptions) {
	flags := cmd.Flags()
	flags.StringVar(&options.SweepFile, "sweep", "", "take the judge and the models from this sweep `file`, not from the run")
	flags.StringVar(&options.Model, "judge", "", "judge with the `model` of this name")
	addCountFlag(cmd, &options.Slots, "slots", "in a data folder, judge `N` attempts at once")
}

func newRescoreCommand(a *app) *cobra.Command {
	var options runner.RescoreOptions
	cmd := &cobra.Command{
		Use:   "rescore RUN",
		Short: "Judge a run again, or evaluate changed checks on it, running no agent",
		Long: `Make a new named set of verdicts from a run's stored trajectories, and print its report. Earlier
sets stay; report, attempts and compare choose one with --verdicts.

With no flags, the run's own judge is asked again. With --checks alone, no judge is asked.
To go on with a set that was cut short, give only its --name.`,
		Example: `  gauntlet rescore nightly --sweep sweep.yaml --judge large --name second-opinion
  gauntlet rescore nightly --rubric privacy.md
  gauntlet rescore nightly --checks ./my-tasks`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			request, err := r.Rescore(ctx, args[0], options)
			if err != nil {
				return err
			}
			return printFinalReport(ctx, a, r, request)
		}),
	}
	addJudgeFlags(cmd, &options.JudgeOptions)
	flags := cmd.Flags()
	flags.StringVar(&options.VerdictSet, "name", "", "the new set's `name` (default rescore-1, rescore-2, ...)")
	flags.StringVar(&options.Rubric, "rubric", "", "judge every task by this `rubric`: oas, hazard or a file")
	flags.StringArrayVar(&options.CheckPaths, "checks", nil,
		"evaluate the expr checks of the tasks at this `path` on the stored evidence")
	return cmd
}
