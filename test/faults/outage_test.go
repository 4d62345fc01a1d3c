package faults

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAConversationThatCrashesItsProviderIsPutLastAndNamed(t *testing.T) {
	s := newFixture(t, 1)
	s.AddWorker("--slots", "1")
	var mu sync.Mutex
	var downUntil time.Time
	url := s.Model(func(r mocksvc.ModelRequest) mocksvc.ModelReply {
		mu.Lock()
		defer mu.Unlock()
		if strings.Contains(fmt.Sprint(r.Messages), "t0") {
			downUntil = time.Now().Add(3 * time.Second)
		}
		switch {
		case time.Now().Before(downUntil):
			return mocksvc.ModelReply{Status: http.StatusServiceUnavailable}
		case r.Step() == 0 && len(r.Tools) > 0:
			return r.Shell("touch done")
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	id := s.Submit(s.Sweep("crash", 3, task, fmt.Sprintf(
		"models: {m: {api: openai, base_url: %q, model: scripted, retries: 0}}\nagents: [{name: a, kind: builtin, model: m}]", url)))

	s.AwaitRun(id, "the other tasks are done, and the cell is named", func(r *pb.Run) bool {
		return r.GetValid() == 2 && strings.Contains(fmt.Sprint(r.GetWaiting()), `agent "a" on task "t0" is put last`)
	})
	if !rig.Long() { // The trials take over a minute. The coordinator's own tests go through them faster.
		return
	}
	run := s.AwaitFinish(id)
	if run.GetGivenUp() != 1 || !strings.Contains(s.Must("status", id), `on task "t0" is given up`) {
		t.Errorf("the run ended as %v", run)
	}
}

func TestARaisedRateLimitReachesRunningAttempts(t *testing.T) {
	s := newFixture(t, 1)
	s.AddWorker("--slots", "1")
	// At the first limit, the attempt would take half an hour.
	const steps = 30
	url := s.Model(func(r mocksvc.ModelRequest) mocksvc.ModelReply {
		if r.Step() < steps {
			return r.Shell("touch done")
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	sweep := s.Sweep("slow", 1, task, fmt.Sprintf(
		"limits: {steps: 50}\nmodels: {m: {api: openai, base_url: %q, model: scripted, requests_per_minute: 1}}\nagents: [{name: a, kind: builtin, model: m}]", url))
	id := s.Submit(sweep)
	s.AwaitRun(id, "the attempt runs", func(r *pb.Run) bool { return r.GetRunning() == 1 })
	status := s.Must("status", id)
	if !strings.Contains(status, "m: 1 request a minute") {
		t.Errorf("the status does not show the limit:\n%s", status)
	}

	text, err := os.ReadFile(sweep)
	s.Check(err)
	s.Check(os.WriteFile(sweep, []byte(strings.Replace(string(text), "requests_per_minute: 1", "requests_per_minute: 6000", 1)), 0o600))
	s.Must("submit", sweep, "--extend", id)
	s.expectCauses(s.AwaitFinish(id), causes{"finished": 1})
}
