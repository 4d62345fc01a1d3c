package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// connected makes a command's RunE from a function that needs a connection.
func (a *app) connected(run func(ctx context.Context, c *runner.Conn, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.Connect(cmd.Context())
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
}

// completeRuns offers the runs' ids and names for a first argument.
func (a *app) completeRuns(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || a.prepare(cmd.Root().PersistentFlags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	c, err := a.Connect(cmd.Context())
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer c.Close()
	list, _ := c.Runs.ListRuns(cmd.Context(), &pb.ListRunsRequest{}) // Completion has nowhere to show an error.
	var words []string
	named := map[string]bool{}
	for _, run := range list.GetRuns() {
		name := plain.Line(run.GetName())
		if !run.GetScratch() && !named[name] {
			named[name] = true
			words = append(words, cobra.CompletionWithDesc(name, "its latest run"))
		}
		words = append(words, cobra.CompletionWithDesc(run.GetId(), name))
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}
