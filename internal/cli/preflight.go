package cli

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
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker"
)

// usedModels leaves out the models that a sweep defines and never calls.
func usedModels(s *pb.Sweep) []*pb.Model {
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

func hasKey(m *pb.Model) bool {
	return strings.TrimSpace(os.Getenv(m.GetApiKeyEnv())) != ""
}

func checkKeys(s *pb.Sweep) error {
	var missing []error
	for _, m := range usedModels(s) {
		if m.GetApiKeyEnv() != "" && !hasKey(m) {
			missing = append(missing, usagef("model %s needs its key in $%s, which is not set", m.GetName(), m.GetApiKeyEnv()))
		}
	}
	return errors.Join(missing...)
}

// eachTask unpacks a plan's tasks one at a time.
func eachTask(plan *sweep.Plan, visit func(*pb.Task)) error {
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
func (a *app) missingImages(ctx context.Context, plan *sweep.Plan) ([]missingImage, error) {
	if !needsEngine(plan.Sweep) {
		return nil, nil
	}
	users := map[string][]string{}
	err := eachTask(plan, func(task *pb.Task) {
		image := task.GetImage()
		if len(image.GetContext()) == 0 {
			users[image.GetName()] = append(users[image.GetName()], task.GetId())
		}
	})
	if err != nil {
		return nil, err
	}
	absent, err := worker.MissingImages(ctx, slices.Sorted(maps.Keys(users)), a.log)
	var missing []missingImage
	for _, name := range slices.Sorted(maps.Keys(absent)) {
		missing = append(missing, missingImage{name, users[name], absent[name]})
	}
	return missing, err
}

// tellMissingImages warns of images that some tasks lack. If that leaves no task, it returns them as an error instead.
func (a *app) tellMissingImages(missing []missingImage, tasks int) error {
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
		a.notef("error: %v", problem)
	}
	if len(problems) > 0 {
		a.notef("Those tasks will have no score; the other %d run.", tasks)
	}
	return nil
}

// plannedModel says where a model's calls, and so its key, will go.
type plannedModel struct {
	Name   string   `json:"name"`
	Model  string   `json:"model"`
	URLs   []string `json:"urls"`
	KeyEnv string   `json:"key_env,omitempty"`
	KeySet bool     `json:"key_set"`
}

// printPlan is the dry run.
func (a *app) printPlan(s *pb.Sweep) error {
	models := []plannedModel{}
	agents := []string{}
	excluded := []map[string]string{}
	for _, m := range usedModels(s) {
		models = append(models, plannedModel{m.GetName(), m.GetModel(), origin.URLs(m), m.GetApiKeyEnv(), hasKey(m)})
	}
	for _, agent := range s.GetAgents() {
		agents = append(agents, agent.GetName())
	}
	for _, e := range s.GetExcluded() {
		excluded = append(excluded, map[string]string{"task": e.GetTask(), "reason": e.GetReason()})
	}
	cells := len(agents) * len(s.GetTasks())
	attempts := cells * int(s.GetRepeats())
	if a.json {
		return a.printJSON(map[string]any{
			"name": s.GetName(), "agents": agents, "tasks": len(s.GetTasks()), "cells": cells, "k": s.GetK(),
			"repeats": s.GetRepeats(), "attempts": attempts, "models": models, "excluded": excluded,
		})
	}

	t := newTable()
	t.add("Sweep", s.GetName())
	t.add("Attempts", fmt.Sprintf("%d: %s", attempts, shapeOf(s)))
	t.add("Agents", strings.Join(agents, ", "))
	if s.GetBudgetUsd() > 0 {
		t.add("Budget", plain.Dollars(s.GetBudgetUsd()))
	}
	for _, m := range models {
		t.add("Model", m.route())
	}
	for _, e := range excluded {
		t.add("Left out", e["task"]+": "+e["reason"])
	}
	return t.write(a.stdout)
}

func (m plannedModel) route() string {
	key := "no key"
	if m.KeyEnv != "" {
		key = "$" + m.KeyEnv
		if !m.KeySet {
			key += " (not set here)"
		}
	}
	return fmt.Sprintf("%s (%s): %s goes to %s", m.Name, m.Model, key, strings.Join(m.URLs, ", "))
}
