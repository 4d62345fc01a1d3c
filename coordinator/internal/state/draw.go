package state

import (
	"bytes"
	"iter"
	"slices"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// A draw adds attempts to the run's sample for blind review. It also stores the stratum of every attempt that it could have
// chosen. Verdicts, k and the sweep can all change later, and only the stored strata then tell which attempts had the same
// chance of being drawn.

// idNumbers is how many numbers an attempt takes in a DrawnStratum.
const idNumbers = 3

// PackIDs makes a list for a DrawnStratum.
func PackIDs(ids []AttemptID) (list []uint32) {
	for _, id := range ids {
		list = append(list, id.Agent, id.Task, id.Repeat)
	}
	return list
}

func keysOf(list []uint32) (keys []key) {
	for numbers := range slices.Chunk(list, idNumbers) {
		keys = append(keys, AttemptID{CellID{Agent: numbers[0], Task: numbers[1]}, numbers[2]}.key())
	}
	return keys
}

func (tx *Tx) recordDraw(command *sp.RecordDraw) Result {
	draw := &sp.Draw{}
	if err := tx.unpack(command.Draw, draw); err != nil {
		return Result{Err: err}
	}
	return tx.changeRun(draw.Run, func(r *Run) error {
		if draw.Generation != r.Generation || draw.EarlierDraws != r.Draws {
			return Refuse(Aborted, "run %s was extended or drawn from during this draw; ask again", r.Id)
		}
		r.storeDraw(draw)
		return nil
	})
}

func (r *Run) storeDraw(draw *sp.Draw) {
	type placement struct {
		attempt key
		stratum string
	}
	var placements []placement
	drawn := r.ensureBucket(drawnBucket)
	for _, stratum := range draw.Strata {
		for _, attempt := range keysOf(stratum.Placed) {
			placements = append(placements, placement{attempt, stratum.Name})
		}
		for _, attempt := range keysOf(stratum.Drawn) {
			drawn.Put(attempt)
		}
	}
	// bbolt takes quadratic time over keys that come out of order in one transaction.
	slices.SortFunc(placements, func(a, b placement) int { return bytes.Compare(a.attempt, b.attempt) })
	strata := r.ensureBucket(strataBucket)
	for _, p := range placements {
		strata.Put(p.attempt, []byte(p.stratum))
	}
	r.Draws++
}

// Sampling returns the stratum that a draw has put an attempt in, if any, and whether the attempt was drawn.
func (r *Run) Sampling(id AttemptID) (stratum string, drawn bool) {
	if r.Draws == 0 {
		return "", false
	}
	return string(r.bucket(strataBucket).Get(id.key())), r.bucket(drawnBucket).Has(id.key())
}

// StratumSizes counts the attempts that draws have put in each stratum of the agent with this ordinal. It includes the
// attempts that no longer count.
func (r *Run) StratumSizes(agent uint32) map[string]int {
	sizes := map[string]int{}
	if r.Draws > 0 {
		for _, name := range r.bucket(strataBucket).All(key32(agent)) {
			sizes[string(name)]++
		}
	}
	return sizes
}

// Drawn yields the run's sample, including the attempts that its sweep no longer has.
func (r *Run) Drawn() iter.Seq[AttemptID] {
	return func(yield func(AttemptID) bool) {
		if r.Draws == 0 {
			return
		}
		for k := range r.bucket(drawnBucket).All(nil) {
			if !yield(parseAttemptKey(k)) {
				return
			}
		}
	}
}
