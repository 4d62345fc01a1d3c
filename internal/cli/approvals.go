package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func newApprovalsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "approvals [RUN]",
		Short:             "List the tool calls that await approval",
		Example:           "  gauntlet approvals\n  gauntlet approvals nightly --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			runs, err := getNamedOrAllRuns(ctx, r, args)
			if err != nil {
				return err
			}
			var approvals []progress.Approval
			for _, run := range runs {
				approvals = append(approvals, progress.StatusOf(run).Approvals...)
			}
			if len(approvals) == 0 && !a.json {
				a.Notef("No tool call is held.")
				return nil
			}
			// Arguments are never cut: whoever approves a call has to see all of it.
			t := newTable("RUN", "ID", "AGENT", "TASK", "REPEAT", "WHY", "CALL")
			for _, call := range approvals {
				t.add(call.Run, call.ID, call.Agent, call.Task, call.Repeat, call.Reason, call.Tool+" "+call.Arguments)
			}
			return printList(&a.console, approvals, t)
		}),
	}
}

func newApproveCommand(a *app) *cobra.Command {
	return newDecideCommand(a, "approve", "Allow a tool call that awaits approval", func() pb.Action {
		return pb.Action_ACTION_ALLOW
	})
}

func newDenyCommand(a *app) *cobra.Command {
	var stop bool
	cmd := newDecideCommand(a, "deny", "Refuse a tool call that awaits approval", func() pb.Action {
		if stop {
			return pb.Action_ACTION_STOP
		}
		return pb.Action_ACTION_DENY
	})
	cmd.Flags().BoolVar(&stop, "stop", false, "also end the attempt, as blocked")
	return cmd
}

// newDecideCommand returns a command that answers a tool call. action is a function because it may depend on a flag.
func newDecideCommand(a *app, name, summary string, action func() pb.Action) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   name + " RUN ID",
		Short: summary,
		Example: "  gauntlet approvals nightly\n" +
			"  gauntlet " + name + ` nightly l6eb5fku --reason "checked with the owner"`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			err := r.Decide(ctx, &pb.DecideRequest{Run: args[0], Approval: args[1], Action: action(), Reason: reason})
			if err != nil {
				return err
			}
			a.Notef("Answered %s: %s.", args[1], name)
			return nil
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`text` to record in the trajectory")
	return cmd
}
