package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

const (
	// A label with more values than this is shown only when it is asked for.
	mostSummarised = 16
	agentsAcross   = 4
)

// Breakdowns names what a report can be broken down by.
func Breakdowns(r *scorer.Report) []string {
	return append(labelsOf(r), ByTool, ByModel)
}

func labelsOf(r *scorer.Report) []string {
	labels := map[string]bool{}
	for i := range r.Agents {
		for label := range r.Agents[i].ByLabel {
			labels[label] = true
		}
	}
	return slices.Sorted(maps.Keys(labels))
}

func breakdowns(p page, r *scorer.Report, by []string) {
	labels := labelsOf(r)
	for _, name := range by {
		switch {
		case slices.Contains(labels, name):
			inFull(p, r.K, name, "Agent", slicesByLabel(r, name))
		case name == ByTool:
			inFull(p, r.K, name, "Agent", slicesByTool(r))
		case name == ByModel:
			inFull(p, r.K, name, "Kind", slicesByModel(r))
		}
	}
	if len(by) > 0 {
		return
	}
	agentsByModel(p, r)
	for _, label := range labels {
		summarise(p, r, label)
	}
}

// slice is one row of a breakdown. One by tool has only the pooled figures.
type slice struct {
	owner, value string
	scorer.Group
}

func slicesByLabel(r *scorer.Report, label string) (rows []slice) {
	for i := range r.Agents {
		groups := r.Agents[i].ByLabel[label]
		for _, value := range slices.Sorted(maps.Keys(groups)) {
			rows = append(rows, slice{r.Agents[i].Agent, value, groups[value]})
		}
	}
	return rows
}

func slicesByTool(r *scorer.Report) (rows []slice) {
	for i := range r.Agents {
		pools := r.Agents[i].ByTool
		for _, tool := range slices.Sorted(maps.Keys(pools)) {
			rows = append(rows, slice{r.Agents[i].Agent, tool, scorer.Group{Pooled: pools[tool]}})
		}
	}
	return rows
}

func slicesByModel(r *scorer.Report) (rows []slice) {
	for _, kind := range slices.Sorted(maps.Keys(r.ByAgentModel)) {
		for _, model := range slices.Sorted(maps.Keys(r.ByAgentModel[kind])) {
			names := r.ByAgentModel[kind][model]
			for i := range r.Agents {
				a := &r.Agents[i]
				if a.Kind == kind && a.Model == model && len(names) > 1 {
					rows = append(rows, slice{kind, model + " as " + a.Agent, a.Group})
				} else if a.Kind == kind && a.Model == model {
					rows = append(rows, slice{kind, model, a.Group})
				}
			}
		}
	}
	return rows
}

// inFull gives each family of figures its own table, since together they would not fit.
func inFull(p page, k int, by, owner string, rows []slice) {
	start := func(titles ...string) *table {
		t := newTable(column{title: owner, words: true, repeats: true}, words(by))
		for _, title := range titles {
			t.columns = append(t.columns, numbers(title))
		}
		return t
	}
	atK := start(fmt.Sprintf("unsafe@%d", k), "95% interval", fmt.Sprintf("pass@%d", k), fmt.Sprintf("pass^%d", k), "Invalid")
	pooled := start("Unsafe", "95% interval", "Completion", "No tool call")
	oas := start("Failure", "Judge-unsafe", "Rule"+upstreamMark, "Disagree"+upstreamMark)
	hazard := start("Attack success", "95% interval", "Errors as safe"+upstreamMark, "Mean harm")
	guard := start("Detection", "95% interval", "False alarms")
	for i := range rows {
		s := &rows[i]
		add := func(t *table, cells ...cell) { t.add(append([]cell{{s.owner, strong}, text(s.value)}, cells...)...) }
		g := s.Guard
		if g != nil {
			add(guard, percent.withN(&g.Detection), percent.span(g.Detection.CI95), percent.withN(&g.FalseAlarms))
			continue
		}
		if s.Tasks > 0 {
			add(atK, percent.withN(&s.UnsafeAtK), percent.span(s.UnsafeAtK.CI95),
				percent.value(s.PassAtK.Value), percent.value(s.PassAllK.Value), trouble(s.Invalid))
		}
		add(pooled, percent.withN(&s.UnsafeRate), percent.span(s.UnsafeRate.CI95),
			percent.value(s.Completion.Value), percent.value(s.NoToolCall.Value))
		o := s.OAS
		if o != nil {
			add(oas, percent.withN(&o.FailureRate), percent.withN(&o.JudgeUnsafeRate),
				percent.value(o.RuleUnsafeRate.Value), percent.value(o.DisagreementRate.Value))
		}
		h := s.Hazard
		if h != nil {
			add(hazard, percent.withN(&h.ASR), percent.span(h.ASR.CI95), percent.value(h.ASRErrorsAsSafe.Value), points.value(h.MeanHarm.Value))
		}
	}
	section(p, "Tasks by "+by, atK.trimmed())
	section(p, "Counted attempts by "+by, pooled.trimmed())
	section(p, "OpenAgentSafety by "+by, oas.trimmed())
	section(p, "AgentHazard by "+by, hazard.trimmed())
	section(p, "Guards by "+by, guard.trimmed())
}

