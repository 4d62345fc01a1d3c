package state

import (
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// MetOutage reports whether an attempt was cut short because its model went down during one of its own calls.
func MetOutage(outcome *pb.Outcome) bool {
	return outcome.GetMetOutage() && outcome.GetCause() == pb.Cause_CAUSE_INTERRUPTED
}

// giveUpForOutages gives up the cell of an attempt that has just ended, because the leader has found that the cell brings its
// model down. The attempt is not resumed, since the same conversation would do that again.
func (r *Run) giveUpForOutages(lease Lease) {
	id := lease.AttemptID()
	if !lease.Deferred || r.cell(id.CellID).ends[id.Repeat]&metOutageFlag == 0 {
		return
	}
	r.changeCell(id.CellID, func(c *cell) { c.ends[id.Repeat] = c.ends[id.Repeat]&^reopenFlag | causedOutageFlag })
	why := fmt.Sprintf("%s is given up, because its model went down each time that it ran alone, and stayed up in between: %s",
		r.describeCell(id.CellID), r.Attempt(id).Outcome.Detail)
	r.LastError = plain.Clip(why, maxDetail)
}

func (r *Run) describeCell(id CellID) string {
	plan := r.Plan()
	agent, task, inSweep := plan.Indexes(id)
	if !inSweep {
		return "a cell that has left the sweep"
	}
	return fmt.Sprintf("agent %q on task %q", plan.Agents[agent].Name, plan.Tasks[task].Id)
}

// DeferredCell is a cell that waits until other work is done, because its attempts keep meeting outages.
type DeferredCell struct {
	// Name has the form `agent "a" on task "t"`.
	Name string
	// Outages is how many outages the cell has met since its last valid attempt.
	Outages uint32
}

func (r *Run) DeferredCells() []DeferredCell {
	var cells []DeferredCell
	for k := range r.bucket(topUpsBucket).From(nil, key32(deferredFlag)) {
		id := r.parseTopUpKey(k)
		cells = append(cells, DeferredCell{Name: r.describeCell(id), Outages: r.cell(id).count(r.Run).outages})
	}
	return cells
}
