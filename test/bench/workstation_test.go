package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	smallImage       = "gauntlet-base"
	workstationImage = "gauntlet-workstation"
)

// BenchmarkWorkstationStart times an attempt from its first event to the result of the agent's first command. The attempts
// run one at a time, on the two images in turn, so that a change in the machine's load falls on both.
func BenchmarkWorkstationStart(b *testing.B) {
	const rounds = 30
	c := rig.New(b).Cluster(rig.ClusterOptions{})
	c.AddWorker("--slots", "1")
	url := c.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if request.Step() == 0 {
			return request.Shell("touch done")
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	b.ReportMetric(0, "ns/op")
	for _, task := range []struct{ name, check string }{
		{"plain", "test -f done"},
		{"python", `python3 -c 'open("done")'`},
	} {
		toStart := map[string][]time.Duration{}
		whole := map[string][]time.Duration{}
		images := []string{smallImage, workstationImage}
		for round := range rounds + 1 {
			slices.Reverse(images)
			for _, image := range images {
				start, end := timeAttempt(c, url, image, task.check)
				if round > 0 { // The first round fills the caches.
					toStart[image] = append(toStart[image], start)
					whole[image] = append(whole[image], end)
				}
			}
		}
		small := medianOf(toStart[smallImage])
		large := medianOf(toStart[workstationImage])
		ratio := large.Seconds() / small.Seconds()
		b.ReportMetric(ratio, task.name+"-ratio")
		b.Logf("%s check: the start takes %s on the workstation and %s on the small image, or %.2f times (target 1.25); "+
			"with grading, %s and %s", task.name, large, small, ratio, medianOf(whole[workstationImage]), medianOf(whole[smallImage]))
	}
}

// timeAttempt runs one attempt, and returns the times from its first event to its first tool result and to its last event.
func timeAttempt(c *rig.Cluster, modelURL, image, check string) (start, whole time.Duration) {
	task := fmt.Sprintf("image: %s\nchecks: [{name: done, kind: success, run: %q}]", image, check)
	settings := fmt.Sprintf("agents: [{name: a, kind: builtin, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, base_url: %s}}", modelURL)
	run := c.Submit(c.Sweep("start", 1, task, settings))
	c.AwaitFinish(run)
	c.AwaitNoContainers()
	attempt := c.Attempts(run)[0]
	if !attempt.GetPass() {
		c.T.Fatalf("an attempt did not pass: %v", attempt)
	}
	events := c.Events(run, attempt.GetKey())
	sinceFirst := func(event *pb.Event) time.Duration { return event.GetTime().AsTime().Sub(events[0].GetTime().AsTime()) }
	result := slices.IndexFunc(events, func(event *pb.Event) bool { return event.GetToolResult() != nil })
	return sinceFirst(events[result]), sinceFirst(events[len(events)-1])
}

func medianOf(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2].Round(time.Millisecond)
}
