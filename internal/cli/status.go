package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	unattendedHint = "no process is working on this run; `gauntlet run` on its sweep goes on with it"
	// unattendedGrace lets a `run` that was started a moment ago get going.
	unattendedGrace = 10 * time.Second
)

// unattended reports whether a run in the data folder has work left and no worker.
func unattended(c *runner.Conn, run *pb.Run) bool {
	return c.Folder != nil && !progress.Ended(run) && !c.Folder.Working(run.GetId())
}

// noteUnattended corrects a run that the coordinator, which sees no process end, may take to be going on.
func noteUnattended(c *runner.Conn, run *pb.Run) {
	if unattended(c, run) {
		run.Waiting = append(run.Waiting, unattendedHint)
		run.TimeLeft = nil
	}
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "status [RUN]",
		Short:             "List the runs, or show how far one has come and why it waits",
		Long:              "Lists the runs, newest first, or shows one. RUN is an id, or a sweep's name for its latest run.",
		Example:           "  gauntlet status\n  gauntlet status nightly --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			runs, err := namedOrAllRuns(ctx, c, args)
			if err != nil {
				return err
			}
			var statuses []progress.Status
			for _, run := range runs {
				noteUnattended(c, run)
				statuses = append(statuses, progress.StatusOf(run))
			}
			switch {
			case a.json:
				return printEachJSON(a, statuses)
			case len(args) == 1:
				return runDetails(runs[0]).write(a.stdout)
			}
			return runList(runs).write(a.stdout)
		}),
	}
}

func namedOrAllRuns(ctx context.Context, c *runner.Conn, args []string) ([]*pb.Run, error) {
	if len(args) == 1 {
		run, err := c.Run(ctx, args[0])
		return []*pb.Run{run}, err
	}
	reply, err := c.Runs.ListRuns(ctx, &pb.ListRunsRequest{})
	return reply.GetRuns(), err
}

func printEachJSON[T any](a *app, items []T) error {
	for _, item := range items {
		if err := a.printJSON(item); err != nil {
			return err
		}
	}
	return nil
}

func runName(run *pb.Run) string {
	if run.GetScratch() {
		return run.GetName() + " (scratch)"
	}
	return run.GetName()
}

func runList(runs []*pb.Run) *table {
	t := newTable("RUN", "NAME", "STATE", "STARTED", "DONE", "INVALID", "SPENT", "NOTE")
	for _, run := range runs {
		s := progress.StatusOf(run)
		note := ""
		if len(s.Waiting) > 0 {
			note = s.Waiting[len(s.Waiting)-1]
		} else if s.SecondsLeft != nil {
			note = progress.Duration(run.GetTimeLeft().AsDuration()) + " left"
		}
		t.add(s.ID, runName(run), s.State, s.Created.Local().Format("2006-01-02 15:04"),
			fmt.Sprintf("%d/%d", s.Done, s.Total), s.Invalid, progress.Spend(run), note)
	}
	return t
}

func runDetails(run *pb.Run) *table {
	s := progress.StatusOf(run)
	t := newTable()
	addIfSet := func(name, value string) {
		if value != "" {
			t.add(name, value)
		}
	}
	t.add("Run", s.ID)
	t.add("Name", runName(run))
	t.add("State", s.State)
	t.add("Started", s.Created.Local().Format(time.DateTime))
	if s.Ended != nil {
		t.add("Took", progress.Duration(s.Ended.Sub(s.Created)))
	}
	t.add("Agents", strings.Join(s.Agents, ", "))
	t.add("Cells", fmt.Sprintf("%d over %s, %s each, k = %d", s.Cells, progress.Count(s.Tasks, "task"), progress.Count(s.Repeats, "repeat"), s.K))
	t.add("Progress", progress.Line(run))
	var causes []string
	for _, name := range slices.Sorted(maps.Keys(s.Causes)) {
		causes = append(causes, fmt.Sprintf("%s %d", name, s.Causes[name]))
	}
	addIfSet("Ended by", strings.Join(causes, ", "))
	addIfSet("Last error", s.LastError)
	if len(s.VerdictSets) > 1 {
		t.add("Verdict sets", strings.Join(s.VerdictSets, ", "))
	}
	for _, reason := range s.Waiting {
		t.add("Waiting", reason)
	}
	for _, limit := range s.Limits {
		t.add("Limit", limit)
	}
	if len(s.Approvals) > 0 {
		t.add("Held", progress.Count(len(s.Approvals), "tool call")+"; see `gauntlet approvals`")
	}
	return t
}

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "watch RUN",
		Short:             "Show a run's progress until it ends",
		Long:              "Shows a run's progress until it ends. With --json, prints its status on a line at each change.",
		Example:           "  gauntlet watch nightly",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			attended := attendance(c)
			last := ""
			run, err := a.Follow(ctx, c, args[0], func(run *pb.Run) error {
				line := fmt.Sprint(progress.Line(run), run.GetWaiting())
				if a.json && line != last {
					last = line
					if err := a.printJSON(progress.StatusOf(run)); err != nil {
						return err
					}
				}
				return attended(run)
			})
			if err != nil || a.json {
				return err
			}
			return runDetails(run).write(a.stdout)
		}),
	}
}

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               "wait RUN",
		Short:             "Wait for a run to end, and print its report",
		Long:              "Waits for a run to end, through pauses and outages, and prints its report. It exits 3 if cells are incomplete.",
		Example:           `  gauntlet wait "$(gauntlet submit sweep.yaml)" --json > report.json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			waiting := ctx
			if timeout != 0 {
				var cancel context.CancelFunc
				waiting, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("run %s has not ended after %s", args[0], timeout))
				defer cancel()
			}
			run, err := a.Follow(waiting, c, args[0], attendance(c))
			if err != nil {
				return err
			}
			return a.printReport(ctx, c, run.GetId())
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "fail after this long; the run goes on")
	a.addStrictFlag(cmd)
	return cmd
}

// attendance gives a check that fails once a run has been unattended for a while.
func attendance(c *runner.Conn) func(*pb.Run) error {
	attended := time.Now()
	return func(run *pb.Run) error {
		if !unattended(c, run) {
			attended = time.Now()
		} else if time.Since(attended) > unattendedGrace {
			return exitf(exitFailed, "%s", unattendedHint)
		}
		return nil
	}
}
