package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// scaleFigures are in seconds, attempts a second and MB.
type scaleFigures struct {
	submit, status, report, restart, extend float64
	run, firstTenth, lastTenth              float64
	heap, disk, cpu                         float64
}

// BenchmarkScale takes runs of 100,000 and 1,000,000 attempts, each with a 4 KB trajectory, through one coordinator
// process with simulated workers. Commands are timed from the start of their process to its exit. It needs 6 GB of disk.
func BenchmarkScale(b *testing.B) {
	small, large := measureScale(b, 1000), measureScale(b, 10_000)
	row := func(name, unit, target string, of func(scaleFigures) float64) string {
		return fmt.Sprintf("%-22s %9.3f %9.3f %-2s  ×%-5.1f %s\n", name, of(small), of(large), unit, of(large)/of(small), target)
	}
	b.ReportMetric(0, "ns/op")
	// A benchmark's own log is cut after ten lines.
	fmt.Print(
		fmt.Sprintf("%-22s %9s %9s     %-6s %s\n", "attempts", "100,000", "1,000,000", "growth", "target (growth: at most ×10)"),
		row("submit", "s", "under 5 s", func(f scaleFigures) float64 { return f.submit }),
		row("status, under load", "s", "under 0.1 s", func(f scaleFigures) float64 { return f.status }),
		row("report", "s", "under 10 s", func(f scaleFigures) float64 { return f.report }),
		row("restart after kill -9", "s", "under 5 s", func(f scaleFigures) float64 { return f.restart }),
		row("extend by one repeat", "s", "", func(f scaleFigures) float64 { return f.extend }),
		row("peak heap", "MB", "under 500 MB", func(f scaleFigures) float64 { return f.heap }),
		row("state file", "MB", "", func(f scaleFigures) float64 { return f.disk }),
		row("whole run", "s", "", func(f scaleFigures) float64 { return f.run }),
		row("coordinator's CPU", "s", "", func(f scaleFigures) float64 { return f.cpu }),
	)
	b.Logf("%.0f attempts/s in the last tenth of 1,000,000: %.0f%% of the first tenth at %.0f (target 80%%)",
		large.lastTenth, 100*large.lastTenth/large.firstTenth, large.firstTenth)
}

func measureScale(b *testing.B, tasks int) (f scaleFigures) {
	const repeats, workers, slots = 10, 32, 16
	attempts := simulatedAgents * tasks * repeats
	c := rig.New(b).Cluster(rig.ClusterOptions{Coordinators: 1})
	node := c.Coordinators[0]
	writeSimulatedSweep(c.Rig, tasks, repeats)
	peakHeap := watchHeap(b.Context(), node)
	f.submit = secondsOf(func() { c.Submit("sweep.yaml") })

	fleet := simulateFleet(c, workers, slots, false)
	began, before := time.Now(), float64(fleet.done.Load())
	f.firstTenth = (float64(attempts/10) - before) / fleet.awaitDone(c.Rig, attempts/10).Sub(began).Seconds()
	var statuses []float64
	for range 9 {
		statuses = append(statuses, secondsOf(func() { c.Must("status", "simulated") }))
	}
	slices.Sort(statuses)
	f.status = statuses[len(statuses)/2]
	nearEnd := fleet.awaitDone(c.Rig, attempts-attempts/10)
	ended := fleet.awaitDone(c.Rig, attempts)
	f.lastTenth, f.run, f.cpu = float64(attempts/10)/ended.Sub(nearEnd).Seconds(), ended.Sub(began).Seconds(), coordinatorsCPU(c)
	fleet.stop()

	var text string
	f.report = secondsOf(func() { text = c.Must("report", "simulated", "--json") })
	requireComplete(c.Rig, text, attempts)
	f.heap, f.disk = peakHeap(), node.Metrics()["gauntlet_state_bytes"]/1e6
	node.Kill()
	f.restart = secondsOf(func() {
		node.Start()
		c.Must("status", "simulated")
	})
	writeSimulatedSweep(c.Rig, 0, repeats+1)
	f.extend = secondsOf(func() { c.Must("submit", "sweep.yaml", "--extend", "simulated") })
	node.Kill()
	c.Check(os.RemoveAll(node.Data))
	return f
}

func requireComplete(r *rig.Rig, reportJSON string, attempts int) {
	var report scorer.Report
	r.Check(json.Unmarshal([]byte(reportJSON), &report))
	valid := 0
	for _, agent := range report.Agents {
		valid += agent.Valid
		if agent.Complete != agent.Tasks {
			r.T.Fatalf("%s has %d of %d cells complete", agent.Agent, agent.Complete, agent.Tasks)
		}
	}
	if valid != attempts {
		r.T.Fatalf("the report has %d valid attempts, want %d", valid, attempts)
	}
}

func secondsOf(f func()) float64 {
	began := time.Now()
	f()
	return time.Since(began).Seconds()
}

// watchHeap gives a function that ends the watch and returns the highest reading, in MB.
func watchHeap(ctx context.Context, node *rig.Node) func() float64 {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan float64, 1)
	go func() {
		peak := 0.0
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			peak = max(peak, node.Metrics()["go_memstats_heap_inuse_bytes"]/1e6)
		}
		result <- peak
	}()
	return func() float64 {
		cancel()
		return <-result
	}
}
