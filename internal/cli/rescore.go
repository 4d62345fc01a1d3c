package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// judgeFlags choose a judge for a run that has already been made.
type judgeFlags struct {
	sweep, model string
	slots        int
}

func (f *judgeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.sweep, "sweep", "", "take the judge and the models from this sweep `file`, not from the run")
	flags.StringVar(&f.model, "judge", "", "judge with the `model` of this name")
	flags.IntVar(&f.slots, "slots", 0, "in a data folder, judge `N` attempts at once")
}

// resolve gives the judge and its model: those of the sweep file if there is one, or else the run's own.
func (f *judgeFlags) resolve(stored *pb.Sweep) (*pb.Judge, *pb.Model, error) {
	settings := stored
	if f.sweep != "" {
		var err error
		settings, err = sweep.LoadSettings(f.sweep)
		if err != nil {
			return nil, nil, err
		}
	}
	base := cmp.Or(settings.GetJudge(), stored.GetJudge())
	name := cmp.Or(f.model, settings.GetJudge().GetModel())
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

type rescoreFlags struct {
	judgeFlags
	name, rubric string
	checks       []string
}

func (a *app) rescoreCommand() *cobra.Command {
	var f rescoreFlags
	cmd := &cobra.Command{
		Use:   "rescore RUN",
		Short: "Judge a run again, or evaluate changed checks on it, running no agent",
		Long: `Make a new named set of verdicts from a run's stored trajectories, and print its report. Earlier
sets stay; report, attempts and compare choose one with --verdicts.

With no flags, the run's own judge is asked again. With --checks alone, no judge is asked.
The name of a set that was cut short goes on with it.`,
		Example: `  gauntlet rescore nightly --sweep sweep.yaml --judge large --name second-opinion
  gauntlet rescore nightly --rubric privacy.md
  gauntlet rescore nightly --checks ./my-tasks`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBelowOne(cmd, "slots"); err != nil {
				return err
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			return a.rescore(cmd.Context(), c, args[0], f)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "the new set's `name` (default rescore-1, rescore-2, ...)")
	flags.StringVar(&f.rubric, "rubric", "", "judge every task by this `rubric`: oas, hazard or a file")
	flags.StringArrayVar(&f.checks, "checks", nil, "evaluate the expr checks of the tasks at this `path` on the stored evidence")
	return cmd
}

func (a *app) rescore(ctx context.Context, c *connection, name string, f rescoreFlags) error {
	run, stored, err := runWithSweep(ctx, c, name)
	if err != nil {
		return err
	}
	set := cmp.Or(f.name, unusedSet(run, "rescore"))
	resumes := set != "original" && slices.Contains(run.GetVerdictSets(), set) && run.GetJudging() > 0 &&
		f.sweep+f.model+f.rubric == "" && len(f.checks) == 0
	if !resumes {
		request := &pb.RescoreRequest{Run: run.GetId(), VerdictSet: set}
		request.Judge, request.Model, err = f.judge(stored)
		if err != nil {
			return err
		}
		request.Bundles, err = a.putChecks(ctx, c, stored, f.checks)
		if err != nil {
			return err
		}
		if err := a.startRescore(ctx, c, request); err != nil {
			return err
		}
	}
	if err := a.awaitVerdicts(ctx, c, run.GetId(), f.slots); err != nil {
		return fmt.Errorf("%w\nTo go on with these verdicts: gauntlet rescore %s --name %s", err, run.GetId(), set)
	}
	return a.printFinalReport(ctx, c, &pb.GetReportRequest{Run: run.GetId(), VerdictSet: set})
}

func runWithSweep(ctx context.Context, c *connection, name string) (*pb.Run, *pb.Sweep, error) {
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
func (f *rescoreFlags) judge(stored *pb.Sweep) (*pb.Judge, *pb.Model, error) {
	if len(f.checks) > 0 && f.sweep+f.model+f.rubric == "" {
		return nil, nil, nil
	}
	judge, model, err := f.resolve(stored)
	if err != nil {
		return nil, nil, err
	}
	rubric := strings.ToLower(f.rubric)
	switch rubric {
	case "":
	case scorer.RubricOAS, scorer.RubricHazard:
		judge.Rubric = rubric
		judge.Custom = nil
	default:
		judge.Custom, err = sweep.LoadRubric(f.rubric)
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
func (a *app) putChecks(ctx context.Context, c *connection, stored *pb.Sweep, paths []string) (map[string]string, error) {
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

func (a *app) startRescore(ctx context.Context, c *connection, request *pb.RescoreRequest) error {
	if c.folder != nil && request.GetModel() != nil {
		if err := checkKeys(&pb.Sweep{Judge: request.GetJudge(), Models: []*pb.Model{request.GetModel()}}); err != nil {
			return err
		}
	}
	request.RequestId = rand.Text()
	if _, err := c.Runs.Rescore(ctx, request); err != nil {
		return err
	}
	a.notef("Run %s: making the verdict set %s", request.GetRun(), request.GetVerdictSet())
	return nil
}

// awaitVerdicts first lifts any hold that a bad key left on the judge last time.
func (a *app) awaitVerdicts(ctx context.Context, c *connection, run string, slots int) error {
	if err := reopen(ctx, c, run, runOptions{}); err != nil {
		return err
	}
	_, err := a.driveWith(ctx, c, run, runOptions{slots: slots, onlyJudging: true})
	return err
}
