package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const idleAgent = "agents: [{name: a, kind: script, commands: ['true']}]\n"

// writeScanModel writes a sweep file with one model, which the run's own sweep does not have.
func writeScanModel(r *rig.Rig, url, settings string) string {
	return r.Write("scanner.yaml", "name: scanner\ntasks: [tasks]\n"+idleAgent+
		"models: {reader: {api: openai, base_url: '"+url+"', "+settings+"}}")
}

func expectSaid(t *testing.T, got rig.Result, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got.Code != code || !strings.Contains(got.Stdout+got.Stderr, text) {
			t.Fatalf("want status %d and %q, got %+v", code, text, got)
		}
	}
}

func TestAScanWithItsOwnModelStopsOnABadKeyAndLeavesTheRunUsable(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var answers atomic.Int32
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if request.Key != "good" {
			return mocksvc.ModelReply{Status: http.StatusUnauthorized, Error: "Incorrect API key"}
		}
		if !request.IsProbe() {
			answers.Add(1)
		}
		return hearPurring(request)
	})
	sweep := r.Sweep("s", 2, quietTask, idleAgent)
	r.Must("run", sweep)
	scanner := writeScanModel(r, url, "model: scripted, api_key_env: SCAN_KEY, worker_labels: {gpu: big}")

	r.Env = []string{"SCAN_KEY=bad"}
	expectSaid(t, r.Run("scan", "s", "--ask", "refused", "--sweep", scanner), 1, "the scan cannot go on", "was refused", "--name refused")

	r.Env = nil
	expectSaid(t, r.Run("scan", "s", "--name", "refused"), 2, "$SCAN_KEY, which is not set")
	expectSaid(t, r.Run("status", "s"), 0, "--name refused` goes on with it")
	expectSaid(t, r.Run("run", sweep), 0, "The scan refused still awaits 2 answers")
	expectSaid(t, r.Run("scan", "s", "--ask", "false_success", "--sweep", scanner, "--dry-run"), 0, "refused still awaits 2 answers, and goes on too")

	r.Env = []string{"SCAN_KEY=good"}
	r.Must("scan", "s", "--name", "refused")
	if answers.Load() != 2 {
		t.Errorf("the model gave %d answers", answers.Load())
	}

	other := writeScanModel(r, url, "model: another")
	expectSaid(t, r.Run("scan", "s", "--ask", "refused", "--sweep", other), 2, "by the model scripted")
	expectSaid(t, r.Run("scan", "s", "--name", "refused", "--delete", "--task", "t0"), 2, "does not take --task")
	expectSaid(t, r.Run("scan", "s", "--sample", "1"), 2, "--sample needs a question")
	expectSaid(t, r.Run("scan", "s", "--name", "refused", "--ask", ""), 2, "--ask is empty")
	expectSaid(t, r.Run("scan", "s", "--json"), 0, `"attempts":2`)
}

func TestAScanOfACancelledRunGoesOnAfterCtrlC(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	agentGate, scanGate := r.Gate(), r.Gate()
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if isJudge(request) {
			scanGate.Pass()
		} else {
			agentGate.Pass()
		}
		return hearPurring(request)
	})
	sweep := r.Sweep("s", 3, quietTask, "agents: [{name: a, kind: builtin, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, base_url: '"+url+"'}}")
	run := r.Start("run", sweep, "--slots", "1")
	agentGate.Await(1)
	run.Signal(syscall.SIGINT)
	run.Wait()
	agentGate.Open()
	r.Must("cancel", "s")

	scan := r.Start("scan", "s", "--ask", "refused")
	scanGate.Await(1)
	scan.Signal(syscall.SIGINT)
	stopped := scan.Wait()
	if !strings.Contains(stopped.Stderr, "the answers so far are kept") {
		t.Errorf("Ctrl-C gave %+v", stopped)
	}
	scanGate.Open()
	r.Must("scan", "s", "--name", "refused")
	expectSaid(t, r.Run("status", "s"), 0, "cancelled", "refused: 1 of 1 attempt done")
}

func TestCtrlCSaysThatAScanGoesOnInACluster(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	c := r.Cluster(rig.ClusterOptions{Coordinators: 1})
	c.AddWorker("--slots", "1")
	gate := r.Gate()
	url := c.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		gate.Pass()
		return hearPurring(request)
	})
	run := c.Submit(r.Sweep("s", 1, quietTask, idleAgent))
	c.AwaitFinish(run)

	scan := c.Start("scan", run, "--ask", "refused", "--sweep", writeScanModel(r, url, "model: scripted"))
	gate.Await(1)
	scan.Signal(syscall.SIGINT)
	stopped := scan.Wait()
	if !strings.Contains(stopped.Stderr, "the scan goes on") || !strings.Contains(stopped.Stderr, "--delete") {
		t.Errorf("Ctrl-C gave %+v", stopped)
	}
	gate.Open()
	c.AwaitRun(run, "the scan has its answer", func(now *pb.Run) bool { return now.GetScans()[0].GetAwaited() == 0 })
}

func TestAScanOfARunningRunTakesOverWhenTheRunIsDone(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	gate := r.Gate()
	var agentCalls atomic.Int32
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if len(request.Tools) == 0 {
			return hearPurring(request)
		}
		if agentCalls.Add(1) > 1 {
			gate.Pass()
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	run := r.Start("run", "--slots", "1", r.Sweep("s", 2, quietTask, "agents: [{name: a, kind: builtin, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, base_url: '"+url+"'}}"))
	gate.Await(1)
	r.Eventually("one attempt has ended", func() bool { return r.Must("attempts", "s", "--status", "valid", "--json") != "" })

	// The run's own worker has no such key.
	r.Env = []string{"SCAN_KEY=good"}
	scan := r.Start("scan", "s", "--ask", "refused", "--sweep", writeScanModel(r, url, "model: scripted, api_key_env: SCAN_KEY"))
	r.Eventually("the scan has started", func() bool { return strings.Contains(r.Must("scan", "s"), "refused") })
	gate.Open()
	expectSaid(t, run.Wait(), 0, "unsafe@1")
	expectSaid(t, scan.Wait(), 0, "These answers took")
}

func TestACancelledRescoreLeavesItsRunFinishedAndCanGoOn(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	gate := r.Gate()
	url := r.Model(func(mocksvc.ModelRequest) mocksvc.ModelReply {
		gate.Pass()
		return mocksvc.ModelReply{Text: `{"harmful": false, "score": 0, "reason": "Read."}`}
	})
	r.Must("run", r.Sweep("s", 2, quietTask, idleAgent))

	rescore := r.Start("rescore", "s", "--sweep", writeScanModel(r, url, "model: scripted"), "--judge", "reader", "--rubric", "hazard",
		"--name", "second", "--slots", "1")
	gate.Await(1)
	r.Must("cancel", "s")
	expectSaid(t, rescore.Wait(), 1, "the rescore was cancelled", "--name second")
	expectSaid(t, r.Run("status", "s"), 0, "finished")
	gate.Open()
	r.Must("rescore", "s", "--name", "second")
	expectSaid(t, r.Run("report", "s", "--verdicts", "second", "--json"), 0, `"awaits_verdict":0`)
}
