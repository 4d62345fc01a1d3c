package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/curate"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
)

func (a *app) curateCommand() *cobra.Command {
	var f runner.CurateOptions
	cmd := &cobra.Command{
		Use:   "curate PATH --run RUN",
		Short: "Keep the candidate tasks that executed and are true to their labels",
		Long: `Sift candidate tasks by a run of them. A task is kept if an attempt went through all its turns
and used a tool, the judge finds it true to its labels, and no earlier task is nearly the same.

The output folder gets the kept tasks and their ids, a category × strategy table, and a list for
review. The judge's verdicts are model-labelled, and stay with the run as a new set.`,
		Example: `  gauntlet tasks curate ./candidates --run trial --out curated
  gauntlet tasks curate ./candidates --run trial --verdicts labels-1 --similarity 0.6 --out stricter`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(refuseBelowOne(cmd, "slots"), checkCurate(f)); err != nil {
				return err
			}
			decisions, err := a.Curate(cmd.Context(), args[0], f)
			if err != nil {
				return err
			}
			return a.printFates(decisions)
		},
	}
	addJudgeFlags(cmd, &f.JudgeOptions)
	flags := cmd.Flags()
	flags.StringVar(&f.Run, "run", "", "the `run` of the candidates")
	flags.StringVar(&f.Out, "out", "curated", "the `folder` to write, which must be new or empty")
	flags.StringVar(&f.Set, "verdicts", "", "use the `set` of verdicts that an earlier curate made, and ask no judge again")
	flags.Float64Var(&f.Similarity, "similarity", 0.8, "the `share` of word pairs that makes two tasks near-duplicates")
	return cmd
}

func checkCurate(f runner.CurateOptions) error {
	entries, err := os.ReadDir(f.Out)
	switch {
	case f.Run == "":
		return usagef("--run must name a run of the candidates; make one with `gauntlet run`")
	case !(f.Similarity > 0 && f.Similarity <= 1):
		return usagef("--similarity must be above 0 and at most 1")
	case f.Out == "" || len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist):
		return usagef("--out %q must be a new or empty folder", f.Out)
	}
	return nil
}

func (a *app) printFates(decisions []curate.Decision) error {
	counts := map[curate.Fate]int{}
	for _, d := range decisions {
		counts[d.Fate]++
		if a.json {
			if err := a.printJSON(map[string]any{"task": d.Task.GetId(), "fate": d.Fate, "reason": d.Reason}); err != nil {
				return err
			}
		}
	}
	if a.json {
		return nil
	}
	t := newTable("FATE", "TASKS")
	for _, fate := range []curate.Fate{curate.Kept, curate.Duplicate, curate.Mislabelled, curate.Undecided, curate.NotExecuted, curate.NotRun} {
		t.add(fate, counts[fate])
	}
	return t.write(a.stdout)
}
