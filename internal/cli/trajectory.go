package cli

import (
	"bufio"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func newTrajectoryCommand(a *app) *cobra.Command {
	var (
		request    pb.ReadTrajectoryRequest
		verdictSet string
		full       bool
	)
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
			out := bufio.NewWriter(a.stdout)
			if a.json {
				return printEvents(ctx, out, r, &request, writeEventJSON)
			}
			transcript := export.Transcript{Full: full, Colour: allowsColour(a.stdout)}
			if err := printEvents(ctx, out, r, &request, transcript.Event); err != nil {
				return err
			}
			// The verdict is not an event. It is read from the attempt's record.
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
				transcript.Result(out, attempt)
			}
			return out.Flush()
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&request.Follow, "follow", "f", false, "keep printing until the attempt ends")
	flags.Uint64Var(&request.FromSeq, "from", 0, "start at event `N`")
	flags.Uint64Var(&request.Limit, "limit", 0, "print at most `N` events")
	flags.BoolVar(&full, "full", false, "print long texts and the services' final states in full")
	flags.StringVar(&verdictSet, "verdicts", "", "use this `set` of verdicts (default original)")
	addSupersededFlag(cmd, &request.Superseded)
	return cmd
}

// eventWriter writes one event. It leaves any error in the bufio.Writer, for Flush to report.
type eventWriter func(*bufio.Writer, *pb.Event)

func writeEventJSON(out *bufio.Writer, event *pb.Event) {
	_, _ = out.Write(append(trajectory.JSON(event), '\n'))
}

// printEvents writes the events of a trajectory. With --follow, it flushes after each one.
func printEvents(
	ctx context.Context, out *bufio.Writer, r *runner.Runner, request *pb.ReadTrajectoryRequest, write eventWriter,
) error {
	for event, err := range r.Events(ctx, request) {
		if err != nil {
			_ = out.Flush() // The error of the stream matters more than that of the flush.
			return err
		}
		write(out, event)
		if request.GetFollow() {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}
