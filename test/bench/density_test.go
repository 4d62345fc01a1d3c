package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// BenchmarkDensity fills one worker with attempts that mostly wait. A slot is busy only from its attempt's first model
// call to its last reply, so leasing, start-up, grading and removal all count against it.
func BenchmarkDensity(b *testing.B) {
	const slots, waves, delay = 200, 5, 2 * time.Second
	var started, ended atomic.Int64
	c := rig.New(b).Cluster(rig.ClusterOptions{})
	writeStepSweep(c.Rig, c.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if q.Step() == 0 {
			started.Add(1)
		}
		time.Sleep(delay)
		if q.Step() == shellSteps {
			ended.Add(1)
		}
		return takeSteps(q)
	}), slots*waves)
	worker := c.AddWorker("--slots", fmt.Sprint(slots))
	run := c.Submit("sweep.yaml")

	var workerMB float64
	busyUntil := func(wave int64) (percent float64) {
		var busy, samples int64
		for deadline := time.Now().Add(10 * time.Minute); started.Load() < slots*wave && time.Now().Before(deadline); samples++ {
			busy += started.Load() - ended.Load()
			workerMB = max(workerMB, residentMB(worker.Pid()))
			time.Sleep(100 * time.Millisecond)
		}
		return 100 * float64(busy) / float64(samples*slots)
	}
	busyUntil(1)
	guestMB := guestsMB(c)
	// The first wave starts as fast as the engine can, so it also ends all at once, faster than the engine can both
	// remove and start. That spreads the attempts out, and the steady state begins.
	settling := busyUntil(2)
	steady := busyUntil(waves)
	c.AwaitFinish(run)
	requirePassed(c.Rig, slots*waves)

	each := workerMB/slots + guestMB
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(steady, "%busy")
	b.ReportMetric(each, "MB/attempt")
	b.Logf("%d slots %.1f%% busy in the steady state (target 90%%), and %.1f%% while the first wave is replaced", slots, steady, settling)
	b.Logf("%.1f MB an attempt (target 15): %.1f in the worker, %.1f in the guest", each, workerMB/slots, guestMB)
}

// guestsMB is the mean resident size of the running guests, with shared pages counted in each.
func guestsMB(c *rig.Cluster) float64 {
	// A container that has just gone makes the command fail, and the rest are still printed.
	out, _ := exec.Command("docker", append([]string{"inspect", "--format", "{{.State.Pid}}"}, c.Containers()...)...).Output()
	var total, guests float64
	for field := range strings.FieldsSeq(string(out)) {
		pid, _ := strconv.Atoi(field)
		mb := residentMB(pid)
		if mb > 0 {
			total, guests = total+mb, guests+1
		}
	}
	if guests == 0 {
		c.T.Fatalf("no guest was found: this benchmark needs an engine on this machine")
	}
	return total / guests
}

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

// residentMB is zero for a process that has gone.
func residentMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := residentLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB * 1024 / 1e6
}
