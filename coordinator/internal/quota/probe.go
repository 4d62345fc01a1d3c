package quota

import (
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// The delay between the probes of a model grows by half each time.
	minProbeDelay = time.Second
	maxProbeDelay = 30 * time.Second
	// probeMemory is how long the delay is remembered after a model recovers, in case it goes down again as soon as it is used.
	probeMemory = time.Minute
	// proberTimeout is how long a silent worker keeps its turn.
	proberTimeout = 3 * time.Second
)

type probeKey struct{ run, model string }

type probeSchedule struct {
	due   time.Time
	delay time.Duration
	// lastListed is when the model was last known to be down.
	lastListed time.Time
	// probers has the workers that could send the probe, by id.
	probers map[string]prober
}

type prober struct{ lastReport, lastProbe time.Time }

// dueProbes returns the probes that the worker is to send now. The whole fleet sends one probe of a model at a time.
func (l *Ledger) dueProbes(now time.Time, worker string, down []*pb.Probe) (due []*pb.Probe) {
	for _, probe := range down {
		key := probeKey{probe.GetRun(), probe.GetModel().GetName()}
		schedule := l.probes[key]
		if schedule == nil {
			schedule = &probeSchedule{due: now.Add(minProbeDelay), delay: minProbeDelay, probers: map[string]prober{}}
			l.probes[key] = schedule
		}
		schedule.lastListed = now
		candidate := schedule.probers[worker]
		candidate.lastReport = now
		if !now.Before(schedule.due) && schedule.isNext(candidate, now) {
			candidate.lastProbe = now
			schedule.delay = min(schedule.delay*3/2, maxProbeDelay)
			schedule.due = now.Add(schedule.delay)
			due = append(due, probe)
		}
		schedule.probers[worker] = candidate
	}
	return due
}

// isNext reports whether no other worker has waited longer for its turn. Workers report in a steady order, so without turns
// one that cannot reach the provider could get every probe, and the hold would never end.
func (s *probeSchedule) isNext(candidate prober, now time.Time) bool {
	for id, other := range s.probers {
		if now.Sub(other.lastReport) > proberTimeout {
			delete(s.probers, id)
		} else if other.lastProbe.Before(candidate.lastProbe) {
			return false
		}
	}
	return true
}
