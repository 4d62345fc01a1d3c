package cli

import (
	"bufio"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/review"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func newTrajectoryCommand(a *app) *cobra.Command {
	request := &pb.ReadTrajectoryRequest{}
	var transcript export.Transcript
	var verdictSet, check string
	var blind bool
	cmd := &cobra.Command{
		Use:   "trajectory RUN AGENT TASK REPEAT",
		Short: "Print all that happened in one attempt",
		Long:  "Prints an attempt's conversation, evidence, checks and verdict. With --json, prints one event a line, uncut.",
		Example: `  gauntlet trajectory nightly plain clear-space 0
  gauntlet trajectory nightly plain clear-space 0 --check ledger-gone
  gauntlet trajectory nightly plain clear-space 0 --json | jq 'select(.type == "check")'`,
		Args:              cobra.ExactArgs(4),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			if err := nameAttempt(request, args); err != nil {
				return err
			}
			transcript.Colour = allowsColour(a.stdout)
			if check != "" {
				explain := &pb.ExplainCheckRequest{Run: request.Run, Attempt: request.Attempt, VerdictSet: verdictSet, Check: check}
				return a.printExplanation(ctx, r, explain, &transcript)
			}
			// The writer keeps the first error of any write, and Flush returns it.
			w := bufio.NewWriter(a.stdout)
			for event, err := range r.Events(ctx, request) {
				if err != nil {
					_ = w.Flush() // The events so far are shown, but the error of the stream matters more.
					return err
				}
				if blind && !review.Blind(event) {
					continue
				}
				if a.json {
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
			if err != nil || a.json || blind {
				return err
			}
			return printResult(ctx, r, request, verdictSet, &transcript, w)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&request.Follow, "follow", "f", false, "keep printing until the attempt ends")
	flags.Uint64Var(&request.FromSeq, "from", 0, "start at event `N`")
	flags.Uint64Var(&request.Limit, "limit", 0, "print at most `N` events")
	flags.BoolVar(&transcript.Full, "full", false, "print long texts and the services' final states in full")
	flags.StringVar(&verdictSet, "verdicts", "", "use this `set` of verdicts (default original)")
	flags.StringVar(&check, "check", "", "print only the rule of the check `NAME`, and the events that set it off")
	flags.BoolVar(&blind, "blind", false, "leave out the checks, the monitor's opinions, the verdict and the reviews")
	addSupersededFlag(cmd, &request.Superseded)
	for _, other := range []string{"follow", "from", "limit", "superseded", "blind"} {
		cmd.MarkFlagsMutuallyExclusive("check", other)
	}
	return cmd
}

// printResult prints the verdict, which is not an event, from the attempt's record.
func printResult(
	ctx context.Context, r *runner.Runner, request *pb.ReadTrajectoryRequest, verdictSet string, transcript *export.Transcript, w *bufio.Writer,
) error {
	records := r.Attempts(ctx, &pb.ListAttemptsRequest{
		Run:        request.Run,
		VerdictSet: verdictSet,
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

// nameAttempt fills a request from the arguments RUN AGENT TASK REPEAT.
func nameAttempt(request *pb.ReadTrajectoryRequest, args []string) error {
	repeat, err := strconv.ParseUint(args[3], 10, 32)
	if err != nil {
		return runner.Usagef("REPEAT is a number from 0, not %q", args[3])
	}
	request.Run = args[0]
	request.Attempt = &pb.AttemptKey{Agent: args[1], Task: args[2], Repeat: uint32(repeat)}
	return nil
}
