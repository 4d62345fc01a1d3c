package leader

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// maxNamed is how many deferred cells a run's status names.
const maxNamed = 3

// assessOutages passes ended attempts to their runs' inquiries, and gives the deliveries whose cells are to be given up.
func (t *Term) assessOutages(ends []ending) map[*pb.Delivery]bool {
	blamed := map[*pb.Delivery]bool{}
	active := t.machine.Live().Active
	for _, end := range ends {
		number := state.RunOf(end.lease.Counter)
		run := active[number]
		outcome := end.delivery.GetOutcome()
		if run == nil || end.lease.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
			continue
		}
		if t.inquiries[number] == nil && !state.MetOutage(outcome) {
			continue
		}
		needs := t.machine.Plan(run).NeedsOf(end.lease)
		if needs == nil {
			continue
		}
		if t.inquiries[number] == nil {
			t.inquiries[number] = newInquiry(run.Generation)
		}
		blamed[end.delivery] = t.inquiries[number].ended(attemptEnd{
			cell:      cellSlots{end.lease.Agent, end.lease.Task},
			valid:     cause.Valid(outcome.Cause),
			metOutage: state.MetOutage(outcome) && len(needs.Models) > 0,
			deferred:  end.lease.Deferred,
			alone:     run.Totals.Running == 1,
			took:      t.now - end.granted,
			models:    needs.Models,
		}, run.Totals.Valid > 0)
	}
	return blamed
}

func (t *Term) advanceInquiries(live *state.Live) {
	maps.DeleteFunc(t.inquiries, func(number uint64, q *inquiry) bool { return live.Active[number].GetGeneration() != q.generation })
	for number, q := range t.inquiries {
		if q.rest != nil {
			needs := plan.ModelNeeds(q.rest.models...)
			q.advance(t.now, needs.Held(live.Active[number].Holds))
		}
	}
}

// exchangeProbes takes a worker's answers to the probes of resting runs, and gives it those that are due.
func (t *Term) exchangeProbes(workerID string, recoveries []*pb.RunHold) []*pb.Probe {
	active := t.machine.Live().Active
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.worker(workerID)
	var probes []*pb.Probe
	for number, q := range t.inquiries {
		run := active[number]
		if run == nil || q.rest == nil || w.info == nil {
			continue
		}
		needs := plan.ModelNeeds(q.rest.models...)
		for _, recovery := range recoveries {
			if recovery.Run == run.Id {
				q.answered(recovery.GetHold().GetModel())
			}
		}
		if !w.worksFor(run) || !needs.Equipped(w.info) {
			continue
		}
		for _, model := range q.dueProbes(t.now) {
			probes = append(probes, &pb.Probe{Run: run.Id, Model: model})
		}
	}
	return probes
}

// deferredReasons names the cells that wait until last, those with the most outages first.
func (t *Term) deferredReasons(run *sp.Run) []string {
	if !slices.ContainsFunc(run.Lanes, func(lane *sp.Lane) bool { return lane.Deferred > 0 }) {
		return nil
	}
	var cells []state.DeferredCell
	// An error means that the run has gone, or else is reported through Damaged.
	_ = t.machine.View(func(tx *state.Tx) error {
		current, err := tx.Find(run.Id)
		if err == nil {
			cells = current.DeferredCells()
		}
		return err
	})
	slices.SortStableFunc(cells, func(a, b state.DeferredCell) int { return cmp.Compare(b.Outages, a.Outages) })
	var reasons []string
	for _, cell := range cells[:min(len(cells), maxNamed)] {
		reasons = append(reasons, fmt.Sprintf("%s is put last, because its model went down under %d of its attempts in a row", cell.Name, cell.Outages))
	}
	if len(cells) > maxNamed {
		reasons = append(reasons, fmt.Sprintf("%d more cells are put last for the same reason", len(cells)-maxNamed))
	}
	return reasons
}
