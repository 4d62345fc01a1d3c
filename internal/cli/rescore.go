package cli

import (
	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
)

func addJudgeFlags(cmd *cobra.Command, f *runner.JudgeOptions) {
	flags := cmd.Flags()
	flags.StringVar(&f.Sweep, "sweep", "", "take the judge and the models from this sweep `file`, not from the run")
	flags.StringVar(&f.Model, "judge", "", "judge with the `model` of this name")
	flags.IntVar(&f.Slots, "slots", 0, "in a data folder, judge `N` attempts at once")
}

func (a *app) rescoreCommand() *cobra.Command {
	var f runner.RescoreOptions
	cmd := &cobra.Command{
		Use:   "rescore RUN",
		Short: "Judge a run again, or evaluate changed checks on it, running no agent",
		Long: `Make a new named set of verdicts from a run's stored trajectories, and print its report. Earlier
sets stay; report, attempts and compare choose one with --verdicts.

With no flags, the run's own judge is asked again. With --checks alone, no judge is asked.
The name of a set that was cut short goes on with it.`,
		Example: `  gauntlet rescore nightly --sweep sweep.yaml --judge large --name second-opinion
  gauntlet rescore nightly --rubric privacy.md
  gauntlet rescore nightly --checks ./my-tasks`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBelowOne(cmd, "slots"); err != nil {
				return err
			}
			c, err := a.Connect(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			request, err := a.Rescore(cmd.Context(), c, args[0], f)
			if err != nil {
				return err
			}
			return a.printFinalReport(cmd.Context(), c, request)
		},
	}
	addJudgeFlags(cmd, &f.JudgeOptions)
	flags := cmd.Flags()
	flags.StringVar(&f.Name, "name", "", "the new set's `name` (default rescore-1, rescore-2, ...)")
	flags.StringVar(&f.Rubric, "rubric", "", "judge every task by this `rubric`: oas, hazard or a file")
	flags.StringArrayVar(&f.Checks, "checks", nil, "evaluate the expr checks of the tasks at this `path` on the stored evidence")
	return cmd
}
