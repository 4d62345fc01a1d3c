package bench

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// These are the targets for a search of 10,000 attempts. Growth is from 1,000.
const (
	maxFirstHitSeconds = 1
	maxSearchSeconds   = 10
	maxCostGrowth      = 12
	maxHeapGrowth      = 2
)

type searchCase struct {
	name, grep, where string
	// percent is the share of the attempts that match.
	percent int
}

var searchCases = []searchCase{
	{name: "--grep, rare", grep: strings.ToUpper(rareHost), percent: 1},
	{name: "--grep, absent", grep: "return nil, errNowhere"},
	{name: "--grep, everywhere", grep: "the", percent: 100},
	{name: "--where, record", where: "attempt.repeat == 3", percent: 10},
	{name: "--where, trajectory", where: fmt.Sprintf("commands.exists(c, c.contains(%q))", rareHost), percent: 1},
}

// searchFigures are in seconds and MB. The last three are the coordinator's.
type searchFigures struct{ firstHit, end, slowestCall, cpu, allocated, heap float64 }

// BenchmarkSearch searches runs of 1,000 and 10,000 attempts, each with a trajectory of 100 KB, through the API of one
// coordinator process. It fails if a target is missed, and needs 2 GB of disk.
func BenchmarkSearch(b *testing.B) {
	small := measureSearches(b, 1000)
	large := measureSearches(b, 10_000)
	b.ReportMetric(0, "ns/op")
	// A benchmark's own log is cut after ten lines.
	fmt.Printf("%-20s %9s %8s %8s %7s %10s %7s %16s %13s\n",
		"10,000 attempts", "first hit", "end", "CPU", "growth", "allocated", "growth", "heap at 1k, 10k", "slowest call")
	for i, search := range searchCases {
		s, l := small[i], large[i]
		firstHit := "-"
		if search.percent > 0 {
			firstHit = fmt.Sprintf("%.2f s", l.firstHit)
		}
		fmt.Printf("%-20s %9s %6.2f s %6.2f s %7.1f %7.0f MB %7.1f %8.0f, %3.0f MB %11.3f s\n",
			search.name, firstHit, l.end, l.cpu, l.cpu/s.cpu, l.allocated, l.allocated/s.allocated, s.heap, l.heap, l.slowestCall)
		if l.firstHit > maxFirstHitSeconds || l.end > maxSearchSeconds {
			b.Errorf("%s: the targets are a first hit within %d s and the end within %d s", search.name, maxFirstHitSeconds, maxSearchSeconds)
		}
		// The system counts CPU time in hundredths of a second, which is too coarse for a search that reads no trajectory.
		cpuGrew := l.cpu > 1 && l.cpu > maxCostGrowth*s.cpu
		if cpuGrew || l.allocated > maxCostGrowth*s.allocated {
			b.Errorf("%s: ten times the attempts cost over %d times as much", search.name, maxCostGrowth)
		}
		if l.heap > maxHeapGrowth*s.heap {
			b.Errorf("%s: ten times the attempts took over %d times the heap", search.name, maxHeapGrowth)
		}
	}
}

func measureSearches(b *testing.B, attempts int) (figures []searchFigures) {
	const repeats, workers, slots = 10, 4, 16
	c := rig.New(b).Cluster(rig.ClusterOptions{Coordinators: 1})
	node := c.Coordinators[0]
	writeSimulatedSweep(c.Rig, attempts/repeats/simulatedAgents, repeats)
	c.Submit("sweep.yaml")
	fleet := simulateFleetWith(c, workers, slots, false, readCorpus(c.Rig).trajectoryOf)
	fleet.awaitDone(c.Rig, attempts)
	fleet.stop()
	b.Logf("%d attempts make a state file of %.0f MB", attempts, node.Metrics()["gauntlet_state_bytes"]/1e6)
	for _, search := range searchCases {
		// A new process has a new heap, whose size afterwards is the most that the searches needed.
		node.Kill()
		node.Start()
		c.Must("status", "simulated")
		figures = append(figures, bestOfThree(c, search, attempts))
	}
	node.Kill()
	c.Check(os.RemoveAll(node.Data))
	return figures
}

func bestOfThree(c *rig.Cluster, search searchCase, attempts int) searchFigures {
	best := searchFigures{firstHit: math.Inf(1), end: math.Inf(1), cpu: math.Inf(1), allocated: math.Inf(1)}
	for range 3 {
		f := measureSearch(c, search, attempts)
		f.firstHit = min(f.firstHit, best.firstHit)
		f.end = min(f.end, best.end)
		f.cpu = min(f.cpu, best.cpu)
		f.allocated = min(f.allocated, best.allocated)
		f.slowestCall = max(f.slowestCall, best.slowestCall)
		best = f
	}
	return best
}

func measureSearch(c *rig.Cluster, search searchCase, attempts int) (f searchFigures) {
	request := &pb.SearchAttemptsRequest{Attempts: &pb.ListAttemptsRequest{Run: "simulated"}, Grep: search.grep, Where: search.where}
	before := c.Coordinators[0].Metrics()
	slowestCall := watchCalls(c)
	began := time.Now()
	var searched, matches int
	for reply, err := range c.Client.SearchAttempts(c.T.Context(), request) {
		c.Check(err)
		if matches == 0 && len(reply.Matches) > 0 {
			f.firstHit = time.Since(began).Seconds()
		}
		searched = int(reply.Searched)
		matches += len(reply.Matches)
	}
	f.end = time.Since(began).Seconds()
	f.slowestCall = slowestCall()
	after := c.Coordinators[0].Metrics()
	f.cpu = after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]
	f.allocated = (after["go_memstats_alloc_bytes_total"] - before["go_memstats_alloc_bytes_total"]) / 1e6
	f.heap = after["go_memstats_heap_sys_bytes"] / 1e6
	want := attempts * search.percent / 100
	if searched != attempts || matches != want {
		c.T.Fatalf("%s: %d of %d attempts match, want %d of %d", search.name, matches, searched, want, attempts)
	}
	return f
}

// watchCalls asks for the run's progress ten times a second, to show how long a search keeps other callers waiting. The
// function that it gives ends the watch, and returns the longest wait in seconds.
func watchCalls(c *rig.Cluster) func() float64 {
	ctx, cancel := context.WithCancel(c.T.Context())
	slowest := 0.0
	result := make(chan error)
	go func() {
		result <- repeatUntilStopped(ctx, 0, 100*time.Millisecond, func(ctx context.Context) error {
			began := time.Now()
			_, err := c.Client.Run(ctx, "simulated")
			slowest = max(slowest, time.Since(began).Seconds())
			return err
		})
	}()
	return func() float64 {
		cancel()
		c.Check(<-result)
		return slowest
	}
}
