package cli

import (
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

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
	for _, m := range runner.UsedModels(s) {
		models = append(models, plannedModel{m.GetName(), m.GetModel(), origin.URLs(m), m.GetApiKeyEnv(), runner.HasKey(m)})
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
	t.add("Attempts", fmt.Sprintf("%d: %s", attempts, runner.ShapeOf(s)))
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