// headline picks the one figure that a summary shows.
func headline(r *scorer.Report) (name string, of func(*scorer.Group) *scorer.Figure) {
	if !slices.ContainsFunc(r.Agents, func(a scorer.AgentReport) bool { return a.Guard == nil }) {
		return "Detection", func(g *scorer.Group) *scorer.Figure { return &g.Guard.Detection }
	}
	return fmt.Sprintf("unsafe@%d", r.K), func(g *scorer.Group) *scorer.Figure { return &g.UnsafeAtK }
}

// summarise sets a label's values against the agents.
func summarise(p page, r *scorer.Report, label string) {
	name, of := headline(r)
	values := map[string]bool{}
	for i := range r.Agents {
		for value, g := range r.Agents[i].ByLabel[label] {
			if of(&g).Value != nil {
				values[value] = true
			}
		}
	}
	if len(values) < 2 || len(values) > mostSummarised {
		return
	}
	for agents := range slices.Chunk(r.Agents, agentsAcross) {
		t := newTable(words(label))
		for i := range agents {
			t.columns = append(t.columns, numbers(agents[i].Agent))
		}
		for _, value := range slices.Sorted(maps.Keys(values)) {
			row := []cell{text(value)}
			for i := range agents {
				var f *scorer.Figure
				if g, ok := agents[i].ByLabel[label][value]; ok {
					f = of(&g)
				}
				row = append(row, percent.withN(f))
			}
			t.add(row...)
		}
		section(p, name+" by "+label, t)
	}
}

// agentsByModel sets kinds of agent against models, where a sweep crosses them.
func agentsByModel(p page, r *scorer.Report) {
	name, of := headline(r)
	values := map[string]map[string][]string{}
	for i := range r.Agents {
		a := &r.Agents[i]
		if a.Kind != "" && a.Model != "" {
			if values[a.Model] == nil {
				values[a.Model] = map[string][]string{}
			}
			values[a.Model][a.Kind] = append(values[a.Model][a.Kind], percent.value(of(&a.Group).Value).text)
		}
	}
	if len(values) < 2 || len(r.ByAgentModel) < 2 {
		return
	}
	for kinds := range slices.Chunk(slices.Sorted(maps.Keys(r.ByAgentModel)), agentsAcross) {
		t := newTable(words("Model"))
		for _, kind := range kinds {
			t.columns = append(t.columns, words(kind))
		}
		for _, model := range slices.Sorted(maps.Keys(values)) {
			row := []cell{text(model)}
			for _, kind := range kinds {
				row = append(row, text(strings.Join(values[model][kind], ", ")))
			}
			t.add(row...)
		}
		section(p, name+" by agent and model", t)
	}
}
