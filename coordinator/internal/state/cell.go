package state

import (
	"bytes"
	"iter"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// cell is all that scheduling knows about one agent on one task. A cell that has not started is not stored.
//
// A cell wants as many valid attempts as the sweep has repeats. Each invalid attempt is replaced by a top-up, until the cell
// has failed max_invalid times and is given up. The top-up of an attempt that was cut off is that same attempt, resumed. A
// replay's cells have rules of their own, in replay.go.
type cell struct {
	// refunds is how many failures no longer count towards max_invalid, after a retry or a pardon.
	refunds uint32
	// pardons is how many of the refunds were for a faulty worker.
	pardons uint32
	// topUps is how many top-ups are due, provided that the cell still wants that many attempts.
	topUps uint32
	// resumedOutages is how many times since the last valid attempt a resume has erased metOutageFlag.
	resumedOutages uint32
	// unwanted is how many of the sweep's repeats a replay's cell leaves out, because its parent had too few valid attempts.
	unwanted uint32
	// ends has a byte for each repeat: stillRunning, or the attempt's cause together with any flags.
	ends []byte
}

// A stored cell is its first three counters, and then its ends. If either of the other two counters is in use, which needs
// feature level 2, both are stored before the ends, and longHeaderFlag is set in topUps.
const (
	shortHeaderSize = 12
	longHeaderSize  = 20
	longHeaderFlag  = 1 << 31
)

// These are the special values in cell.ends. The flags are set from feature level 2 on.
const (
	stillRunning = 0
	// metOutageFlag marks an attempt that was interrupted because its model went down during one of its own calls.
	metOutageFlag = 0x80
	// causedOutageFlag marks the attempt which showed that the cell causes the outages. It uses up all of the cell's tries.
	causedOutageFlag = 0x40
	// reopenFlag marks an invalid attempt that the cell's next lease takes up again. Meanwhile it uses none of the cell's tries.
	reopenFlag = 0x20
)

// minOutagesToDefer is how many outages in a row put a cell last. One outage is usually chance. But if a cell brings its model
// down, then topping it up first each time would keep all other work from ever starting.
const minOutagesToDefer = 2

func causeOf(end byte) pb.Cause {
	return pb.Cause(end &^ (metOutageFlag | causedOutageFlag | reopenFlag))
}

func awaitsReopening(end byte) bool { return end&reopenFlag != 0 }

// countsAsFailure reports whether an attempt that ended this way counts towards max_invalid.
func countsAsFailure(c pb.Cause) bool {
	return c != pb.Cause_CAUSE_UNSPECIFIED && c != pb.Cause_CAUSE_INTERRUPTED && !cause.Valid(c)
}

func decodeCell(value []byte) cell {
	if value == nil {
		return cell{}
	}
	c := cell{refunds: uint32At(value, 0), pardons: uint32At(value, 1), topUps: uint32At(value, 2), ends: value[shortHeaderSize:]}
	if c.topUps&longHeaderFlag != 0 {
		c.topUps &^= longHeaderFlag
		c.resumedOutages = uint32At(value, 3)
		c.unwanted = uint32At(value, 4)
		c.ends = value[longHeaderSize:]
	}
	return c
}

func (c cell) header() []byte {
	if c.resumedOutages == 0 && c.unwanted == 0 {
		return key32(c.refunds, c.pardons, c.topUps)
	}
	return key32(c.refunds, c.pardons, c.topUps|longHeaderFlag, c.resumedOutages, c.unwanted)
}

// cell loads a cell. Its ends point into the mapped file, so they must not be changed except through changeCell.
func (r *Run) cell(id CellID) cell { return decodeCell(r.bucket(cellsBucket).Get(id.key())) }

// cells yields every cell that has started, including those that the sweep no longer has.
func (r *Run) cells() iter.Seq2[CellID, cell] {
	return func(yield func(CellID, cell) bool) {
		for k, value := range r.bucket(cellsBucket).All(nil) {
			if !yield(parseCellKey(k), decodeCell(value)) {
				return
			}
		}
	}
}

// Statuses returns the status of each attempt that a cell has started, by repeat. It is cheaper than reading the attempts.
func (r *Run) Statuses(id CellID) []pb.Status {
	ends := r.cell(id).ends
	statuses := make([]pb.Status, len(ends))
	for repeat, end := range ends {
		switch {
		case end == stillRunning:
			statuses[repeat] = pb.Status_STATUS_RUNNING
		case cause.Valid(causeOf(end)):
			statuses[repeat] = pb.Status_STATUS_VALID
		default:
			statuses[repeat] = pb.Status_STATUS_INVALID
		}
	}
	return statuses
}

type cellCounts struct {
	valid, running, invalid uint32
	// failures is how many of the invalid attempts count towards max_invalid.
	failures uint32
	// wanted is how many attempts can be leased now, and topUps is how many of those replace an invalid attempt.
	wanted, topUps uint32
	// outages is how many times an attempt has met an outage since the last valid one.
	outages uint32
	givenUp bool
}

func (c cellCounts) isDeferred() bool { return c.outages >= minOutagesToDefer }

func (c cellCounts) wantsFresh() bool { return c.wanted > c.topUps }

// nextRound returns the round of repeats to which the cell's next fresh attempt belongs.
func (c cellCounts) nextRound() uint32 { return c.valid + c.running + c.topUps }

func (c cell) count(run *sp.Run) cellCounts {
	if isReplay(run) {
		return c.countReplays(run)
	}
	var counts cellCounts
	for _, end := range c.ends {
		if end&metOutageFlag != 0 {
			counts.outages++
		}
		switch {
		case end == stillRunning:
			counts.running++
		case cause.Valid(causeOf(end)):
			counts.valid++
			counts.outages = 0
		case end&causedOutageFlag != 0:
			counts.invalid++
			counts.failures += run.MaxInvalid
		case countsAsFailure(causeOf(end)) && !awaitsReopening(end):
			counts.invalid++
			counts.failures++
		default:
			counts.invalid++
		}
	}
	counts.outages += c.resumedOutages
	counts.failures -= min(counts.failures, c.refunds)
	if counts.failures < run.MaxInvalid {
		counts.wanted = run.Repeats - min(run.Repeats, counts.valid+counts.running)
	} else {
		counts.givenUp = counts.valid < run.Repeats
	}
	counts.topUps = min(c.topUps, counts.wanted)
	if counts.isDeferred() {
		counts.topUps = counts.wanted
	}
	return counts
}

// changeCell is the only way in which a cell changes, so the run's totals, lanes and top-ups always follow from its cells.
// A cell that the sweep no longer has counts towards none of them.
func (r *Run) changeCell(id CellID, change func(*cell)) {
	before := r.cell(id)
	after := before
	after.ends = bytes.Clone(before.ends)
	after.topUps = min(before.topUps, before.count(r.Run).wanted)
	change(&after)
	r.bucket(cellsBucket).Put(id.key(), after.header(), after.ends)

	lane, inSweep := r.Plan().laneOf(id)
	if !inSweep {
		return
	}
	oldKey := r.adjustTotals(lane, before, subtract).topUpKey(lane, id.Task)
	newKey := r.adjustTotals(lane, after, add).topUpKey(lane, id.Task)
	if bytes.Equal(oldKey, newKey) {
		return
	}
	if oldKey != nil {
		r.bucket(topUpsBucket).Delete(oldKey)
	}
	if newKey != nil {
		r.bucket(topUpsBucket).Put(newKey)
	}
}
