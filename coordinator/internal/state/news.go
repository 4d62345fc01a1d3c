package state

import (
	"math"
	"slices"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// applyNews stores what a worker has spent, and which models it has found to fail or to have recovered.
func (tx *Tx) applyNews(news *pb.QuotaNews) {
	for _, spend := range news.Spends {
		tx.changeRunIfPresent(spend.Run, func(r *Run) { r.readMeter(news.Meter, spend.Usd) })
	}
	for _, fault := range news.Faults {
		tx.changeRunIfPresent(fault.Run, func(r *Run) { r.addHold(fault.Hold) })
	}
	for _, recovery := range news.Recoveries {
		tx.changeRunIfPresent(recovery.Run, func(r *Run) { r.endOutage(recovery.GetHold().GetModel()) })
	}
}

// changeRunIfPresent does nothing if the run has been deleted, which a worker may not know yet.
func (tx *Tx) changeRunIfPresent(id string, change func(*Run)) {
	run, err := tx.FindRun(id)
	if err == nil {
		change(run)
		run.updateState()
	}
}

// readMeter takes a worker's running total of what it has spent on the run. Only a rise counts, so news that is repeated or
// arrives late changes nothing.
func (r *Run) readMeter(meter string, usd float64) {
	meters := r.bucket(metersBucket)
	previous := 0.0
	value := meters.Get(hashKey(meter))
	if value != nil {
		previous = math.Float64frombits(parseKey64(value))
	}
	if usd > previous && !math.IsInf(usd, 0) {
		r.SpentUsd += usd - previous
		meters.Put(hashKey(meter), key64(math.Float64bits(usd)))
	}
}

// addHold makes a model's work wait. A hold that a person must lift replaces a hold for an outage, but never the reverse.
func (r *Run) addHold(hold *pb.ModelHold) {
	if hold.GetKind() == pb.HoldKind_HOLD_KIND_UNSPECIFIED || FindModel(r.Run, r.Plan(), hold.Model) == nil {
		return
	}
	hold.Detail = plain.Clip(hold.Detail, maxDetail)
	i := slices.IndexFunc(r.Holds, func(other *pb.ModelHold) bool { return other.Model == hold.Model })
	switch {
	case i < 0:
		r.Holds = append(r.Holds, hold)
	case r.Holds[i].Kind == pb.HoldKind_HOLD_KIND_DOWN:
		r.Holds[i] = hold
	}
}

func (r *Run) endOutage(model string) {
	r.Holds = slices.DeleteFunc(r.Holds, func(hold *pb.ModelHold) bool {
		return hold.Model == model && hold.Kind == pb.HoldKind_HOLD_KIND_DOWN
	})
}

// FindModel returns the model of this name among those that the run's remaining work may call, or nil.
func FindModel(run *sp.Run, plan *RunPlan, name string) *pb.Model {
	for _, set := range run.Sets {
		if HasWork(set) && set.Model != nil && set.Model.Name == name {
			return set.Model
		}
	}
	return plan.Model(name)
}
