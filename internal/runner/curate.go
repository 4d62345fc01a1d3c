package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/curate"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

type CurateOptions struct {
	JudgeOptions
	Run, Out, Set string
	Similarity    float64
}

func (a *Runner) Curate(ctx context.Context, path string, f CurateOptions) ([]curate.Decision, error) {
	candidates, err := tasks.Load(tasks.Source{Path: path})
	if err != nil {
		return nil, err
	}
	c, err := a.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	request, err := a.judgeLabels(ctx, c, candidates.Tasks, f)
	if err != nil {
		return nil, err
	}
	sieve := curate.NewSieve(candidates.Tasks)
	for attempt, err := range c.Attempts(ctx, request) {
		if err != nil {
			return nil, err
		}
		if attempt.GetRubric() != scorer.RubricLabels {
			return nil, usagef("--verdicts: the set %s was not made by curate", request.GetVerdictSet())
		}
		sieve.Add(attempt)
	}
	decisions := sieve.Decide(f.Similarity)
	for _, e := range candidates.Unusable {
		decisions = append(decisions, curate.Decision{Task: &pb.Task{Id: e.GetTask()}, Fate: curate.NotRun, Reason: e.GetReason()})
	}
	if err := curate.Write(f.Out, decisions, candidates.Places); err != nil {
		return nil, err
	}
	a.Notef("Wrote %s. Its review.csv says why each task was dropped or doubted.", f.Out)
	return decisions, nil
}

// judgeLabels sees that the run has a set of verdicts on its tasks' labels, and gives the request that lists them.
func (a *Runner) judgeLabels(ctx context.Context, c *Conn, candidates []*pb.Task, f CurateOptions) (*pb.ListAttemptsRequest, error) {
	run, stored, err := runWithSweep(ctx, c, f.Run)
	if err != nil {
		return nil, err
	}
	if err := adoptLabels(candidates, stored); err != nil {
		return nil, err
	}
	set := cmp.Or(f.Set, unusedSet(run, "labels"))
	if f.Set == "original" || f.Set != "" && !slices.Contains(run.GetVerdictSets(), set) {
		return nil, usagef("--verdicts: curate has made no set named %q in this run", set)
	}
	if f.Set == "" {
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
	if err := a.awaitVerdicts(ctx, c, run.GetId(), f.Slots); err != nil {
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
