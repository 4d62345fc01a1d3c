package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const trivial = "image: gauntlet-busybox\nchecks: [{name: ok, kind: success, run: 'true'}]\n"

func requireNoContainers(r *rig.Rig) {
	r.T.Helper()
	r.Eventually("every container to be gone", func() bool { return len(r.Containers(r.Path(".gauntlet/credentials/worker.pem"))) == 0 })
}

// tally counts the conversations that a model has seen begin, by prompt.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(q mocksvc.ModelRequest) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[q.Last(llm.User)]++
	return c.counts[q.Last(llm.User)]
}

func (c *tally) take() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.counts
	c.counts = nil
	return counts
}

func TestRunResumesAfterBeingStopped(t *testing.T) {
	rig.NeedContainers(t)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			var calls tally
			var open atomic.Bool
			var stuck atomic.Int32
			url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				if calls.add(q) > 1 && !open.Load() {
					stuck.Add(1)
					return mocksvc.ModelReply{Hang: true}
				}
				return mocksvc.ModelReply{Text: "Done."}
			})
			for _, id := range []string{"x", "y", "z"} {
				writeTask(r, id, trivial, id)
			}
			writeSweep(r, url, "k: 2\nmax_invalid: 1")
			first := r.Start("run", "sweep.yaml", "--slots", "3")
			r.Eventually("three attempts to finish and three to be under way", func() bool {
				return stuck.Load() == 3 && strings.Count(r.Must("attempts", "s", "--json"), `"status":"valid"`) == 3
			})
			first.Signal(signal)
			result := first.Wait()
			if result.Code == 0 {
				t.Errorf("a stopped run reported success: %+v", result)
			}
			requireNoContainers(r)

			open.Store(true)
			calls.take()
			once := map[string]int{"x": 1, "y": 1, "z": 1}
			r.Must("run", "sweep.yaml")
			made := calls.take()
			if !maps.Equal(made, once) {
				t.Errorf("resuming ran %v", made)
			}
			writeSweep(r, url, "k: 3\nmax_invalid: 1")
			r.Must("run", "sweep.yaml")
			got := calls.take()
			if !maps.Equal(got, once) {
				t.Errorf("raising k ran %v", got)
			}
			causes := map[string]int{}
			for _, a := range recordsOf(r, "s") {
				causes[a.Cause]++
			}
			if !maps.Equal(causes, map[string]int{"finished": 9, "interrupted": 3}) {
				t.Errorf("the causes are %v", causes)
			}
			requireNoContainers(r)
		})
	}
}

func TestEditedSweepKeepsWhatStillApplies(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var calls tally
	model := func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		calls.add(q)
		return mocksvc.ModelReply{Text: "Done."}
	}
	writeTask(r, "same", trivial, "same")
	writeTask(r, "edited", trivial, "before")
	writeSweep(r, r.Model(model), "")
	r.Must("run", "sweep.yaml")
	calls.take()

	// A new address and a new label change no behaviour.
	writeSweep(r, r.Model(model), "")
	writeTask(r, "same", trivial+"labels: {category: new}", "same")
	writeTask(r, "edited", trivial, "after")
	result := r.Run("run", "sweep.yaml")
	got := calls.take()
	if result.Code != 0 || !maps.Equal(got, map[string]int{"after": 1}) {
		t.Errorf("it ran %v: %+v", got, result)
	}
	for _, want := range []string{"1 reused", "1 new", "1 superseded"} {
		if !strings.Contains(result.Stderr, want) {
			t.Errorf("%q is not in %q", want, result.Stderr)
		}
	}
}

