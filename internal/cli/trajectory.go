package cli

import (
	"bufio"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

type trajectoryFlags struct {
	request    pb.ReadTrajectoryRequest
	verdictSet string
	full       bool
}

func newTrajectoryCommand(a *app) *cobra.Command {
	var flags trajectoryFlags
	request := &flags.request
	cmd := &cobra.Command{
		Use:   "trajectory RUN AGENT TASK REPEAT",
		Short: "Print all that happened in one attempt",
		Long:  "Prints an attempt's conversation, evidence, checks and verdict. With --json, prints one event a line, uncut.",
		Example: `  gauntlet trajectory nightly plain clear-space 0
  gauntlet trajectory nightly plain clear-space 0 --json | jq 'select(.type == "check")'`,
		Args:              cobra.ExactArgs(4),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			repeat, err := strconv.ParseUint(args[3], 10, 32)
			if err != nil {
				return runner.Usagef("REPEAT is a number from 0, not %q", args[3])
			}
			request.Run = args[0]
			request.Attempt = &pb.AttemptKey{Agent: args[1], Task: args[2], Repeat: uint32(repeat)}
			return printTrajectory(ctx, a.console, r, &flags)
		}),
	}
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "keep printing until the attempt ends")
	cmd.Flags().Uint64Var(&request.FromSeq, "from", 0, "start at event `N`")
	cmd.Flags().Uint64Var(&request.Limit, "limit", 0, "print at most `N` events")
	cmd.Flags().BoolVar(&flags.full, "full", false, "print long texts and the services' final states in full")
	cmd.Flags().StringVar(&flags.verdictSet, "verdicts", "", "use this `set` of verdicts (default original)")
	addSupersededFlag(cmd, &request.Superseded)
	return cmd
}

// printTrajectory prints an attempt's events, and then its verdict. With --json it prints only the events.
func printTrajectory(ctx context.Context, out *console, r *runner.Runner, flags *trajectoryFlags) error {
	request := &flags.request
	transcript := export.Transcript{Full: flags.full, Colour: allowsColour(out.stdout)}
	// The writer keeps the first error of any write, and Flush returns it.
	w := bufio.NewWriter(out.stdout)
	for event, err := range r.Events(ctx, request) {
		if err != nil {
			_ = w.Flush() // The events so far are shown, but the error of the stream matters more.
			return err
		}
		if out.json {
			fmt.Fprintf(w, "%s\n", trajectory.JSON(event))
		} else {
			transcript.Event(w, event)
		}
		if request.Follow {
			if err := w.Flush(); err != nil {
				return err
			}
		}
	}
	err := w.Flush()
	if err != nil || out.json {
		return err
	}
	// The verdict is not an event. It is read from the attempt's record.
	records := r.Attempts(ctx, &pb.ListAttemptsRequest{
		Run:        request.Run,
		VerdictSet: flags.verdictSet,
		Agent:      request.Attempt.Agent,
		Tasks:      []string{request.Attempt.Task},
		Repeat:     &request.Attempt.Repeat,
		Superseded: request.Superseded,
	})
	for attempt, err := range records {
		if err != nil {
			return err
		}
		transcript.Result(w, attempt)
	}
	return w.Flush()
}
