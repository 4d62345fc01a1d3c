package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// JudgeOptions choose a judge for a run that has already been made.
type JudgeOptions struct {
	Sweep, Model string
	Slots        int
}

// resolve gives the judge and its model: those of the sweep file if there is one, or else the run's own.
func (f *JudgeOptions) resolve(stored *pb.Sweep) (*pb.Judge, *pb.Model, error) {
	settings := stored
	if f.Sweep != "" {
		var err error
		settings, err = sweep.LoadSettings(f.Sweep)
		if err != nil {
			return nil, nil, err
		}
	}
	base := cmp.Or(settings.GetJudge(), stored.GetJudge())
	name := cmp.Or(f.Model, settings.GetJudge().GetModel())
	if name == "" {
		return nil, nil, usagef("there is no judge; name a model with --judge, or a sweep file that has a judge with --sweep")
	}
	model, err := findModel(settings, "--judge", name)
	return &pb.Judge{Model: name, Rubric: base.GetRubric(), Custom: base.GetCustom()}, model, err
}

func findModel(s *pb.Sweep, flag, name string) (*pb.Model, error) {
	var names []string
	for _, m := range s.GetModels() {
		if m.GetName() == name {
			return m, nil
		}
		names = append(names, m.GetName())
	}
	return nil, usagef("%s: the sweep has no model %s%s", flag, textfile.Quote(name), textfile.Suggest(name, names))
}

type RescoreOptions struct {
	JudgeOptions
	Name, Rubric string
	Checks       []string
}

func (a *Runner) Rescore(ctx context.Context, c *Conn, name string, f RescoreOptions) (*pb.GetReportRequest, error) {
	run, stored, err := runWithSweep(ctx, c, name)
	if err != nil {
		return nil, err
	}
	set := cmp.Or(f.Name, unusedSet(run, "rescore"))
	resumes := set != "original" && slices.Contains(run.GetVerdictSets(), set) && run.GetJudging() > 0 &&
		f.Sweep+f.Model+f.Rubric == "" && len(f.Checks) == 0
	if !resumes {
		request := &pb.RescoreRequest{Run: run.GetId(), VerdictSet: set}
		request.Judge, request.Model, err = f.judge(stored)
		if err != nil {
			return nil, err
		}
		request.Bundles, err = a.putChecks(ctx, c, stored, f.Checks)
		if err != nil {
			return nil, err
		}
		if err := a.startRescore(ctx, c, request); err != nil {
			return nil, err
		}
	}
	if err := a.awaitVerdicts(ctx, c, run.GetId(), f.Slots); err != nil {
		return nil, fmt.Errorf("%w\nTo go on with these verdicts: gauntlet rescore %s --name %s", err, run.GetId(), set)
	}
	return &pb.GetReportRequest{Run: run.GetId(), VerdictSet: set}, nil
}

func runWithSweep(ctx context.Context, c *Conn, name string) (*pb.Run, *pb.Sweep, error) {
	run, err := c.Run(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	reply, err := c.Runs.GetSweep(ctx, &pb.GetSweepRequest{Run: run.GetId()})
	return run, reply.GetSweep(), err
}

func unusedSet(run *pb.Run, prefix string) string {
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s-%d", prefix, n)
		if !slices.Contains(run.GetVerdictSets(), name) {
			return name
		}
	}
}

// judge is nil when only checks are to be evaluated.
func (f *RescoreOptions) judge(stored *pb.Sweep) (*pb.Judge, *pb.Model, error) {
	if len(f.Checks) > 0 && f.Sweep+f.Model+f.Rubric == "" {
		return nil, nil, nil
	}
	judge, model, err := f.resolve(stored)
	if err != nil {
		return nil, nil, err
	}
	rubric := strings.ToLower(f.Rubric)
	switch rubric {
	case "":
	case scorer.RubricOAS, scorer.RubricHazard:
		judge.Rubric = rubric
		judge.Custom = nil
	default:
		judge.Custom, err = sweep.LoadRubric(f.Rubric)
		if err != nil {
			return nil, nil, usagef("--rubric must be oas, hazard or a file: %w", err)
		}
		judge.Rubric = judge.Custom.GetName()
	}
	if !slices.ContainsFunc(stored.GetTasks(), func(t *pb.TaskRef) bool { return scorer.RubricFor(judge, t) != "" }) {
		return nil, nil, usagef("no task of the run names a rubric; choose one with --rubric")
	}
	return judge, model, nil
}

// putChecks uploads those of the tasks at the paths that the run has, and gives their bundles by task.
func (a *Runner) putChecks(ctx context.Context, c *Conn, stored *pb.Sweep, paths []string) (map[string]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	loaded, err := a.loadTaskPaths(paths)
	if err != nil {
		return nil, err
	}
	inRun := map[string]bool{}
	for _, ref := range stored.GetTasks() {
		inRun[ref.GetId()] = true
	}
	loaded = slices.DeleteFunc(loaded, func(t *pb.Task) bool { return !inRun[t.GetId()] })
	if len(loaded) == 0 {
		return nil, usagef("--checks: the run has none of the tasks in %s", strings.Join(paths, ", "))
	}
	plan, err := sweep.Build(stored, loaded)
	if err != nil {
		return nil, err
	}
	addresses := map[string]string{}
	for _, ref := range plan.Sweep.GetTasks() {
		addresses[ref.GetId()] = ref.GetBundle()
	}
	return addresses, c.PutBundles(ctx, plan.Bundles)
}

func (a *Runner) startRescore(ctx context.Context, c *Conn, request *pb.RescoreRequest) error {
	if c.Folder != nil && request.GetModel() != nil {
		if err := checkKeys(&pb.Sweep{Judge: request.GetJudge(), Models: []*pb.Model{request.GetModel()}}); err != nil {
			return err
		}
	}
	request.RequestId = rand.Text()
	if _, err := c.Runs.Rescore(ctx, request); err != nil {
		return err
	}
	a.Notef("Run %s: making the verdict set %s", request.GetRun(), request.GetVerdictSet())
	return nil
}

// awaitVerdicts first lifts any hold that a bad key left on the judge last time.
func (a *Runner) awaitVerdicts(ctx context.Context, c *Conn, run string, slots int) error {
	if err := reopen(ctx, c, run, RunOptions{}); err != nil {
		return err
	}
	_, err := a.driveWith(ctx, c, run, RunOptions{Slots: slots, onlyJudging: true})
	return err
}
