package state

import sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"

func add(counter *uint64, n uint32)      { *counter += uint64(n) }
func subtract(counter *uint64, n uint32) { *counter -= uint64(n) }

// adjustTotals adds a cell to the counters of the run and of its lane, or subtracts it. It returns the cell's counts.
func (r *Run) adjustTotals(laneIndex uint32, c cell, adjust func(*uint64, uint32)) cellCounts {
	counts := c.count(r.Run)
	totals := r.Totals
	adjust(&totals.Pending, counts.wanted)
	adjust(&totals.Running, counts.running)
	adjust(&totals.Valid, counts.valid)
	adjust(&totals.Invalid, counts.invalid)
	adjust(&totals.Done, min(counts.valid, r.Repeats))
	if counts.givenUp {
		adjust(&totals.GivenUp, 1)
	}
	for _, end := range c.ends {
		if end == stillRunning {
			continue
		}
		for int(causeOf(end)) >= len(totals.Causes) {
			totals.Causes = append(totals.Causes, 0)
		}
		adjust(&totals.Causes[causeOf(end)], 1)
	}
	lane := r.Lanes[laneIndex]
	adjust(&lane.Pending, counts.wanted)
	adjust(&lane.TopUps, counts.topUps)
	if counts.isDeferred() {
		adjust(&lane.Deferred, counts.topUps)
	}
	return counts
}

// recount rebuilds the run's totals, lanes and top-ups from its cells, after its sweep has changed.
func (r *Run) recount() {
	plan := r.Plan()
	r.Totals = &sp.Totals{}
	r.Lanes = make([]*sp.Lane, len(plan.Lanes))
	unstartedCells := make([]uint64, len(plan.Lanes))
	for i, lane := range plan.Lanes {
		r.Lanes[i] = &sp.Lane{Round: r.Repeats - 1}
		unstartedCells[i] = uint64(len(lane.Tasks))
	}
	topUps := r.bucket(topUpsBucket)
	topUps.DeleteAll(nil)
	for id, c := range r.cells() {
		lane, inSweep := plan.laneOf(id)
		if !inSweep {
			continue
		}
		unstartedCells[lane]--
		counts := r.adjustTotals(lane, c, add)
		if counts.topUps > 0 {
			topUps.Put(counts.topUpKey(lane, id.Task))
		}
		if counts.wantsFresh() {
			r.Lanes[lane].Round = min(r.Lanes[lane].Round, counts.nextRound())
		}
	}
	for lane, cells := range unstartedCells {
		if cells > 0 {
			pending := cells * uint64(r.Repeats)
			r.Lanes[lane].Round = 0
			r.Lanes[lane].Pending += pending
			r.Totals.Pending += pending
		}
	}
}

// deferredFlag is set in the lane's index in the top-up key of a deferred cell, which gives such cells a queue of their own.
const deferredFlag = 1 << 31

// topUpKey returns the cell's key among the top-ups, or nil if none is due. Deferred cells are ordered by how many outages
// they have met, so a cell that keeps failing lets the others go first.
func (c cellCounts) topUpKey(lane, task uint32) key {
	switch {
	case c.topUps == 0:
		return nil
	case c.isDeferred():
		return key32(lane|deferredFlag, c.outages, task)
	}
	return key32(lane, task)
}

func (r *Run) parseTopUpKey(k key) CellID {
	plan := r.Plan()
	lane := uint32At(k, 0)
	task := uint32At(k, 1)
	if lane&deferredFlag != 0 {
		lane &^= deferredFlag
		task = uint32At(k, 2)
	}
	return CellID{Agent: plan.agents.ordinals[plan.Lanes[lane].Agent], Task: task}
}
