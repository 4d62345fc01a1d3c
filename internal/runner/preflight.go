package runner

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker"
)

// UsedModels returns the sweep's models, without those that it defines and never calls.
func UsedModels(s *pb.Sweep) []*pb.Model {
	used := map[string]bool{s.GetJudge().GetModel(): true}
	for _, agent := range s.GetAgents() {
		used[agent.GetModel()] = true
		used[agent.GetDefences().GetMonitor().GetModel()] = true
	}
	for _, task := range s.GetTasks() {
		for _, name := range task.GetModels() {
			used[name] = true
		}
	}
	isUnused := func(model *pb.Model) bool { return !used[model.GetName()] }
	return slices.DeleteFunc(slices.Clone(s.GetModels()), isUnused)
}

// HasKey reports whether the model's key is set in this process's environment.
func HasKey(model *pb.Model) bool {
	return strings.TrimSpace(os.Getenv(model.GetApiKeyEnv())) != ""
}

// checkKeys returns an error that names each model that needs a key and has none.
func checkKeys(used ...*pb.Model) error {
	var missing []error
	for _, model := range used {
		if model.GetApiKeyEnv() != "" && !HasKey(model) {
			missing = append(missing, Usagef("model %s needs its key in $%s, which is not set", model.Name, model.ApiKeyEnv))
		}
	}
	return errors.Join(missing...)
}

// needsEngine reports whether any agent runs in a sandbox. Only guards do not.
func needsEngine(s *pb.Sweep) bool {
	needsSandbox := func(agent *pb.Agent) bool { return agent.GetKind() != pb.AgentKind_AGENT_KIND_GUARD }
	return slices.ContainsFunc(s.GetAgents(), needsSandbox)
}

// missingImage is an image that the engine does not have and cannot pull.
type missingImage struct {
	name string
	// tasks holds the ids of the tasks that need the image.
	tasks []string
	cause error
}

// findMissingImages has the engine pull the images that the sweep's tasks name, and returns those that it cannot get. An
// error means that the engine is unreachable.
func (r *Runner) findMissingImages(ctx context.Context, resolved *sweep.Resolved) ([]missingImage, error) {
	if !needsEngine(resolved.Sweep) {
		return nil, nil
	}
	causes, err := worker.MissingImages(ctx, slices.Sorted(maps.Keys(resolved.Images)), r.Log)
	var missing []missingImage
	for _, name := range slices.Sorted(maps.Keys(causes)) {
		missing = append(missing, missingImage{name: name, tasks: resolved.Images[name], cause: causes[name]})
	}
	return missing, err
}

// reportMissingImages tells the user which tasks cannot start. If no task can, it returns the same as an error instead.
func (r *Runner) reportMissingImages(missing []missingImage, taskCount int) error {
	var problems []error
	runnable := taskCount
	for _, image := range missing {
		subject := "task " + image.tasks[0]
		if len(image.tasks) > 1 {
			subject += " and " + progress.Count(len(image.tasks)-1, "other")
		}
		problems = append(problems, Usagef("%s cannot start without the image %s: %w", subject, image.name, image.cause))
		runnable -= len(image.tasks)
	}
	if runnable == 0 {
		return errors.Join(problems...)
	}
	for _, problem := range problems {
		r.Notef("error: %v", problem)
	}
	if len(problems) > 0 {
		r.Notef("Those tasks will have no score; the other %d run.", runnable)
	}
	return nil
}
