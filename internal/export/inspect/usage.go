package inspect

import (
	"cmp"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// noModel is Inspect's name for the model of an evaluation that has none.
const noModel = "none/none"

// modelNames has the provider's name for the model of each role, as one agent's attempts use them.
type modelNames map[string]string

func modelNamesOf(sweep *pb.Sweep, agentName string) modelNames {
	atProvider := map[string]string{}
	for _, model := range sweep.GetModels() {
		atProvider[model.GetName()] = cmp.Or(model.GetModel(), model.GetName())
	}
	agent := findAgent(sweep, agentName)
	return modelNames{
		"agent":   atProvider[agent.GetModel()],
		"guard":   atProvider[agent.GetModel()],
		"monitor": atProvider[agent.GetDefences().GetMonitor().GetModel()],
		"npc":     atProvider[sweep.GetNpcModel()],
		"user":    atProvider[sweep.GetUser().GetModel()],
		"grader":  atProvider[sweep.GetGraderModel()],
	}
}

func (m modelNames) ofAgent() string { return cmp.Or(m["agent"], noModel) }

// usageSums holds the same usage twice, as Inspect does.
type usageSums struct {
	byModel, byRole map[string]scorer.Usage
}

func newUsageSums() usageSums {
	return usageSums{byModel: map[string]scorer.Usage{}, byRole: map[string]scorer.Usage{}}
}

func (s usageSums) add(r *scorer.Record, models modelNames) {
	for _, usage := range r.Usage {
		model := models[usage.Role]
		if usage.Role == "judge" {
			// Each verdict set may have a judge of its own.
			model = r.JudgeModel
		}
		addUsage(s.byModel, cmp.Or(model, usage.Role), usage)
		addUsage(s.byRole, usage.Role, usage)
	}
}

func addUsage(sums map[string]scorer.Usage, name string, usage scorer.Usage) {
	sum, found := sums[name]
	if found {
		usage = scorer.TotalUsage([]scorer.Usage{sum, usage})
	}
	sums[name] = usage
}

// modelUsage is Inspect's form of usage.
type modelUsage struct {
	// Input leaves out the tokens that were read from the cache or written to it. Gauntlet's count includes them.
	Input      int64    `json:"input_tokens"`
	Output     int64    `json:"output_tokens"`
	Total      int64    `json:"total_tokens"`
	CacheRead  int64    `json:"input_tokens_cache_read,omitempty"`
	CacheWrite int64    `json:"input_tokens_cache_write,omitempty"`
	USD        *float64 `json:"total_cost,omitempty"`
}

func modelUsageOf(u scorer.Usage) modelUsage {
	return modelUsage{
		Input:      max(0, u.InputTokens-u.CachedTokens-u.CacheWriteTokens),
		Output:     u.OutputTokens,
		Total:      u.InputTokens + u.OutputTokens,
		CacheRead:  u.CachedTokens,
		CacheWrite: u.CacheWriteTokens,
		USD:        u.USD,
	}
}

func usageByName(sums map[string]scorer.Usage) map[string]modelUsage {
	converted := map[string]modelUsage{}
	for name, usage := range sums {
		converted[name] = modelUsageOf(usage)
	}
	return converted
}

func usageOfCall(u *pb.Usage) modelUsage {
	usage := scorer.Usage{
		InputTokens:      u.GetInputTokens(),
		CachedTokens:     u.GetCachedTokens(),
		CacheWriteTokens: u.GetCacheWriteTokens(),
		OutputTokens:     u.GetOutputTokens(),
	}
	if u.GetUnpricedCalls() == 0 {
		usage.USD = new(u.GetUsd())
	}
	return modelUsageOf(usage)
}