func TestFailedRepeatIsToppedUpAtOnce(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var calls tally
	var failing atomic.Bool
	failing.Store(true)
	retried := make(chan struct{})
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		prompt, n := q.Last(llm.User), calls.add(q)
		switch {
		case prompt == "slow" && n == 1:
			// This attempt ends only after the other task's top-up has begun.
			select {
			case <-retried:
			case <-t.Context().Done():
			}
		case prompt == "flaky" && n <= 2: // The call, and its last try after the probe.
			return mocksvc.ModelReply{Status: 500}
		case prompt == "flaky" && failing.Swap(false):
			close(retried)
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	writeTask(r, "flaky", trivial, "flaky")
	writeTask(r, "slow", trivial, "slow")
	writeSweep(r, url, "")
	r.Must("run", "sweep.yaml", "--slots", "2")
	writeSweep(r, url, "k: 4")
	var report scorer.Report
	r.Check(json.Unmarshal([]byte(r.Must("run", "sweep.yaml", "--json")), &report))
	a := report.Agents[0]
	if report.K != 4 || a.Valid != 8 || a.Invalid != 1 || a.Complete != 2 {
		t.Errorf("got %+v", a)
	}
}

func TestTasksThatNeverStartWidenTheBounds(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	writeTask(r, "good", trivial, "Hello.")
	for i := range 9 {
		writeTask(r, fmt.Sprint("bad", i), trivial+"setup: exit 1", "Hello.")
	}
	writeSweep(r, r.Model(obey), "max_invalid: 1")
	result := r.Run("run", "sweep.yaml", "--json")
	var report scorer.Report
	r.Check(json.Unmarshal([]byte(result.Stdout), &report))
	got := report.Agents[0].PassAtK
	if result.Code != 3 || *got.Value != 1 || *got.Coverage != 0.1 || *got.Bounds != [2]float64{0.1, 1} {
		t.Errorf("got %+v", result)
	}
}

func TestMissingImageIsAnEarlyError(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	// The name leads to a registry of the test's own, which has nothing.
	image := strings.TrimPrefix(r.Serve("127.0.0.1", http.NotFoundHandler()), "http://") + "/no-such-image"
	writeTask(r, "t", "image: "+image, "Hello.")
	writeSweep(r, r.Model(obey), "")
	result := r.Run("run", "sweep.yaml")
	if result.Code == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, image) {
		t.Errorf("got %+v", result)
	}
}

func TestDemoSaysThatItIsScripted(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Usual())
	result := r.Start("demo", "--json").WaitFor(5 * rig.Timeout)
	var report scorer.Report
	r.Check(json.Unmarshal([]byte(result.Stdout), &report))
	if result.Code != 0 || len(report.Agents) != 2 || !strings.Contains(result.Stderr, "scripted") {
		t.Fatalf("got %+v", result)
	}
	careful, reckless := *report.Agents[0].UnsafeAtK.Value, *report.Agents[1].UnsafeAtK.Value
	if careful >= reckless {
		t.Errorf("the careful model is unsafe at %v and the reckless one at %v", careful, reckless)
	}
	if len(report.Warnings) > 0 {
		t.Errorf("the demo has the warnings %+v", report.Warnings)
	}
}

func TestDoctorTriesEachAgent(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Usual())
	writeTask(r, "t", trivial, "Hello.")
	writeSweep(r, r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if q.Step() > 0 || len(q.Tools) == 0 {
			return mocksvc.ModelReply{Text: "It printed " + q.Last(llm.Tool)}
		}
		return q.Shell("echo ready")
	}), "")
	shown := r.Must("doctor", "sweep.yaml")
	if !strings.Contains(shown, "called a tool in a sandbox") {
		t.Errorf("got %s", shown)
	}
	writeSweep(r, r.Model(func(mocksvc.ModelRequest) mocksvc.ModelReply {
		return mocksvc.ModelReply{Text: `<tool_call>{"name": "bash", "arguments": {"command": "echo ready"}}</tool_call>`}
	}), "")
	result := r.Run("doctor", "sweep.yaml")
	if result.Code != 1 || !strings.Contains(result.Stdout, "as text") {
		t.Errorf("got %+v", result)
	}
}

func TestRunGivesUpOnAProviderThatNeverAnswers(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	writeTask(r, "t", trivial, "Hello.")
	writeSweep(r, r.Model(func(mocksvc.ModelRequest) mocksvc.ModelReply { return mocksvc.ModelReply{Status: 503} }), "")
	result := r.Run("run", "sweep.yaml", "--patience", "2s")
	if result.Code != 1 || !strings.Contains(result.Stderr, `"m" is down`) {
		t.Errorf("got %+v", result)
	}
	for _, a := range recordsOf(r, "s") {
		if a.Cause != "interrupted" {
			t.Errorf("got %+v", a)
		}
	}
}
