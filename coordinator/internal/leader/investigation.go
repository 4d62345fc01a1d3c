package leader

import (
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Some conversations bring their model's server down. From one attempt that looks like any other outage, which must never
// cost a cell its tries, so the two are told apart by experiment:
//
//  1. The state machine defers a cell that keeps meeting outages until other work is done.
//  2. When a deferred attempt meets one, the run goes down to one attempt at a time. Cells that were only in flight at the
//     wrong moment then succeed, and each success allows one more.
//  3. When an attempt meets an outage although it ran alone, the run rests, while workers probe the model. The rest is
//     longer than the model has yet stayed up for this cell, so a provider that flaps by itself fails a probe.
//  4. A cell is given up once it has met an outage straight after each of several rests, and no rest has seen one.
const (
	trialsToBlame = 3
	// The next rest is half as long again as the last time that the model stayed up, plus restMargin.
	restMargin = 2 * time.Second
	maxRest    = 6 * time.Hour
	// probeEvery stays short in a long rest too, or a provider that drops out for moments would pass for steady.
	probeEvery = time.Second
	// probePatience is how long a probe may go unanswered. Workers report only those that succeed.
	probePatience = 15 * time.Second
)

// inquiry is what this term knows about one run's outages. Times are on the term's clock.
type inquiry struct {
	generation uint64
	// window is how many of the run's attempts may be running for a deferred one to start. Zero means any number.
	window   uint64
	suspects map[cellSlots]*suspect
	// valid counts valid attempts by agent slot.
	valid map[uint32]int
	rest  *rest
	// rested is the length of the rest that the next deferred attempt follows, or zero.
	rested time.Duration
}

type cellSlots struct{ agent, task uint32 }

// suspect is a cell that has met an outage since its last valid attempt.
type suspect struct {
	// validBefore is the agent's count of valid attempts when the cell met its first outage.
	validBefore int
	// needsRest is the least rest after which an outage counts against the cell.
	needsRest time.Duration
	// failedTrials counts the outages that did.
	failedTrials int
}

// rest is a pause in deferred work, during which the models must answer every probe.
type rest struct {
	models []*pb.Model
	length time.Duration
	// begun is set, with began, once the outage before the rest is over.
	begun bool
	began time.Duration
	// unanswered holds the names of the models that were probed at the time asked.
	unanswered map[string]bool
	asked      time.Duration
}

// attemptEnd is how an attempt of the run ended.
type attemptEnd struct {
	cell             cellSlots
	valid, metOutage bool
	deferred         bool
	// alone means that the run had no other attempt running.
	alone  bool
	took   time.Duration
	models []*pb.Model
}

func newInquiry(generation uint64) *inquiry {
	return &inquiry{generation: generation, suspects: map[cellSlots]*suspect{}, valid: map[uint32]int{}}
}

// room says how many deferred attempts may start. A nil inquiry allows any number.
func (q *inquiry) room(running uint64) uint64 {
	switch {
	case q == nil || q.window == 0:
		return maxRound
	case q.rest != nil:
		return 0
	}
	return q.window - min(q.window, running)
}

// ended takes note of an attempt, and reports whether its cell is now shown to cause the outages. runWorks says that the
// run has had a valid attempt at some time.
func (q *inquiry) ended(end attemptEnd, runWorks bool) (blamed bool) {
	rested := q.rested
	if end.deferred {
		q.rested = 0
	}
	if end.valid {
		q.valid[end.cell.agent]++
		delete(q.suspects, end.cell)
		if end.deferred && q.window > 0 {
			q.window++
		}
	}
	if !end.metOutage {
		return false
	}
	s := q.suspects[end.cell]
	if s == nil {
		s = &suspect{validBefore: q.valid[end.cell.agent]}
		q.suspects[end.cell] = s
	}
	if !end.deferred {
		return false
	}
	ranAlone := q.window == 1 && end.alone
	q.window = 1
	if !ranAlone {
		return false
	}

	stayedUp := end.took
	if s.needsRest > 0 && rested >= s.needsRest {
		s.failedTrials++
		stayedUp += s.needsRest
	}
	if s.failedTrials >= trialsToBlame && q.othersWork(end.cell, runWorks) {
		delete(q.suspects, end.cell)
		return true
	}
	s.needsRest = min(max(s.needsRest, stayedUp*3/2+restMargin), maxRest)
	q.rest = &rest{models: end.models}
	for _, other := range q.suspects {
		q.rest.length = max(q.rest.length, other.needsRest)
	}
	return false
}

// othersWork rules out a provider that answers probes and falls over at any real work.
func (q *inquiry) othersWork(cell cellSlots, runWorks bool) bool {
	if q.valid[cell.agent] > q.suspects[cell].validBefore {
		return true
	}
	for other := range q.suspects {
		if other.agent == cell.agent && other.task != cell.task {
			return false
		}
	}
	return runWorks
}

// advance moves a rest on. down says that one of its models is held as down.
func (q *inquiry) advance(now time.Duration, down bool) {
	r := q.rest
	switch {
	case r == nil:
	case !r.begun:
		r.begun = !down
		r.began = now
	case down || len(r.unanswered) > 0 && now-r.asked > probePatience:
		// The model has failed with no suspect's help.
		q.rest = nil
		for _, s := range q.suspects {
			s.failedTrials = 0
		}
	}
}

// dueProbes gives the models to probe now, if any.
func (q *inquiry) dueProbes(now time.Duration) []*pb.Model {
	r := q.rest
	if r == nil || !r.begun || len(r.unanswered) > 0 || now-r.asked < probeEvery {
		return nil
	}
	r.asked = now
	r.unanswered = map[string]bool{}
	for _, model := range r.models {
		r.unanswered[model.Name] = true
	}
	return r.models
}

// answered takes note of a probe that succeeded. Only that can end a rest well.
func (q *inquiry) answered(model string) {
	r := q.rest
	if r == nil || !r.unanswered[model] {
		return
	}
	delete(r.unanswered, model)
	if len(r.unanswered) == 0 && r.asked >= r.began+r.length {
		q.rested = r.length
		q.rest = nil
	}
}
