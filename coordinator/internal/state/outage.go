package state

import (
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// MetOutage reports whether an attempt was cut short by its model going down under one of its own calls.
func MetOutage(outcome *pb.Outcome) bool {
	return outcome.GetMetOutage() && outcome.GetCause() == pb.Cause_CAUSE_INTERRUPTED
}

// blameForOutages gives up the cell of an attempt that has just ended. The leader has decided that the cell brings its
// model down.
func (r *Run) blameForOutages(l Lease) {
	id := l.attemptID()
	if !l.Deferred || r.cell(id.cellID).ends[id.repeat]&metOutage == 0 {
		return
	}
	r.changeCell(id.cellID, func(c *cell) { c.ends[id.repeat] |= causedOutage })
	why := fmt.Sprintf("%s is given up, because its model went down each time that it ran alone, and stayed up in between: %s",
		r.describeCell(id.cellID), r.attempt(id).Outcome.Detail)
	r.LastError = plain.Clip(why, maxDetail)
}

func (r *Run) describeCell(id cellID) string {
	p := r.Plan()
	agent, task, planned := p.places(id)
	if !planned {
		return "a cell that has left the sweep"
	}
	return fmt.Sprintf("agent %q on task %q", p.Agents[agent].Name, p.Tasks[task].Id)
}

// DeferredCell is a cell that waits until last.
type DeferredCell struct {
	// Name is such as `agent "a" on task "t"`.
	Name string
	// Outages is how many its attempts have met since its last valid one.
	Outages uint32
}

// DeferredCells lists the cells that wait until last.
func (r *Run) DeferredCells() []DeferredCell {
	var cells []DeferredCell
	for index, lane := range r.Lanes {
		if lane.Deferred == 0 {
			continue
		}
		for id := range r.deferredCells(uint32(index)) {
			cells = append(cells, DeferredCell{Name: r.describeCell(id), Outages: r.cell(id).tally(r.Run).outages})
		}
	}
	return cells
}
