package bench

import (
	"syscall"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// BenchmarkControlPlane has 1,000 simulated workers of one slot each work against three coordinator processes. Every
// attempt costs a call for its lease and one for its result, and nearly every one a call for its bundle, beside a
// heartbeat from each worker every second. The workers share the machine with the coordinators.
func BenchmarkControlPlane(b *testing.B) {
	const workers, tasks, repeats = 1000, 1000, 4
	const attempts = simulatedAgents * tasks * repeats
	r := rig.New(b)
	before := bareRaftRate(r)

	c := r.Cluster(rig.ClusterOptions{Coordinators: 3})
	writeSimulatedSweep(c.Rig, tasks, repeats)
	fleet := simulateFleet(c, workers, 1, true)
	serverCPU, fleetCPU := coordinatorsCPU(c), ownCPU(r)
	id := c.Submit("sweep.yaml")
	began := fleet.awaitDone(r, 1)
	rate := attempts / fleet.awaitDone(r, attempts).Sub(began).Seconds()
	serverCPU, fleetCPU = coordinatorsCPU(c)-serverCPU, ownCPU(r)-fleetCPU
	fleet.stop()
	run := c.AwaitFinish(id)
	if run.Valid != attempts || run.Invalid != 0 {
		b.Fatalf("%d valid and %d invalid attempts, want %d and 0", run.Valid, run.Invalid, attempts)
	}
	bare := (before + bareRaftRate(r)) / 2

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "attempts/s")
	b.Logf("%.0f attempts/s from %d simulated workers (target 1000): %.0f%% of a bare Raft loop at %.0f commits/s of %d KiB",
		rate, workers, 100*rate/bare, bare, trajectorySize>>10)
	b.Logf("CPU for each attempt: %.0f µs in the three coordinators, %.0f µs in the simulated workers", 1e6*serverCPU/attempts, 1e6*fleetCPU/attempts)
}

func coordinatorsCPU(c *rig.Cluster) (seconds float64) {
	for _, node := range c.Coordinators {
		seconds += node.Metrics()["process_cpu_seconds_total"]
	}
	return seconds
}

func ownCPU(r *rig.Rig) (seconds float64) {
	var usage syscall.Rusage
	r.Check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
