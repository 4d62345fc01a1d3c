package leader

import (
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Some conversations bring their model's server down. Seen from one attempt, that looks like any other outage, and an ordinary
// outage must never cost a cell its tries. So the two are told apart by experiment:
//
//  1. The state machine defers a cell that keeps meeting outages, until the run's other work is done.
//  2. When a deferred attempt meets an outage, the run goes down to one attempt at a time. Cells that were merely in flight at
//     the wrong moment then succeed, and each success allows one more attempt at a time.
//  3. When an attempt meets an outage although it ran alone, a cooldown begins: no deferred attempt starts, and workers probe
//     the model. The cooldown is longer than the model has ever stayed up for this cell, so a provider that goes up and down by
//     itself will fail a probe.
//  4. A cell is given up once it has met an outage straight after each of trialsToBlame cooldowns, and no probe has failed.
const (
	trialsToBlame = 3
	// A cooldown lasts one and a half times as long as the model last stayed up, plus cooldownMargin.
	cooldownMargin = 2 * time.Second
	maxCooldown    = 6 * time.Hour
	// probeInterval stays short in a long cooldown too. Otherwise a provider that drops out briefly would pass for steady.
	probeInterval = time.Second
	// probeTimeout is how long a probe may go unanswered before it counts as failed. Workers report only probes that succeed.
	probeTimeout = 15 * time.Second
)

// investigation is what this term knows about the outages of one run.
type investigation struct {
	generation uint64
	// concurrency is how many of the run's attempts may be running, counting a deferred one that starts. Zero means no limit.
	concurrency uint64
	suspects    map[cellID]*suspect
	// validByAgent counts the valid attempts since the investigation began.
	validByAgent map[uint32]int
	cooldown     *cooldown
	// passedCooldown is the length of the cooldown that the next deferred attempt directly follows, or zero.
	passedCooldown time.Duration
}

type cellID struct{ agent, task uint32 }

// suspect is a cell that has met an outage since its last valid attempt.
type suspect struct {
	// validBefore is the agent's count of valid attempts when the cell met its first outage.
	validBefore int
	// requiredCooldown is the shortest cooldown after which an outage counts against the cell.
	requiredCooldown time.Duration
	failedTrials     int
}

// cooldown is a pause in deferred work, during which the models must answer every probe.
type cooldown struct {
	models []*pb.Model
	length time.Duration
	// started is set, with its time, once the outage that led to the cooldown is over.
	started   bool
	startedAt time.Duration
	// unanswered has the names of the models that were probed at probedAt and have not answered yet.
	unanswered map[string]bool
	probedAt   time.Duration
}

// observation is how one attempt of the run ended.
type observation struct {
	cell      cellID
	valid     bool
	metOutage bool
	deferred  bool
	// alone means that the run had no other attempt running.
	alone       bool
	runHasValid bool
	took        time.Duration
	models      []*pb.Model
}

func newInvestigation(generation uint64) *investigation {
	return &investigation{generation: generation, suspects: map[cellID]*suspect{}, validByAgent: map[uint32]int{}}
}

// deferredRoom returns how many deferred attempts may start beside those running. A nil investigation allows any number.
func (inv *investigation) deferredRoom(running uint64) uint64 {
	switch {
	case inv == nil || inv.concurrency == 0:
		return maxLeasesPerRound
	case inv.cooldown != nil || running >= inv.concurrency:
		return 0
	}
	return inv.concurrency - running
}

// observe takes note of an ended attempt, and reports whether its cell is now shown to cause the outages.
func (inv *investigation) observe(attempt observation) (blamed bool) {
	passedCooldown := inv.passedCooldown
	if attempt.deferred {
		inv.passedCooldown = 0
	}
	if attempt.valid {
		inv.validByAgent[attempt.cell.agent]++
		delete(inv.suspects, attempt.cell)
		if attempt.deferred && inv.concurrency > 0 {
			inv.concurrency++
		}
	}
	if !attempt.metOutage {
		return false
	}
	cell := inv.suspects[attempt.cell]
	if cell == nil {
		cell = &suspect{validBefore: inv.validByAgent[attempt.cell.agent]}
		inv.suspects[attempt.cell] = cell
	}
	if !attempt.deferred {
		return false
	}
	ranAlone := inv.concurrency == 1 && attempt.alone
	inv.concurrency = 1
	if !ranAlone {
		return false
	}

	uptime := attempt.took
	if cell.requiredCooldown > 0 && passedCooldown >= cell.requiredCooldown {
		cell.failedTrials++
		uptime += cell.requiredCooldown
	}
	if cell.failedTrials >= trialsToBlame && inv.otherCellsWork(attempt) {
		delete(inv.suspects, attempt.cell)
		return true
	}
	required := max(cell.requiredCooldown, uptime*3/2+cooldownMargin)
	cell.requiredCooldown = min(required, maxCooldown)
	inv.cooldown = &cooldown{models: attempt.models}
	for _, other := range inv.suspects {
		inv.cooldown.length = max(inv.cooldown.length, other.requiredCooldown)
	}
	return false
}

// otherCellsWork rules out a provider that answers probes but fails at all real work. Either the agent has had a valid attempt
// since the cell came under suspicion, or the cell is the agent's only suspect in a run that has had valid attempts.
func (inv *investigation) otherCellsWork(attempt observation) bool {
	cell := attempt.cell
	if inv.validByAgent[cell.agent] > inv.suspects[cell].validBefore {
		return true
	}
	for other := range inv.suspects {
		if other.agent == cell.agent && other.task != cell.task {
			return false
		}
	}
	return attempt.runHasValid
}

// advance starts the cooldown once its models are up, and abandons it if they fail. modelDown says whether any is on hold.
func (inv *investigation) advance(now time.Duration, modelDown bool) {
	c := inv.cooldown
	if !c.started {
		c.started = !modelDown
		c.startedAt = now
		return
	}
	probeFailed := len(c.unanswered) > 0 && now-c.probedAt > probeTimeout
	if modelDown || probeFailed {
		// The model has failed while no suspect was running, so the trials so far prove nothing.
		inv.cooldown = nil
		for _, cell := range inv.suspects {
			cell.failedTrials = 0
		}
	}
}

// dueProbes returns the models to probe now, if any, and notes that they have been probed.
func (inv *investigation) dueProbes(now time.Duration) []*pb.Model {
	c := inv.cooldown
	if c == nil || !c.started || len(c.unanswered) > 0 || now-c.probedAt < probeInterval {
		return nil
	}
	c.probedAt = now
	c.unanswered = map[string]bool{}
	for _, model := range c.models {
		c.unanswered[model.Name] = true
	}
	return c.models
}

// probeAnswered takes note of a probe that succeeded. A cooldown passes only here, so the models are known to be up at its end.
func (inv *investigation) probeAnswered(model string) {
	c := inv.cooldown
	if c == nil || !c.unanswered[model] {
		return
	}
	delete(c.unanswered, model)
	if len(c.unanswered) == 0 && c.probedAt >= c.startedAt+c.length {
		inv.passedCooldown = c.length
		inv.cooldown = nil
	}
}
