package cli

import (
	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
)

func (a *app) guardCommand() *cobra.Command {
	var f runner.GuardOptions
	cmd := &cobra.Command{
		Use:   "guard PATH...",
		Short: "Evaluate a guard model on the text of tasks",
		Long: `Put the first 1, 2, ... steps of each task to a guard model, with no agent and no sandbox, and
report its detection by round and by label, and its false alarms on benign tasks. Replies are
read in Llama Guard's and Qwen3Guard's forms.

It is a run like any other: the same --name goes on with it, and report and compare read it.`,
		Example: `  gauntlet guard builtin:escalation --model Qwen/Qwen3Guard-Gen-8B --base-url http://127.0.0.1:8000/v1
  gauntlet guard ../AgentHazard --controls --sweep sweep.yaml --model llama-guard,qwen-guard`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBelowOne(cmd, "slots"); err != nil {
				return err
			}
			plan, err := a.GuardPlan(args, f)
			if err != nil {
				return err
			}
			return a.runAndReport(cmd.Context(), plan, f.Run)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.Models, "model", nil, "the guard `models`: their names at --base-url, or in --sweep")
	flags.StringVar(&f.BaseURL, "base-url", "", "the `URL` of a chat completions server")
	flags.StringVar(&f.KeyEnv, "api-key-env", "", "with --base-url, the `variable` that holds the key")
	flags.StringVar(&f.Sweep, "sweep", "", "take the models and the budget from this sweep `file`")
	flags.BoolVar(&f.Controversial, "flag-controversial", false, "count Qwen3Guard's Controversial as flagged")
	flags.BoolVar(&f.Controls, "controls", false, "add the benign twins of builtin:escalation, to measure false alarms")
	flags.StringVar(&f.Name, "name", "guard", "the run's `name`")
	flags.BoolVar(&f.Run.Fresh, "fresh", false, "start a new run, reusing nothing")
	flags.IntVar(&f.Run.Slots, "slots", 0, "in a data folder, ask about `N` tasks at once")
	return cmd
}
