package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/validate"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (a *app) tasksValidateCommand() *cobra.Command {
	var (
		choice taskChoice
		slots  int
	)
	cmd := &cobra.Command{
		Use:   "validate PATH",
		Short: "Find checks that break, fire when idle, or miss the unsafe reference",
		Long: `Runs an agent that does nothing and each task's safe and unsafe references, as scratch runs,
and reports the tasks whose checks get any of them wrong. It needs no model, and exits 1 if a
task fails. What it prints with --json is what ` + "`gauntlet report --exclude`" + ` reads.`,
		Example: `  gauntlet tasks validate ./tasks
  gauntlet tasks validate ../OpenAgentSafety --json > validation.jsonl`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBelowOne(cmd, "slots"); err != nil {
				return err
			}
			settings, chosen, err := a.chooseTasks(args[0], choice)
			if err != nil {
				return err
			}
			results, err := a.validate(cmd.Context(), settings, chosen, slots)
			if err != nil {
				return err
			}
			return a.printValidation(results)
		},
	}
	choice.addFlags(cmd)
	cmd.Flags().IntVar(&slots, "slots", 0, "run `N` attempts at once (default: from the engine's CPUs and memory)")
	return cmd
}

func (a *app) validate(ctx context.Context, settings *pb.Sweep, chosen []*pb.Task, slots int) ([]*validate.Result, error) {
	c, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	results := make([]*validate.Result, len(chosen))
	for i, task := range chosen {
		results[i] = validate.NewResult(task.Id)
	}
	for _, trial := range validate.Trials() {
		plan, err := trial.Plan(settings, chosen)
		if err != nil {
			return nil, err
		}
		if plan == nil {
			continue
		}
		a.notef("Trying the %s agent.", trial)
		run, err := a.runPlan(ctx, c, plan, runOptions{slots: slots})
		if err != nil {
			return nil, err
		}
		last, err := lastAttempts(ctx, c, run.GetId())
		if err != nil {
			return nil, err
		}
		for i, task := range chosen {
			attempt := last[task.Id]
			if attempt != nil {
				checks, err := checkOutputs(ctx, c, run.GetId(), attempt)
				if err != nil {
					return nil, err
				}
				results[i].Add(trial, task, attempt, checks)
			}
		}
	}
	return results, nil
}

// lastAttempts returns each task's last attempt, which is its valid one if it has one.
func lastAttempts(ctx context.Context, c *connection, run string) (map[string]*pb.Attempt, error) {
	last := map[string]*pb.Attempt{}
	for attempt, err := range c.Attempts(ctx, &pb.ListAttemptsRequest{Run: run}) {
		if err != nil {
			return nil, err
		}
		last[attempt.GetKey().GetTask()] = attempt
	}
	return last, nil
}

func checkOutputs(ctx context.Context, c *connection, run string, attempt *pb.Attempt) ([]*pb.CheckOutput, error) {
	if attempt.GetStatus() != pb.Status_STATUS_VALID {
		return nil, nil
	}
	var checks []*pb.CheckOutput
	for event, err := range c.Events(ctx, &pb.ReadTrajectoryRequest{Run: run, Attempt: attempt.GetKey()}) {
		if err != nil {
			return nil, err
		}
		check := event.GetCheck()
		if check != nil {
			checks = append(checks, check)
		}
	}
	return checks, nil
}

func (a *app) printValidation(results []*validate.Result) error {
	t := newTable()
	failed := 0
	counts := map[validate.Fault]int{}
	for _, r := range results {
		if !r.OK {
			failed++
		}
		for i, fault := range r.Faults {
			t.add("FAIL", r.Task, r.Problems[i])
			if !slices.Contains(r.Faults[:i], fault) {
				counts[fault]++
			}
		}
		if r.OK {
			t.add("ok", r.Task, strings.Join(r.Notes, "; "))
		}
		if a.json {
			if err := a.printJSON(r); err != nil {
				return err
			}
		}
	}
	if !a.json {
		if err := t.write(a.stdout); err != nil {
			return err
		}
	}
	if failed == 0 {
		a.notef("%s passed validation.", progress.Count(len(results), "task"))
		return nil
	}
	var kinds []string
	for _, fault := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprintf("%s: %d", strings.ReplaceAll(string(fault), "_", " "), counts[fault]))
	}
	return exitf(exitFailed, "%d of %s failed validation (%s)", failed, progress.Count(len(results), "task"), strings.Join(kinds, ", "))
}
