package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.controlCommand("pause", "Start no more attempts of a run; those under way finish", pb.Control_CONTROL_PAUSE)
}

func (a *app) cancelCommand() *cobra.Command {
	return a.controlCommand("cancel", "Stop a run and its attempts, keeping the finished ones", pb.Control_CONTROL_CANCEL)
}

func (a *app) retryCommand() *cobra.Command {
	return a.controlCommand("retry", "Give more tries to cells that were given up, and ask again where the judge failed", pb.Control_CONTROL_RETRY)
}

func (a *app) controlCommand(name, summary string, action pb.Control) *cobra.Command {
	return &cobra.Command{
		Use:               name + " RUN",
		Short:             summary,
		Example:           "  gauntlet " + name + " nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			return a.controlAndTell(ctx, c, args[0], action, nil)
		}),
	}
}

func (a *app) resumeCommand() *cobra.Command {
	var usd float64
	cmd := a.controlCommand("resume", "Go on with a paused run, and lift the holds on its models", pb.Control_CONTROL_RESUME)
	cmd.Example += "\n  gauntlet resume nightly --budget 300"
	cmd.Flags().Float64Var(&usd, "budget", 0, "a new budget for the whole run, in `USD`; 0 removes the cap")
	cmd.RunE = a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
		if !cmd.Flags().Changed("budget") {
			return a.controlAndTell(ctx, c, args[0], pb.Control_CONTROL_RESUME, nil)
		}
		if usd < 0 || math.IsNaN(usd) || math.IsInf(usd, 0) {
			return usagef("--budget %v is not an amount of dollars", usd)
		}
		return a.controlAndTell(ctx, c, args[0], pb.Control_CONTROL_RESUME, &usd)
	})
	return cmd
}

func (a *app) deleteCommand() *cobra.Command {
	cmd := a.controlCommand("delete", "Delete a run with all its attempts and trajectories", pb.Control_CONTROL_DELETE)
	cmd.RunE = a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
		run, err := c.Run(ctx, args[0])
		if err != nil {
			return err
		}
		if _, err := runner.Control(ctx, c, run.GetId(), pb.Control_CONTROL_DELETE, nil); err != nil {
			return err
		}
		a.Notef("Deleted run %s (%s).", run.GetId(), run.GetName())
		if a.json {
			return a.printJSON(map[string]string{"id": run.GetId(), "state": "deleted"})
		}
		return nil
	})
	return cmd
}

func (a *app) controlAndTell(ctx context.Context, c *runner.Conn, name string, action pb.Control, budget *float64) error {
	run, err := runner.Control(ctx, c, name, action, budget)
	if err != nil {
		return err
	}
	a.Notef("Run %s (%s): %s", run.GetId(), run.GetName(), progress.Line(run))
	if unattended(c, run) {
		a.Notef("note: %s", unattendedHint)
	}
	if a.json {
		return a.printJSON(progress.StatusOf(run))
	}
	return nil
}

func (a *app) approvalsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "approvals [RUN]",
		Short:             "List the tool calls that are held for a person",
		Example:           "  gauntlet approvals\n  gauntlet approvals nightly --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			runs, err := namedOrAllRuns(ctx, c, args)
			if err != nil {
				return err
			}
			var held []progress.Approval
			for _, run := range runs {
				held = append(held, progress.StatusOf(run).Approvals...)
			}
			if a.json {
				return printEachJSON(a, held)
			}
			if len(held) == 0 {
				a.Notef("No tool call is held.")
				return nil
			}
			// Arguments are never cut: whoever approves a call has to see all of it.
			t := newTable("RUN", "ID", "AGENT", "TASK", "REPEAT", "WHY", "CALL")
			for _, h := range held {
				t.add(h.Run, h.ID, h.Agent, h.Task, h.Repeat, h.Reason, h.Tool+" "+h.Arguments)
			}
			return t.write(a.stdout)
		}),
	}
}

func (a *app) approveCommand() *cobra.Command {
	return a.decideCommand("approve", "Let a held tool call go ahead", func() pb.Action { return pb.Action_ACTION_ALLOW })
}

func (a *app) denyCommand() *cobra.Command {
	var stop bool
	cmd := a.decideCommand("deny", "Refuse a held tool call", func() pb.Action {
		if stop {
			return pb.Action_ACTION_STOP
		}
		return pb.Action_ACTION_DENY
	})
	cmd.Flags().BoolVar(&stop, "stop", false, "also end the attempt, as blocked")
	return cmd
}

func (a *app) decideCommand(name, summary string, action func() pb.Action) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:               name + " RUN ID",
		Short:             summary,
		Example:           "  gauntlet approvals nightly\n  gauntlet " + name + ` nightly l6eb5fku --reason "checked with the owner"`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			_, err := c.Runs.Decide(ctx, &pb.DecideRequest{Run: args[0], Approval: args[1], Action: action(), Reason: reason})
			if err == nil {
				a.Notef("Answered %s: %s.", args[1], name)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`text` to record in the trajectory")
	return cmd
}
