package leader

import (
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/quota"
	"github.com/gauntlet-grid/gauntlet/internal/lib/ratepool"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// updateLimits replaces the limits in a worker's report with those that its runs set now. A lease carries the settings
// from when it was granted, so the report is out of date once a run has been extended.
func (t *Term) updateLimits(use *pb.QuotaUse) {
	var runs []*sp.Run
	for _, run := range t.machine.Live().Active {
		if slices.ContainsFunc(use.GetRuns(), func(u *pb.RunUse) bool { return u.Run == run.Id }) {
			runs = append(runs, run)
		}
	}
	if !slices.ContainsFunc(runs, func(run *sp.Run) bool { return run.Generation > 1 }) {
		return
	}
	current := map[string]quota.Limits{}
	for _, run := range runs {
		for _, model := range t.modelsOf(run) {
			pool := ratepool.Name(model)
			current[pool] = current[pool].Lower(quota.LimitsOf(model))
		}
	}
	for _, pool := range use.GetPools() {
		limits, known := current[pool.Pool]
		if known {
			limits.Replace(pool)
		}
	}
}

// modelsOf lists the models that the run's work may call.
func (t *Term) modelsOf(run *sp.Run) []*pb.Model {
	var models []*pb.Model
	p := t.machine.Plan(run)
	if p != nil {
		models = slices.Clone(p.Models)
	}
	for _, set := range run.Sets {
		if set.Rescored && set.Model != nil && set.Queued+set.Running > 0 {
			models = append(models, set.Model)
		}
	}
	return models
}

func (t *Term) limitsInForce(run *sp.Run) []*pb.ModelLimit {
	var list []*pb.ModelLimit
	for _, model := range t.modelsOf(run) {
		limits, inUse := t.ledger.InForce(ratepool.Name(model))
		if !inUse {
			limits = quota.LimitsOf(model)
		}
		if limits != (quota.Limits{}) {
			list = append(list, &pb.ModelLimit{Model: model.Name, MaxConcurrent: uint32(limits.Concurrent), RequestsPerMinute: uint32(limits.PerMinute)})
		}
	}
	return list
}
