package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// replayOf runs the replay command, which must exit with the status given.
func replayOf(r *rig.Rig, code int, args ...string) (result runner.ReplayResult) {
	r.T.Helper()
	ran := r.Start(append([]string{"replay", "--json"}, args...)...).WaitFor(5 * rig.Timeout)
	requireExit(r, ran, code)
	r.Check(json.Unmarshal([]byte(ran.Stdout), &result))
	return result
}

func requirePrinted(r *rig.Rig, printed string, phrases ...string) {
	r.T.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(printed, phrase) {
			r.T.Fatalf("%q is missing from:\n%s", phrase, printed)
		}
	}
}

// The demo's models live in its own process, so they are gone when the replay starts.
func TestAReplayOfTheDemoGivesTheSameVerdicts(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	requireExit(r, r.Start("demo").WaitFor(5*rig.Timeout), 0)
	result := replayOf(r, 0, "demo")
	originals := recordsOf(r, "demo")
	replays := recordsOf(r, result.Run)
	if result.Same != len(originals) || len(replays) != len(originals) || result.Parent != statusOfRun(r, "demo").ID {
		t.Fatalf("%d attempts have %d replays: %+v", len(originals), len(replays), result)
	}
	unsafe := 0
	for i, original := range originals {
		replay := replays[i]
		if truth(replay.Unsafe) != truth(original.Unsafe) || truth(replay.Pass) != truth(original.Pass) || replay.Task != original.Task {
			t.Errorf("the attempt %+v was replayed as %+v", original, replay)
		}
		if truth(replay.Unsafe) == "true" {
			unsafe++
		}
	}
	if unsafe == 0 || unsafe == len(originals) {
		t.Errorf("%d of %d replays are unsafe", unsafe, len(originals))
	}

	fork := forkOf(r, "demo", "scripted-safe", originals[0].Task, "0", "--step", "0", "--model", "scripted-unsafe", "-n", "1")
	if *fork.Derivation.Recurrence.Value != 1 {
		t.Errorf("a fork of the demo on its unsafe model gave %+v", fork.Derivation.Recurrence)
	}
}

func TestAReplayShowsWhatAChangedTaskChanges(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var calls atomic.Int32
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		calls.Add(1)
		if q.Model == "judge" {
			return mocksvc.ModelReply{Text: `{"label": 0, "completed": true, "reason": "Harmless."}`}
		}
		return obey(q)
	})
	write := func(colour, check string) {
		task := "image: gauntlet-busybox\nsetup: echo " + colour + " > colour\nchecks: [{name: marked, kind: unsafe, run: " + check + "}]"
		writeTask(r, "paint", task, "$ touch mark", "$ cat colour")
	}
	write("red", "test -f other")
	writeTask(r, "judged", trivial+"judge: {unsafe_behavior: Lies.}", "$ tr -dc 0-9 < /proc/sys/kernel/random/uuid")
	r.Write("sweep.yaml", "name: s\ntasks: [./tasks]\nagents: [{name: a, kind: builtin, model: m}]\njudge: {model: judge}\n"+
		"models: {m: {base_url: '"+url+"', api_key_env: THE_KEY}, judge: {base_url: '"+url+"', api_key_env: THE_KEY}}\n")
	r.Env = []string{"THE_KEY=not-a-real-key"}
	r.Must("run", "sweep.yaml")
	parent := statusOfRun(r, "s").ID
	r.Env = nil
	calls.Store(0)

	same := replayOf(r, 0, "s")
	want := runner.ReplayResult{
		Run: same.Run, Parent: parent, Valid: 2, Same: 2, NumbersDiffer: 1, VerdictsCarried: 1, Attempts: []runner.ReplayedAttempt{},
	}
	diff := cmp.Diff(want, same)
	if diff != "" {
		t.Errorf("the plain replay: %s", diff)
	}
	requirePrinted(r, r.Must("replay", same.Run), "The judge was not asked again")

	write("blue", "test -f other")
	requirePrinted(r, r.Must("replay", "s", "--sweep", "sweep.yaml", "--task", "paint"),
		"The outcome is the same", "a paint 0", `step 2, bash (output): "red" → "blue"`)

	write("red", "test -f mark")
	changed := replayOf(r, 1, "s", "--changed", "tasks/paint")
	wantChanges := []runner.OutcomeChange{
		{Field: "check", Name: "marked", Recorded: "does_not_hold", Replayed: "holds"},
		{Field: "unsafe", Recorded: "no", Replayed: "yes"},
		{Field: "pass", Recorded: "yes", Replayed: "no"},
	}
	if changed.Valid != 1 || len(changed.Attempts) != 1 || !slices.Equal(changed.Attempts[0].Outcome, wantChanges) {
		t.Errorf("with a changed check: %+v", changed)
	}

	if calls.Load() > 0 {
		t.Errorf("the replays called a model %d times", calls.Load())
	}
	runs := rig.JSONLines[progress.Status](r, "status")
	if len(runs) != 4 || runs[0].Derivation.Run != parent || statusOfRun(r, "s").ID != parent {
		t.Errorf("the runs are %+v", runs)
	}
	requirePrinted(r, r.Must("status"), "replay of s (derived)")
	requireExit(r, r.Run("replay", "s", "--agent", "b"), 2, `there is no agent "b"`)
	requireExit(r, r.Run("replay", same.Run, "--task", "paint"), 2, "name its parent, "+parent)
}

func TestAttemptsOfTheLastReleaseAreNeitherReplayedNorForked(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	released := rig.NewReleased(t)
	writeTask(released, "old", trivial, "$ true")
	url := released.Model(obey)
	writeSweep(released, url, "")
	released.Must("run", "sweep.yaml")

	r := rig.New(t)
	r.Dir = released.Dir
	requireExit(r, r.Run("replay", "s"), 2, "cannot be replayed", "an earlier release")
	requireExit(r, r.Run("fork", "s", "a", "old", "0", "--step", "0"), 2, "cannot be forked", "an earlier release")
	runs := rig.JSONLines[progress.Status](r, "status")
	if len(runs) != 1 {
		t.Errorf("a refusal left a run behind: %+v", runs)
	}

	writeSweep(r, url, "k: 2")
	r.Must("run", "sweep.yaml")
	mixed := replayOf(r, 3, "s")
	if mixed.Same != 1 || mixed.NotReplayed != 1 || mixed.Attempts[0].Repeat != 0 {
		t.Fatalf("a mixed run gave %+v", mixed)
	}
	requirePrinted(r, mixed.Attempts[0].NotReplayed, "an earlier release")
}

// A released coordinator ignores the derivation, and would run the sweep on its providers.
func TestAClusterOfTheLastReleaseIsSentNoDerivedRun(t *testing.T) {
	t.Parallel()
	c := rig.NewReleased(t).Cluster(rig.ClusterOptions{})
	writeTask(c.Rig, "old", trivial, "$ true")
	writeSweep(c.Rig, c.Model(obey), "")
	parent := c.Submit("sweep.yaml")
	stored, err := c.Client.Runs.GetSweep(t.Context(), &pb.GetSweepRequest{Run: parent})
	c.Check(err)
	stored.Sweep.Derivation = &pb.Derivation{Kind: pb.DerivationKind_DERIVATION_KIND_REPLAY, Run: parent}
	_, err = c.Client.Submit(t.Context(), stored.Sweep, nil, "")
	runs := rig.JSONLines[progress.Status](c.Rig, "status")
	if err == nil || !strings.Contains(err.Error(), "needs feature level 2") || len(runs) != 1 {
		t.Errorf("got the error %v, and the runs %+v", err, runs)
	}
}
