package leader

import (
	"maps"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// An estimate uses the run's rate over the last twenty minutes at most.
	sampleInterval = 5 * time.Second
	maxSamples     = 240
	// verdictWeight is the work of one verdict, where an attempt is 1. Verdicts are quick, so they count for little.
	verdictWeight = 0.1
	// maxEstimate keeps an estimate from overflowing a Duration.
	maxEstimate = 100 * 365 * 24 * time.Hour
)

// estimator estimates how long runs have left, from how fast their remaining work has been falling. It is keyed by run number.
type estimator map[uint64]*workHistory

type workHistory struct {
	generation uint64
	// samples are in order of time. There is always at least one.
	samples []workSample
}

type workSample struct {
	at   time.Duration
	left float64
}

func workLeft(run *sp.Run) float64 {
	work := verdictWeight * float64(state.CountUnjudged(run))
	if !run.Cancelled {
		work += float64(run.Totals.Pending + run.Totals.Running)
	}
	return work
}

// sample adds the samples that are due. A run's history begins when it has a lease out, and starts afresh after the run has been
// paused or extended.
func (e estimator) sample(live *state.Live, now time.Duration) {
	maps.DeleteFunc(e, func(number uint64, history *workHistory) bool {
		run := live.Active[number]
		return run.GetState() != pb.RunState_RUN_STATE_RUNNING || run.Generation != history.generation
	})
	for number, run := range live.Active {
		current := workSample{now, workLeft(run)}
		history := e[number]
		if history == nil {
			if state.CountLeases(run) > 0 {
				e[number] = &workHistory{run.Generation, []workSample{current}}
			}
			continue
		}
		latest := history.samples[len(history.samples)-1]
		if now-latest.at >= sampleInterval {
			history.samples = append(history.samples, current)
		}
		if len(history.samples) > maxSamples {
			history.samples = history.samples[1:]
		}
	}
}

func (e estimator) timeLeft(run *sp.Run, now time.Duration) (estimate time.Duration, ok bool) {
	history := e[run.Number]
	if history == nil || run.State != pb.RunState_RUN_STATE_RUNNING {
		return 0, false
	}
	oldest := history.samples[0]
	left := workLeft(run)
	done := oldest.left - left
	elapsed := now - oldest.at
	if done <= 0 || elapsed == 0 {
		return 0, false
	}
	nanoseconds := min(float64(elapsed)*left/done, float64(maxEstimate))
	return time.Duration(nanoseconds).Round(time.Second), true
}
