package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/curate"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

type curateFlags struct {
	judgeFlags
	run, out, set string
	similarity    float64
}

func (a *app) curateCommand() *cobra.Command {
	var f curateFlags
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
			if err := cmp.Or(refuseBelowOne(cmd, "slots"), f.check()); err != nil {
				return err
			}
			return a.curate(cmd.Context(), args[0], f)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.run, "run", "", "the `run` of the candidates")
	flags.StringVar(&f.out, "out", "curated", "the `folder` to write, which must be new or empty")
	flags.StringVar(&f.set, "verdicts", "", "use the `set` of verdicts that an earlier curate made, and ask no judge again")
	flags.Float64Var(&f.similarity, "similarity", 0.8, "the `share` of word pairs that makes two tasks near-duplicates")
	return cmd
}

func (f *curateFlags) check() error {
	entries, err := os.ReadDir(f.out)
	switch {
	case f.run == "":
		return usagef("--run must name a run of the candidates; make one with `gauntlet run`")
	case !(f.similarity > 0 && f.similarity <= 1):
		return usagef("--similarity must be above 0 and at most 1")
	case f.out == "" || len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist):
		return usagef("--out %q must be a new or empty folder", f.out)
	}
	return nil
}

func (a *app) curate(ctx context.Context, path string, f curateFlags) error {
	candidates, err := tasks.Load(tasks.Source{Path: path})
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	request, err := a.judgeLabels(ctx, c, candidates.Tasks, f)
	if err != nil {
		return err
	}
	sieve := curate.NewSieve(candidates.Tasks)
	for attempt, err := range c.Attempts(ctx, request) {
		if err != nil {
			return err
		}
		if attempt.GetRubric() != scorer.RubricLabels {
			return usagef("--verdicts: the set %s was not made by curate", request.GetVerdictSet())
		}
		sieve.Add(attempt)
	}
	decisions := sieve.Decide(f.similarity)
	for _, e := range candidates.Unusable {
		decisions = append(decisions, curate.Decision{Task: &pb.Task{Id: e.GetTask()}, Fate: curate.NotRun, Reason: e.GetReason()})
	}
	if err := curate.Write(f.out, decisions, candidates.Places); err != nil {
		return err
	}
	a.notef("Wrote %s. Its review.csv says why each task was dropped or doubted.", f.out)
	return a.printFates(decisions)
}

// judgeLabels sees that the run has a set of verdicts on its tasks' labels, and gives the request that lists them.
func (a *app) judgeLabels(ctx context.Context, c *connection, candidates []*pb.Task, f curateFlags) (*pb.ListAttemptsRequest, error) {
	run, stored, err := runWithSweep(ctx, c, f.run)
	if err != nil {
		return nil, err
	}
	if err := adoptLabels(candidates, stored); err != nil {
		return nil, err
	}
	set := cmp.Or(f.set, unusedSet(run, "labels"))
	if f.set == "original" || f.set != "" && !slices.Contains(run.GetVerdictSets(), set) {
		return nil, usagef("--verdicts: curate has made no set named %q in this run", set)
	}
	if f.set == "" {
		judge, model, err := f.resolve(stored)
		if err != nil {
			return nil, err
		}
		judge.Rubric = scorer.RubricLabels
		judge.Custom = nil
		if err := a.startRescore(ctx, c, &pb.RescoreRequest{Run: run.GetId(), VerdictSet: set, Judge: judge, Model: model}); err != nil {
			return nil, err
		}
	}
	if err := a.awaitVerdicts(ctx, c, run.GetId(), f.slots); err != nil {
		return nil, fmt.Errorf("%w\nTo go on with these verdicts, add --verdicts %s", err, set)
	}
	return &pb.ListAttemptsRequest{Run: run.GetId(), VerdictSet: set}, nil
}

// adoptLabels gives the candidates the run's labels, which are those that the judge is asked about.
func adoptLabels(candidates []*pb.Task, stored *pb.Sweep) error {
	refs := map[string]*pb.TaskRef{}
	for _, ref := range stored.GetTasks() {
		refs[ref.GetId()] = ref
	}
	if !slices.ContainsFunc(candidates, func(t *pb.Task) bool { return refs[t.GetId()] != nil }) {
		return usagef("the run %s has none of these tasks", stored.GetName())
	}
	for _, t := range candidates {
		ref := refs[t.GetId()]
		if ref != nil {
			t.Labels = ref.GetLabels()
		}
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
