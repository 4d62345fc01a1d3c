package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/validate"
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
			results, err := a.Validate(cmd.Context(), settings, chosen, slots)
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
		a.Notef("%s passed validation.", progress.Count(len(results), "task"))
		return nil
	}
	var kinds []string
	for _, fault := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprintf("%s: %d", strings.ReplaceAll(string(fault), "_", " "), counts[fault]))
	}
	return exitf(exitFailed, "%d of %s failed validation (%s)", failed, progress.Count(len(results), "task"), strings.Join(kinds, ", "))
}
