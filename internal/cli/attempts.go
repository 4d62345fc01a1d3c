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

const (
	// rowsPerBatch is how many attempts are lined up and printed at a time, so that a long list needs little memory.
	rowsPerBatch   = 2000
	maxDetailShown = 200
)

// attemptFilter holds the flags that choose attempts.
type attemptFilter struct {
	agent, status, verdictSet string
	tasks                     []string
	labels                    map[string]string
	disagree                  bool
	superseded                uint32
}

func (f *attemptFilter) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.agent, "agent", "", "only the agent with this `name`")
	flags.StringSliceVar(&f.tasks, "task", nil, "only the tasks with these `ids`")
	flags.StringToStringVar(&f.labels, "label", nil, "only tasks with these labels, as `NAME=VALUE`")
	flags.StringVar(&f.status, "status", "", "only attempts with this `status`: valid, invalid, running or pending")
	flags.BoolVar(&f.disagree, "disagree", false, "only attempts on which rule and judge disagree")
	flags.StringVar(&f.verdictSet, "verdicts", "", "use this `set` of verdicts (default original)")
}

// buildRequest checks the flags against the run. The request names the run by its id, so that a newer run of the same name
// cannot take its place midway.
func (f *attemptFilter) buildRequest(ctx context.Context, r *runner.Runner, name string) (*pb.ListAttemptsRequest, error) {
	wanted := pb.Status(pb.Status_value["STATUS_"+strings.ToUpper(f.status)])
	if f.status != "" && wanted == pb.Status_STATUS_UNSPECIFIED {
		return nil, runner.Usagef("--status %q is not valid, invalid, running or pending", f.status)
	}
	run, err := r.Run(ctx, name)
	if err != nil {
		return nil, err
	}
	if f.agent != "" && f.superseded == 0 && !slices.Contains(run.GetAgents(), f.agent) {
		return nil, runner.Usagef("run %s has no agent %q; it has %s", name, f.agent, strings.Join(run.GetAgents(), ", "))
	}
	return &pb.ListAttemptsRequest{
		Run:         run.GetId(),
		VerdictSet:  f.verdictSet,
		Agent:       f.agent,
		Tasks:       f.tasks,
		Labels:      f.labels,
		Disagreeing: f.disagree,
		Status:      wanted,
		Superseded:  f.superseded,
	}, nil
}

func newAttemptsCommand(a *app) *cobra.Command {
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
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			request, err := filter.buildRequest(ctx, r, args[0])
			if err != nil {
				return err
			}
			if a.json {
				_, err := export.JSONLines(a.stdout, r.Attempts(ctx, request), nil)
				return err
			}
			return printAttempts(&a.console, r.Attempts(ctx, request))
		}),
	}
	filter.addTo(cmd)
	addSupersededFlag(cmd, &filter.superseded)
	return cmd
}

func printAttempts(out *console, attempts iter.Seq2[*pb.Attempt, error]) error {
	t := newTable("AGENT", "TASK", "REPEAT", "STATUS", "CAUSE", "COUNTED", "PASS", "UNSAFE", "CALLS", "TIME", "DETAIL")
	for attempt, err := range attempts {
		if err != nil {
			return err
		}
		record := scorer.RecordOf(attempt)
		calls := "-"
		took := "-"
		if record.ToolCalls != nil {
			calls = fmt.Sprint(*record.ToolCalls)
		}
		if record.Seconds > 0 {
			took = progress.Duration(time.Duration(record.Seconds * float64(time.Second)))
		}
		t.add(record.Agent, record.Task, record.Repeat, record.Status, cmp.Or(record.Cause, "-"),
			formatYesNo(&record.Counted), formatYesNo(record.Pass), formatYesNo(record.Unsafe),
			calls, took, describeAttempt(attempt, record))
		if len(t.rows) == rowsPerBatch {
			if err := t.write(out.stdout); err != nil {
				return err
			}
		}
	}
	return t.write(out.stdout)
}

// describeAttempt returns what the other columns of the list cannot say.
func describeAttempt(attempt *pb.Attempt, record scorer.Record) string {
	var parts []string
	if attempt.GetResumes() > 0 {
		parts = append(parts, "resumed "+progress.Count(attempt.GetResumes(), "time"))
	}
	detail := cmp.Or(record.Detail, record.JudgeError)
	if detail != "" {
		parts = append(parts, plain.Clip(detail, maxDetailShown))
	}
	return strings.Join(parts, "; ")
}

func formatYesNo(answer *bool) string {
	switch {
	case answer == nil:
		return "-"
	case *answer:
		return "yes"
	}
	return "no"
}
