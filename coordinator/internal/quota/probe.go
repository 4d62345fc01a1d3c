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
)

type probeKey struct{ run, model string }

type probeSchedule struct {
	due   time.Time
	delay time.Duration
	// lastListed is when the model was last known to be down.
	lastListed time.Time
}

// dueProbes gives each probe to the first worker that reports after it is due, so the whole fleet sends one probe at a time.
func (l *Ledger) dueProbes(now time.Time, down []*pb.Probe) (due []*pb.Probe) {
	for _, probe := range down {
		key := probeKey{probe.GetRun(), probe.GetModel().GetName()}
		schedule := l.probes[key]
		if schedule == nil {
			schedule = &probeSchedule{due: now.Add(minProbeDelay), delay: minProbeDelay}
			l.probes[key] = schedule
		}
		schedule.lastListed = now
		if !now.Before(schedule.due) {
			schedule.delay = min(schedule.delay*3/2, maxProbeDelay)
			schedule.due = now.Add(schedule.delay)
			due = append(due, probe)
		}
	}
	return due
}
