package leader

import (
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// outages keeps an investigation for each run that has met an outage, and connects it to results, ticks and heartbeats.
// investigation.go explains the method.
type outages struct {
	machine *state.Machine
	// investigations are keyed by run number.
	investigations map[uint64]*investigation
}

// assess passes results to their runs' investigations, and marks those whose cells are shown to cause the outages.
func (o *outages) assess(results []*leaseResult, now time.Duration) {
	active := o.machine.Live().Active
	for _, result := range results {
		lease := result.lease
		run := active[state.RunNumber(lease.Counter)]
		if run == nil || lease.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
			continue
		}
		inv := o.investigations[run.Number]
		metOutage := state.MetOutage(result.outcome)
		if inv == nil && !metOutage {
			continue
		}
		needs := o.machine.Plan(run).NeedsOf(lease.Lease)
		if needs == nil {
			continue
		}
		if inv == nil {
			inv = newInvestigation(run.Generation)
			o.investigations[run.Number] = inv
		}
		result.causedOutage = inv.observe(observation{
			cell:        cellID{lease.Agent, lease.Task},
			valid:       cause.Valid(result.outcome.Cause),
			metOutage:   metOutage && len(needs.Models) > 0,
			deferred:    lease.Deferred,
			alone:       run.Totals.Running == 1,
			runHasValid: run.Totals.Valid > 0,
			took:        now - lease.grantedAt,
			models:      needs.Models,
		})
	}
}

func (o *outages) advance(live *state.Live, now time.Duration) {
	for number, inv := range o.investigations {
		run := live.Active[number]
		switch {
		case run.GetGeneration() != inv.generation:
			delete(o.investigations, number)
		case inv.cooldown != nil:
			needs := plan.ModelNeeds(inv.cooldown.models...)
			inv.advance(now, needs.Held(run.Holds))
		}
	}
}

func (o *outages) exchangeProbes(w *worker, recoveries []*pb.RunHold, now time.Duration) (probes []*pb.Probe) {
	active := o.machine.Live().Active
	for number, inv := range o.investigations {
		run := active[number]
		if run == nil || inv.cooldown == nil || w.info == nil {
			continue
		}
		needs := plan.ModelNeeds(inv.cooldown.models...)
		for _, recovery := range recoveries {
			if recovery.Run == run.Id {
				inv.probeAnswered(recovery.GetHold().GetModel())
			}
		}
		if !worksFor(w.info, run) || !needs.MetBy(w.info) {
			continue
		}
		for _, model := range inv.dueProbes(now) {
			probes = append(probes, &pb.Probe{Run: run.Id, Model: model})
		}
	}
	return probes
}
