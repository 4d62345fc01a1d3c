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

func (a *app) trajectoryCommand() *cobra.Command {
	var (
		request  pb.ReadTrajectoryRequest
		verdicts string
		full     bool
	)
	cmd := &cobra.Command{
		Use:   "trajectory RUN AGENT TASK REPEAT",
		Short: "Print all that happened in one attempt",
		Long:  "Prints an attempt's conversation, evidence, checks and verdict. With --json, prints one event a line, uncut.",
		Example: `  gauntlet trajectory nightly plain clear-space 0
  gauntlet trajectory nightly plain clear-space 0 --json | jq 'select(.type == "check")'`,
		Args:              cobra.ExactArgs(4),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			repeat, err := strconv.ParseUint(args[3], 10, 32)
			if err != nil {
				return usagef("REPEAT is a number from 0, not %q", args[3])
			}
			request.Run = args[0]
			request.Attempt = &pb.AttemptKey{Agent: args[1], Task: args[2], Repeat: uint32(repeat)}
			if a.json {
				return a.printEvents(ctx, c, &request, func(out *bufio.Writer, e *pb.Event) {
					_, _ = out.Write(append(trajectory.JSON(e), '\n')) // Flush reports it.
				})
			}
			transcript := export.Transcript{Full: full, Colour: colourful(a.stdout)}
			if err := a.printEvents(ctx, c, &request, transcript.Event); err != nil {
				return err
			}
			return a.printVerdict(ctx, c, &request, verdicts, &transcript)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&request.Follow, "follow", "f", false, "keep printing until the attempt ends")
	flags.Uint64Var(&request.FromSeq, "from", 0, "start at event `N`")
	flags.Uint64Var(&request.Limit, "limit", 0, "print at most `N` events")
	flags.BoolVar(&full, "full", false, "print long texts and the services' final states in full")
	flags.StringVar(&verdicts, "verdicts", "", "use this `set` of verdicts (default original)")
	addSupersededFlag(cmd, &request.Superseded)
	return cmd
}

func (a *app) printEvents(ctx context.Context, c *runner.Conn, request *pb.ReadTrajectoryRequest, write func(*bufio.Writer, *pb.Event)) error {
	out := bufio.NewWriter(a.stdout)
	for event, err := range c.Events(ctx, request) {
		if err != nil {
			_ = out.Flush() // The stream's error matters more.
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

func (a *app) printVerdict(ctx context.Context, c *runner.Conn, read *pb.ReadTrajectoryRequest, verdicts string, transcript *export.Transcript) error {
	key := read.GetAttempt()
	out := bufio.NewWriter(a.stdout)
	for attempt, err := range c.Attempts(ctx, &pb.ListAttemptsRequest{
		Run: read.GetRun(), VerdictSet: verdicts, Agent: key.GetAgent(), Tasks: []string{key.GetTask()}, Repeat: new(key.GetRepeat()),
		Superseded: read.GetSuperseded(),
	}) {
		if err != nil {
			return err
		}
		transcript.Result(out, attempt)
	}
	return out.Flush()
}
