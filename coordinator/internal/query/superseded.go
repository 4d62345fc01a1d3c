package query

import (
	"cmp"
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
)

// supersededCells lists one version of each superseded cell, sorted by agent and task. Editing an agent or a task again and
// again leaves several cells with the same names. Of those, version 1 is the one that ran last, 2 the one before, and so on.
func supersededCells(run *state.Run, version uint32) []state.NamedCell {
	cells := run.SupersededCells()
	lastLease := map[state.CellID]uint64{}
	for _, cell := range cells {
		lastRepeat := uint32(len(run.Statuses(cell.ID)) - 1)
		lastLease[cell.ID] = run.Attempt(state.AttemptID{CellID: cell.ID, Repeat: lastRepeat}).Lease
	}
	slices.SortFunc(cells, func(a, b state.NamedCell) int {
		return cmp.Or(compareNames(a, b), cmp.Compare(lastLease[b.ID], lastLease[a.ID]))
	})

	var chosen []state.NamedCell
	var current uint32
	for i, cell := range cells {
		if i > 0 && compareNames(cells[i-1], cell) != 0 {
			current = 0
		}
		current++
		if current == version {
			chosen = append(chosen, cell)
		}
	}
	return chosen
}

func compareNames(a, b state.NamedCell) int {
	return cmp.Or(cmp.Compare(a.Agent.Name, b.Agent.Name), cmp.Compare(a.Task.Id, b.Task.Id))
}
