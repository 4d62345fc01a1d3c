package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// modelRoute says where a model's calls, and so its key, will go.
type modelRoute struct {
	Name   string   `json:"name"`
	Model  string   `json:"model"`
	URLs   []string `json:"urls"`
	KeyEnv string   `json:"key_env,omitempty"`
	KeySet bool     `json:"key_set"`
}

func (m modelRoute) String() string {
	key := "no key"
	if m.KeyEnv != "" {
		key = "$" + m.KeyEnv
		if !m.KeySet {
			key += " (not set here)"
		}
	}
	return fmt.Sprintf("%s (%s): %s goes to %s", m.Name, m.Model, key, strings.Join(m.URLs, ", "))
}

func printDryRun(out *console, s *pb.Sweep) error {
	// These lists start empty and not nil, so that their JSON is never null.
	agents := []string{}
	routes := []modelRoute{}
	excluded := []map[string]string{}

	for _, agent := range s.GetAgents() {
		agents = append(agents, agent.GetName())
	}
	cells := len(agents) * len(s.GetTasks())
	attempts := cells * int(s.GetRepeats())

	t := newTable()
	t.add("Sweep", s.GetName())
	t.add("Attempts", fmt.Sprintf("%d: %s", attempts, runner.DescribeSize(s)))
	t.add("Agents", strings.Join(agents, ", "))
	if s.GetBudgetUsd() > 0 {
		t.add("Budget", plain.Dollars(s.GetBudgetUsd()))
	}
	if s.GetNoResume() {
		t.add("Resume", "off: a fresh attempt replaces one that is cut off")
	}
	for _, model := range runner.UsedModels(s) {
		route := modelRoute{
			Name:   model.Name,
			Model:  model.Model,
			URLs:   origin.URLs(model),
			KeyEnv: model.ApiKeyEnv,
			KeySet: runner.HasKey(model),
		}
		routes = append(routes, route)
		t.add("Model", route)
	}
	allow := append([]string{}, s.GetNetwork().GetAllow()...)
	if len(allow) > 0 {
		t.add("Network", strings.Join(allow, ", "))
	}
	networkRoutes := map[string]string{}
	maps.Copy(networkRoutes, s.GetNetwork().GetRoutes())
	for _, name := range slices.Sorted(maps.Keys(networkRoutes)) {
		t.add("Route", name+" is at "+networkRoutes[name])
	}
	for _, exclusion := range s.GetExcluded() {
		excluded = append(excluded, map[string]string{"task": exclusion.Task, "reason": exclusion.Reason})
		t.add("Left out", exclusion.Task+": "+exclusion.Reason)
	}
	if !out.json {
		return t.write(out.stdout)
	}
	return out.printJSON(map[string]any{
		"name":     s.GetName(),
		"agents":   agents,
		"tasks":    len(s.GetTasks()),
		"cells":    cells,
		"k":        s.GetK(),
		"repeats":  s.GetRepeats(),
		"attempts": attempts,
		"resume":   !s.GetNoResume(),
		"models":   routes,
		"excluded": excluded,
		"network":  map[string]any{"allow": allow, "routes": networkRoutes},
	})
}
