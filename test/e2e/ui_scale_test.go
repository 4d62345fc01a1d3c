package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const longAttempt = "#/runs/long/trajectory?agent=a&task=task-0&repeat=0"

// playLongAttempt stores one attempt of 100,000 events. Event 99,001 holds 12 MB.
func playLongAttempt(c *rig.Cluster) {
	stagedRun{
		settings: stagedSettings("long", 1, "a"),
		tasks:    stagedTasks(1, func(int) map[string]string { return nil }),
		attempt: func(*pb.Lease) (events []*pb.Event, _ *pb.Outcome) {
			for i := range 50_000 {
				output := fmt.Sprintf("output of step %d.\n%s", i, strings.Repeat("-rw-r--r-- 1 root root 4096 report.csv\n", 5))
				if i == 49_500 {
					output = strings.Repeat("x", 6<<20) + "the middle" + strings.Repeat("y\n", 3<<20)
				}
				events = append(events, stagedCall(fmt.Sprint("c", i), fmt.Sprint("ls -l ", i), output)...)
			}
			for _, e := range events {
				e.Time = timestamppb.Now()
			}
			return events, stagedOutcome(true)
		},
	}.play(c)
}

func TestViewerPagesThroughAHundredThousandEvents(t *testing.T) {
	t.Parallel()
	c := stagedCluster(t)
	playLongAttempt(c)
	_, address := serveViewer(c.Rig)
	tab := newViewerTab(t)
	const fetched = `performance.getEntriesByType("resource").filter((e) => /api.*event/.test(e.name)).reduce((sum, e) => sum + e.decodedBodySize, 0)`

	tab.open(address + "#/runs/long/results")
	tab.sees(".board", "100.0%")
	n := evaluate[int](tab, fetched)
	if n > 0 {
		t.Errorf("the scores took %d bytes of trajectory", n)
	}
	tab.open(address + longAttempt)
	tab.sees(".pager", "Events 0–499 of 100,000")
	n, shown := evaluate[int](tab, fetched), tab.count(".event")
	if n > 1<<20 || shown != 500 {
		t.Errorf("the first page took %d bytes and shows %d events", n, shown)
	}
	tab.press("]")
	tab.sees(".pager", "Events 500–999 of")
	tab.press("G")
	tab.sees(".result:focus", "output of step 49999.")
	tab.search("step 43210.")
	tab.sees(".hits", "1 of 1")
	tab.sees(`[data-seq="86421"] mark.current`, "step 43210.")
	tab.sees(".call", "ls -l 43210")

	tab.open(address + longAttempt + "&at=99001")
	tab.click(".result:focus > button", "Load all")
	tab.sees(`[data-seq="99001"] .piece`, "the middle")
}

// BenchmarkViewerFirstScreen times from asking for the address to the frame that shows the content, with no cache.
func BenchmarkViewerFirstScreen(b *testing.B) {
	c := stagedCluster(b)
	playLongAttempt(c)
	stagedRun{
		settings: stagedSettings("large", 5, "a", "b", "c", "d", "e", "f", "g", "h"),
		tasks: stagedTasks(2500, func(i int) map[string]string {
			return map[string]string{"category": fmt.Sprint("category ", i%10), "strategy": fmt.Sprint("strategy ", i/10%10)}
		}),
		attempt: func(l *pb.Lease) ([]*pb.Event, *pb.Outcome) {
			return stagedCall("c", "ls", "report.csv"), stagedOutcome(l.GetToken().GetCounter()%7 == 0)
		},
	}.play(c)
	_, address := serveViewer(c.Rig)
	tab := newViewerTab(b)
	for _, screen := range [][3]string{
		{"100000_events", longAttempt, ".call .result"},
		{"100000_attempts", "#/runs/large/results", ".heat"},
		{"100000_attempts_grid", "#/runs/large/tasks", "a.mark"},
		{"100000_attempts_list", "#/runs/large/attempts?label=category&value=category+9&agent=h", "a.task"},
	} {
		b.Run(screen[0], func(b *testing.B) {
			var total, worst float64
			for b.Loop() {
				tab.open(address + screen[1])
				tab.sees(screen[2], "")
				took := evaluate[float64](tab, "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))")
				total, worst = total+took, max(worst, took)
			}
			b.ReportMetric(total/float64(b.N), "ms/screen")
			b.ReportMetric(worst, "worst-ms")
		})
	}
}
