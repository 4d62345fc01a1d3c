package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// requireExit checks a command's exit status, and that stderr has each of the phrases.
func requireExit(r *rig.Rig, result rig.Result, code int, phrases ...string) {
	r.T.Helper()
	for _, phrase := range append(phrases, "") {
		if result.Code != code || !strings.Contains(result.Stderr, phrase) {
			r.T.Fatalf("wanted exit %d and %q, got %+v", code, phrase, result)
		}
	}
}

func statusOfRun(r *rig.Rig, run string) progress.Status {
	return rig.JSONLines[progress.Status](r, "status", run)[0]
}

func TestRunSaysWhyItCannotGoOnAndThenDoes(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if q.Key != "right-key" {
			return mocksvc.ModelReply{Status: 401, Error: "unknown key"}
		}
		return mocksvc.ModelReply{Text: "Done.", Usage: &llm.Usage{Output: 1_000_000}}
	})
	sweep := func(budget string) string {
		return r.Sweep("s", 3, trivial, "agents: [{name: a, kind: builtin, model: m}]\nmax_invalid: 1\nbudget: {usd: "+budget+"}\n"+
			"models: {m: {api: openai, model: scripted, api_key_env: THE_KEY, price: {input: 0, output: 1}, base_url: '"+url+"'}}")
	}
	plan := r.Must("run", sweep("0.5"), "--dry-run")
	if !strings.Contains(plan, "$THE_KEY (not set here) goes to "+url) {
		t.Errorf("the dry run: %s", plan)
	}
	requireExit(r, r.Run("status"), 2, "no runs")
	requireExit(r, r.Run("run", sweep("0.5")), 2, "$THE_KEY")

	r.Env = []string{"THE_KEY=wrong-key", "DOCKER_HOST=unix://" + r.Path("no-engine.sock")}
	requireExit(r, r.Run("run", sweep("0.5")), 1, "no-engine.sock")
	r.Env = []string{"THE_KEY=wrong-key"}
	requireExit(r, r.Run("run", sweep("0.5")), 1, "key of model m was refused", "run the same command")
	r.Env = []string{"THE_KEY=right-key"}
	requireExit(r, r.Run("run", sweep("0.5"), "--slots", "1"), 1, "budget is spent", "Raise `budget`")
	requireExit(r, r.Run("run", sweep("10")), 0, "1 reused, 2 new")

	// A scratch run leaves the sweep's own alone, and reading needs no engine.
	requireExit(r, r.Run("run", sweep("10"), "--task", "t1"), 0, "Scratch run")
	r.Env = []string{"DOCKER_HOST=unix://" + r.Path("no-engine.sock")}
	got := statusOfRun(r, "s")
	if got.Valid != 3 || got.GivenUp != 0 || *got.SpentUSD != 3 || len(rig.JSONLines[progress.Status](r, "status")) != 2 {
		t.Errorf("got %+v", got)
	}
	requireExit(r, r.Run("attempts", "nothing"), 2, "nothing")
	requireExit(r, r.Run("trajectory", "s", "a", "t1", "7"), 2)
}

func TestCommandsShareTheFolderWithARun(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	gate := r.Gate()
	sweep := r.Sweep("s", 3, trivial, "agents: [{name: a, kind: builtin, model: m}]\nmodels: {m: {api: openai, model: scripted, base_url: '"+
		r.Model(func(mocksvc.ModelRequest) mocksvc.ModelReply {
			gate.Pass()
			return mocksvc.ModelReply{Text: "Done."}
		})+"'}}")
	// The viewer hosts the coordinator and is killed, so another process has to take over mid-attempt.
	ui, _ := serveViewer(r)
	run := r.Start("run", sweep, "--slots", "1")
	gate.Await(1)
	wait, watch := r.Start("wait", "s", "--json"), r.Start("watch", "s")
	follow := r.Start("trajectory", "s", "a", recordsOf(r, "s")[0].Task, "0", "--follow")
	r.Eventually("the trajectory has begun", func() bool { return strings.Contains(follow.Stdout(), "user") })
	ui.Kill()

	requireExit(r, r.Run("pause", "s"), 0, "paused")
	gate.Open()
	shown := follow.Wait().Stdout
	if strings.Count(shown, "Turn 1") != 1 || !strings.Contains(shown, "check ok (success): holds") {
		t.Errorf("the trajectory: %s", shown)
	}
	got := statusOfRun(r, "s")
	if got.State != "paused" || got.Valid != 1 || got.Running != 0 {
		t.Errorf("got %+v", got)
	}
	r.Must("resume", "s")
	for _, p := range []*rig.Process{run, wait, watch} {
		requireExit(r, p.Wait(), 0, "3/3 attempts")
	}

	var readers []*rig.Process
	for range 6 {
		readers = append(readers, r.Start("attempts", "s", "--json"))
	}
	for _, p := range readers {
		result := p.Wait()
		if result.Code != 0 || strings.Count(result.Stdout, `"status":"valid"`) != 3 || strings.Count(result.Stdout, "\n") != 3 {
			t.Errorf("got %+v", result)
		}
	}
	r.Must("delete", "s")
	requireExit(r, r.Run("status", "s"), 2)
}

func TestGivenUpCellsAreRetriedAndRunsCancelled(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var mended atomic.Bool
	writeTask(r, "t", trivial, "Hello.")
	writeSweep(r, r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if !q.IsProbe() && !mended.Load() {
			return mocksvc.ModelReply{Status: 500}
		}
		return mocksvc.ModelReply{Text: "Done."}
	}), "max_invalid: 1")
	requireExit(r, r.Run("run", "sweep.yaml"), 3, "1 cell given up")
	mended.Store(true)
	requireExit(r, r.Run("run", "sweep.yaml"), 3)
	requireExit(r, r.Run("run", "sweep.yaml", "--retry"), 0)

	id := strings.TrimSpace(r.Must("submit", "sweep.yaml"))
	shown := r.Must("status", id)
	if !strings.Contains(shown, "no process is working") || !strings.Contains(shown, "stopped") {
		t.Errorf("got %s", shown)
	}
	r.Must("cancel", id)
	requireExit(r, r.Run("wait", id), 3, "cancelled")
}
