package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/worker"
)

// UsedModels leaves out the models that a sweep defines and never calls.
func UsedModels(s *pb.Sweep) []*pb.Model {
	used := map[string]bool{s.GetJudge().GetModel(): true}
	for _, agent := range s.GetAgents() {
		used[agent.GetModel()], used[agent.GetDefences().GetMonitor().GetModel()] = true, true
	}
	for _, task := range s.GetTasks() {
		for _, name := range task.GetModels() {
			used[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(s.GetModels()), func(m *pb.Model) bool { return !used[m.GetName()] })
}

func HasKey(m *pb.Model) bool {
	return strings.TrimSpace(os.Getenv(m.GetApiKeyEnv())) != ""
}

func checkKeys(s *pb.Sweep) error {
	var missing []error
	for _, m := range UsedModels(s) {
		if m.GetApiKeyEnv() != "" && !HasKey(m) {
			missing = append(missing, usagef("model %s needs its key in $%s, which is not set", m.GetName(), m.GetApiKeyEnv()))
		}
	}
	return errors.Join(missing...)
}

// EachTask unpacks a plan's tasks one at a time.
func EachTask(plan *sweep.Plan, visit func(*pb.Task)) error {
	for _, ref := range plan.Sweep.GetTasks() {
		task, err := bundle.Unpack(ref.GetBundle(), plan.Bundles[ref.GetBundle()])
		if err != nil {
			return fmt.Errorf("task %s: %w", ref.GetId(), err)
		}
		task.Id = ref.GetId()
		visit(task)
	}
	return nil
}

func needsEngine(s *pb.Sweep) bool {
	return slices.ContainsFunc(s.GetAgents(), func(agent *pb.Agent) bool { return agent.GetKind() != pb.AgentKind_AGENT_KIND_GUARD })
}

// missingImage is an image that is neither on the engine nor to be pulled.
type missingImage struct {
	name  string
	tasks []string
	why   error
}

// missingImages fails if there is no engine.
func (a *Runner) missingImages(ctx context.Context, plan *sweep.Plan) ([]missingImage, error) {
	if !needsEngine(plan.Sweep) {
		return nil, nil
	}
	users := map[string][]string{}
	err := EachTask(plan, func(task *pb.Task) {
		image := task.GetImage()
		if len(image.GetContext()) == 0 {
			users[image.GetName()] = append(users[image.GetName()], task.GetId())
		}
	})
	if err != nil {
		return nil, err
	}
	absent, err := worker.MissingImages(ctx, slices.Sorted(maps.Keys(users)), a.Log)
	var missing []missingImage
	for _, name := range slices.Sorted(maps.Keys(absent)) {
		missing = append(missing, missingImage{name, users[name], absent[name]})
	}
	return missing, err
}

// tellMissingImages warns of images that some tasks lack. If that leaves no task, it returns them as an error instead.
func (a *Runner) tellMissingImages(missing []missingImage, tasks int) error {
	var problems []error
	for _, image := range missing {
		who := "task " + image.tasks[0]
		if len(image.tasks) > 1 {
			who += " and " + progress.Count(len(image.tasks)-1, "other")
		}
		problems = append(problems, usagef("%s cannot start without the image %s: %w", who, image.name, image.why))
		tasks -= len(image.tasks)
	}
	if tasks == 0 {
		return errors.Join(problems...)
	}
	for _, problem := range problems {
		a.Notef("error: %v", problem)
	}
	if len(problems) > 0 {
		a.Notef("Those tasks will have no score; the other %d run.", tasks)
	}
	return nil
}
