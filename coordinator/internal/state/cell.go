package state

import (
	"bytes"
	"iter"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// cellID is a cell's slots. They stay the same whichever sweep the run has.
type cellID struct{ agent, task uint32 }

// attemptID names a stored attempt.
type attemptID struct {
	cellID
	repeat uint32
}

func (id cellID) key() key    { return key32(id.agent, id.task) }
func (id attemptID) key() key { return key32(id.agent, id.repeat, id.task) }

// cell is all that scheduling knows of one agent on one task. A cell that has not started is not stored.
type cell struct {
	// ends has a byte for each repeat: its cause with any flags, or zero while it runs.
	ends []byte
	// forgiven is how many invalid attempts no longer count towards max_invalid; pardoned, how many of those were a
	// faulty worker's.
	forgiven, pardoned uint32
	// owed is how many top-ups are due, if the cell still wants as many.
	owed uint32
}

const cellHeader = 12

// Flags beside the cause in a byte of cell.ends. They are set from feature level 2 on.
const (
	// metOutage marks an attempt that was interrupted because its model went down under one of its own calls.
	metOutage = 0x80
	// causedOutage marks the attempt that showed the outages to be the cell's own doing. It uses up all of the cell's tries.
	causedOutage = 0x40
)

func causeOf(end byte) pb.Cause { return pb.Cause(end &^ (metOutage | causedOutage)) }

func decodeCell(value []byte) cell {
	if value == nil {
		return cell{}
	}
	k := key(value)
	return cell{forgiven: k.u32(0), pardoned: k.u32(1), owed: k.u32(2), ends: value[cellHeader:]}
}

// cell's ends belong to the file, and must not be changed.
func (r *Run) cell(id cellID) cell { return decodeCell(r.bucket(cellsBucket).get(id.key())) }

// tally is a cell's counts under a run's settings.
type tally struct {
	valid, running, invalid uint32
	// charged invalid attempts count towards max_invalid.
	charged uint32
	// wanted attempts can be leased now; owed of them are top-ups.
	wanted, owed uint32
	givenUp      bool
	// outages counts the attempts since the last valid one that met an outage.
	outages uint32
}

// deferred reports whether all that the cell wants waits until last. One outage is usually chance. If the cell brings
// its model down, though, topping it up first each time would keep all other work from ever starting.
func (t tally) deferred() bool { return t.outages >= 2 }

// charged reports whether an attempt that ended this way counts towards max_invalid.
func charged(c pb.Cause) bool {
	return c != pb.Cause_CAUSE_UNSPECIFIED && c != pb.Cause_CAUSE_INTERRUPTED && !cause.Valid(c)
}

func (c cell) tally(run *sp.Run) (t tally) {
	for _, end := range c.ends {
		if end&metOutage != 0 {
			t.outages++
		}
		ended := causeOf(end)
		switch {
		case end == 0:
			t.running++
		case cause.Valid(ended):
			t.valid++
			t.outages = 0
		case end&causedOutage != 0:
			t.invalid++
			t.charged += run.MaxInvalid
		case charged(ended):
			t.invalid++
			t.charged++
		default:
			t.invalid++
		}
	}
	t.charged -= min(t.charged, c.forgiven)
	if t.charged < run.MaxInvalid {
		t.wanted = run.Repeats - min(run.Repeats, t.valid+t.running)
	} else {
		t.givenUp = t.valid < run.Repeats
	}
	t.owed = min(c.owed, t.wanted)
	if t.deferred() {
		t.owed = t.wanted
	}
	return t
}

// deferredLane is set in a lane's number to make the prefix of its deferred cells among the top-ups.
const deferredLane = 1 << 31

// topUpKey gives the cell's key among the top-ups, or nil if it is owed none. Deferred cells are ordered by how many
// outages they have met, so one that keeps failing lets the others go first.
func (t tally) topUpKey(lane, task uint32) key {
	switch {
	case t.owed == 0:
		return nil
	case t.deferred():
		return key32(lane|deferredLane, t.outages, task)
	}
	return key32(lane, task)
}

// changeCell is the one way in which a cell changes, so the run's totals, lanes and top-ups always follow from its
// cells. A cell that the sweep no longer has counts towards none of them.
func (r *Run) changeCell(id cellID, change func(*cell)) {
	before := r.cell(id)
	after := before
	after.ends = bytes.Clone(before.ends)
	after.owed = min(before.owed, before.tally(r.Run).wanted)
	change(&after)
	r.bucket(cellsBucket).put(id.key(), key32(after.forgiven, after.pardoned, after.owed), after.ends)

	lane, planned := r.laneOf(id)
	if !planned {
		return
	}
	oldKey := r.count(lane, before, minus).topUpKey(lane, id.task)
	newKey := r.count(lane, after, plus).topUpKey(lane, id.task)
	if bytes.Equal(oldKey, newKey) {
		return
	}
	if oldKey != nil {
		r.bucket(topUpsBucket).remove(oldKey)
	}
	if newKey != nil {
		r.bucket(topUpsBucket).put(newKey)
	}
}

func (r *Run) laneOf(id cellID) (uint32, bool) {
	agent, task, planned := r.Plan().places(id)
	if !planned {
		return 0, false
	}
	return uint32(r.Plan().LaneOf(agent, task)), true
}

func (p *Plan) places(id cellID) (agent, task int, planned bool) {
	agent, hasAgent := p.agents.place(id.agent)
	task, hasTask := p.tasks.place(id.task)
	return agent, task, hasAgent && hasTask
}

func (p *Plan) cellID(agent, task int) cellID {
	return cellID{p.agents.slots[agent], p.tasks.slots[task]}
}

// Signs for count. Unsigned arithmetic wraps, so multiplying by minus subtracts.
const (
	plus  uint64 = 1
	minus        = ^uint64(0)
)

// count adds a cell to the run's totals and its lane's, or takes it away.
func (r *Run) count(lane uint32, c cell, sign uint64) tally {
	t := c.tally(r.Run)
	totals := r.Totals
	totals.Pending += sign * uint64(t.wanted)
	totals.Running += sign * uint64(t.running)
	totals.Valid += sign * uint64(t.valid)
	totals.Invalid += sign * uint64(t.invalid)
	totals.Done += sign * uint64(min(t.valid, r.Repeats))
	if t.givenUp {
		totals.GivenUp += sign
	}
	for _, end := range c.ends {
		if end == 0 {
			continue
		}
		for int(causeOf(end)) >= len(totals.Causes) {
			totals.Causes = append(totals.Causes, 0)
		}
		totals.Causes[causeOf(end)] += sign
	}
	r.Lanes[lane].Pending += sign * uint64(t.wanted)
	r.Lanes[lane].TopUps += sign * uint64(t.owed)
	if t.deferred() {
		r.Lanes[lane].Deferred += sign * uint64(t.owed)
	}
	return t
}

// recount works out the totals, lanes and top-ups from the cells, after the sweep has changed.
func (r *Run) recount() {
	p := r.Plan()
	r.Totals = &sp.Totals{}
	r.Lanes = make([]*sp.Lane, len(p.Lanes))
	unstarted := make([]uint64, len(p.Lanes))
	for i, lane := range p.Lanes {
		r.Lanes[i] = &sp.Lane{Round: r.Repeats - 1}
		unstarted[i] = uint64(len(lane.Tasks))
	}
	r.bucket(topUpsBucket).clear(nil)
	for k, value := range r.bucket(cellsBucket).all(nil) {
		id := cellID{k.u32(0), k.u32(1)}
		lane, planned := r.laneOf(id)
		if !planned {
			continue
		}
		unstarted[lane]--
		t := r.count(lane, decodeCell(value), plus)
		if t.owed > 0 {
			r.bucket(topUpsBucket).put(t.topUpKey(lane, id.task))
		}
		if t.wanted > t.owed {
			r.Lanes[lane].Round = min(r.Lanes[lane].Round, t.valid+t.running+t.owed)
		}
	}
	for i, cells := range unstarted {
		if cells > 0 {
			r.Lanes[i].Round = 0
			r.Lanes[i].Pending += cells * uint64(r.Repeats)
			r.Totals.Pending += cells * uint64(r.Repeats)
		}
	}
}

// nextFresh moves the lane's cursor to the next cell that is due in repeat-major order. The cursor only saves
// searching: it wraps round, so the counters alone decide whether there is such a cell.
func (r *Run) nextFresh(index uint32) (cellID, bool) {
	counters := r.Lanes[index]
	lane := r.Plan().Lanes[index]
	if counters.Pending == counters.TopUps {
		return cellID{}, false
	}
	for range len(lane.Tasks) * int(r.Repeats) {
		id := r.Plan().cellID(lane.Agent, int(lane.Tasks[counters.Place]))
		round := counters.Round
		counters.Place++
		if int(counters.Place) == len(lane.Tasks) {
			counters.Place = 0
			counters.Round = (round + 1) % r.Repeats
		}
		t := r.cell(id).tally(r.Run)
		if t.wanted > t.owed && t.valid+t.running+t.owed <= round {
			return id, true
		}
	}
	panic("a lane counts pending attempts that none of its cells wants")
}

func (r *Run) nextTopUp(index uint32) (cellID, bool) {
	k, _ := r.bucket(topUpsBucket).first(key32(index))
	if k == nil {
		return cellID{}, false
	}
	p := r.Plan()
	return cellID{p.agents.slots[p.Lanes[index].Agent], k.u32(1)}, true
}

func (r *Run) nextDeferred(index uint32) (cellID, bool) {
	for id := range r.deferredCells(index) {
		return id, true
	}
	return cellID{}, false
}

// deferredCells yields a lane's deferred cells, in the order in which they are leased.
func (r *Run) deferredCells(index uint32) iter.Seq[cellID] {
	return func(yield func(cellID) bool) {
		p := r.Plan()
		for k := range r.bucket(topUpsBucket).all(key32(index | deferredLane)) {
			if !yield(cellID{p.agents.slots[p.Lanes[index].Agent], k.u32(2)}) {
				return
			}
		}
	}
}
