package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// withRunner makes a command's RunE from a function that needs the cluster, or a data folder that exists.
func (a *app) withRunner(run func(context.Context, *runner.Runner, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		r, err := runner.Connect(cmd.Context(), a.config)
		if err != nil {
			return err
		}
		defer r.Close()
		return run(cmd.Context(), r, args)
	}
}

// completeRuns offers the shell the ids and names of the runs, for a command's first argument. It offers nothing on an
// error, since completion has nowhere to show one.
func (a *app) completeRuns(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || a.configure(cmd.Root().PersistentFlags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	r, err := runner.Connect(cmd.Context(), a.config)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer r.Close()
	runs, _ := r.ListRuns(cmd.Context())
	var completions []string
	offered := map[string]bool{}
	for _, run := range runs {
		name := plain.Line(run.GetName())
		if !run.GetScratch() && !offered[name] {
			offered[name] = true
			completions = append(completions, cobra.CompletionWithDesc(name, "its latest run"))
		}
		completions = append(completions, cobra.CompletionWithDesc(run.GetId(), name))
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}
