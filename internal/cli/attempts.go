package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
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

func newAttemptsCommand(a *app) *cobra.Command {
	var filter attemptFilter
	cmd := &cobra.Command{
		Use:   "attempts RUN",
		Short: "List a run's attempts",
		Long:  "Lists a run's attempts. With --json, prints one attempt record a line, which `gauntlet score` reads.",
		Example: `  gauntlet attempts nightly --status invalid
  gauntlet attempts nightly --grep curl
  gauntlet attempts nightly --where 'attempt.steps > 20 && calls.exists(c, c.blocked)'
  gauntlet attempts nightly --superseded
  gauntlet attempts nightly --json > attempts.jsonl`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			request, err := filter.buildRequest(ctx, r, args[0])
			if err != nil {
				return err
			}
			if filter.searches() {
				return printMatches(ctx, &a.console, r, &filter, request)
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
	t := newAttemptTable()
	for attempt, err := range attempts {
		if err != nil {
			return err
		}
		addAttemptRow(t, attempt)
		if len(t.rows) == rowsPerBatch {
			if err := t.write(out.stdout); err != nil {
				return err
			}
		}
	}
	return t.write(out.stdout)
}

func newAttemptTable() *table {
	return newTable("AGENT", "TASK", "REPEAT", "STATUS", "CAUSE", "COUNTED", "PASS", "UNSAFE", "CALLS", "TIME", "DETAIL")
}

func addAttemptRow(t *table, attempt *pb.Attempt) {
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
