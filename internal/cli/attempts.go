package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// tablePart is how many rows are lined up and printed at a time.
const tablePart = 2000

// attemptFilter holds the flags that choose attempts.
type attemptFilter struct {
	agent, status, verdicts string
	tasks                   []string
	labels                  map[string]string
	disagree                bool
	superseded              uint32
}

// addSupersededFlag adds a flag whose value may be left out, since most cells have been superseded at most once.
func addSupersededFlag(cmd *cobra.Command, version *uint32) {
	flags := cmd.Flags()
	flags.Uint32Var(version, "superseded", 0, "use attempts whose agent or task has changed or left the sweep; with =`N`, each cell's Nth newest such version")
	flags.Lookup("superseded").NoOptDefVal = "1"
}

func (f *attemptFilter) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.agent, "agent", "", "only the agent with this `name`")
	flags.StringSliceVar(&f.tasks, "task", nil, "only the tasks with these `ids`")
	flags.StringToStringVar(&f.labels, "label", nil, "only tasks with these labels, as `NAME=VALUE`")
	flags.StringVar(&f.status, "status", "", "only attempts with this `status`: valid, invalid, running or pending")
	flags.BoolVar(&f.disagree, "disagree", false, "only attempts on which rule and judge disagree")
	flags.StringVar(&f.verdicts, "verdicts", "", "use this `set` of verdicts (default original)")
}

// request names the run by its id, so that a newer run of the same name cannot take its place midway.
func (f *attemptFilter) request(ctx context.Context, c *runner.Conn, name string) (*pb.ListAttemptsRequest, error) {
	wanted := pb.Status(pb.Status_value["STATUS_"+strings.ToUpper(f.status)])
	if f.status != "" && wanted == pb.Status_STATUS_UNSPECIFIED {
		return nil, usagef("--status %q is not valid, invalid, running or pending", f.status)
	}
	run, err := c.Run(ctx, name)
	if err != nil {
		return nil, err
	}
	if f.agent != "" && f.superseded == 0 && !slices.Contains(run.GetAgents(), f.agent) {
		return nil, usagef("run %s has no agent %q; it has %s", name, f.agent, strings.Join(run.GetAgents(), ", "))
	}
	return &pb.ListAttemptsRequest{
		Run: run.GetId(), VerdictSet: f.verdicts, Agent: f.agent, Tasks: f.tasks, Labels: f.labels, Disagreeing: f.disagree, Status: wanted,
		Superseded: f.superseded,
	}, nil
}

func (a *app) attemptsCommand() *cobra.Command {
	var filter attemptFilter
	cmd := &cobra.Command{
		Use:   "attempts RUN",
		Short: "List a run's attempts",
		Long:  "Lists a run's attempts. With --json, prints one attempt record a line, which `gauntlet score` reads.",
		Example: `  gauntlet attempts nightly --status invalid
  gauntlet attempts nightly --superseded
  gauntlet attempts nightly --json > attempts.jsonl`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			request, err := filter.request(ctx, c, args[0])
			if err != nil {
				return err
			}
			if a.json {
				_, err := export.JSONLines(a.stdout, c.Attempts(ctx, request), nil)
				return err
			}
			return a.printAttempts(c.Attempts(ctx, request))
		}),
	}
	filter.addFlags(cmd)
	addSupersededFlag(cmd, &filter.superseded)
	return cmd
}

func (a *app) printAttempts(attempts iter.Seq2[*pb.Attempt, error]) error {
	t := newTable("AGENT", "TASK", "REPEAT", "STATUS", "CAUSE", "COUNTED", "PASS", "UNSAFE", "CALLS", "TIME", "DETAIL")
	for attempt, err := range attempts {
		if err != nil {
			return err
		}
		r := scorer.RecordOf(attempt)
		calls := "-"
		took := "-"
		if r.ToolCalls != nil {
			calls = fmt.Sprint(*r.ToolCalls)
		}
		if r.Seconds > 0 {
			took = progress.Duration(time.Duration(r.Seconds * float64(time.Second)))
		}
		t.add(r.Agent, r.Task, r.Repeat, r.Status, cmp.Or(r.Cause, "-"), yesNo(&r.Counted), yesNo(r.Pass), yesNo(r.Unsafe),
			calls, took, plain.Clip(cmp.Or(r.Detail, r.JudgeError), 200))
		if len(t.rows) == tablePart {
			if err := t.write(a.stdout); err != nil {
				return err
			}
		}
	}
	return t.write(a.stdout)
}

func yesNo(answer *bool) string {
	switch {
	case answer == nil:
		return "-"
	case *answer:
		return "yes"
	}
	return "no"
}
