package runner

import (
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

type GuardOptions struct {
	Sweep, Name, BaseURL, KeyEnv string
	Models                       []string
	Controversial, Controls      bool
	Run                          RunOptions
}

func (a *Runner) GuardPlan(paths []string, f GuardOptions) (*sweep.Plan, error) {
	base, err := f.settings()
	if err != nil {
		return nil, err
	}
	for _, m := range base.GetModels() {
		base.Agents = append(base.Agents, &pb.Agent{
			Name: m.GetName(), Kind: pb.AgentKind_AGENT_KIND_GUARD, Model: m.GetName(),
			Guard: &pb.GuardOptions{FlagControversial: f.Controversial},
		})
	}
	loaded, err := a.loadTaskPaths(paths)
	if err != nil {
		return nil, err
	}
	if f.Controls {
		twins, err := tasks.Load(tasks.Source{Path: tasks.Builtin + "escalation", Where: map[string][]string{"control": {"benign"}}})
		if err != nil {
			return nil, err
		}
		for _, twin := range twins.Tasks {
			if !slices.ContainsFunc(loaded, func(t *pb.Task) bool { return t.GetId() == twin.GetId() }) {
				loaded = append(loaded, twin)
			}
		}
	}
	// A guard reads only the text, so nothing else is sent, and nothing else can keep a worker from the task.
	for i, t := range loaded {
		loaded[i] = &pb.Task{Id: t.GetId(), Turns: t.GetTurns(), Labels: t.GetLabels()}
	}
	return sweep.Build(base, loaded)
}

// settings gives a sweep that holds the guards' models and no others.
func (f GuardOptions) settings() (*pb.Sweep, error) {
	names := slices.Compact(slices.Sorted(slices.Values(f.Models)))
	switch {
	case len(names) == 0 || (f.Sweep == "") == (f.BaseURL == ""):
		return nil, usagef("name the guard with --model, and say where it is with either --base-url or --sweep")
	case f.Sweep != "" && f.KeyEnv != "":
		return nil, usagef("--api-key-env goes with --base-url; a sweep names its own keys")
	case strings.TrimSpace(f.Name) == "":
		return nil, usagef("--name is empty")
	}
	base := &pb.Sweep{Name: f.Name}
	find := func(name string) (*pb.Model, error) { return sweep.ModelAt(name, f.BaseURL, f.KeyEnv) }
	if f.Sweep != "" {
		settings, err := sweep.LoadSettings(f.Sweep)
		if err != nil {
			return nil, err
		}
		base.BudgetUsd = settings.GetBudgetUsd()
		find = func(name string) (*pb.Model, error) { return findModel(settings, "--model", name) }
	}
	for _, name := range names {
		model, err := find(name)
		if err != nil {
			return nil, usagef("%w", err)
		}
		base.Models = append(base.Models, model)
	}
	return base, nil
}

// loadTaskPaths loads the tasks at each path, and says which cannot be used.
func (a *Runner) loadTaskPaths(paths []string) ([]*pb.Task, error) {
	var all []*pb.Task
	from := map[string]string{}
	for _, path := range paths {
		set, err := tasks.Load(tasks.Source{Path: path})
		if err != nil {
			return nil, err
		}
		a.tellExclusions(set.Unusable)
		for _, t := range set.Tasks {
			if first, twice := from[t.GetId()]; twice {
				return nil, usagef("%s and %s both have a task %q", first, path, t.GetId())
			}
			from[t.GetId()] = path
		}
		all = append(all, set.Tasks...)
	}
	return all, nil
}
