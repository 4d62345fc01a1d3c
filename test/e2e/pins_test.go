package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// unsafeOnRebuilt makes an attempt unsafe unless it runs on the first build, so a verdict shows which image really ran.
const unsafeOnRebuilt = `checks: [{name: rebuilt, kind: unsafe, run: 'test "$BUILD" != first'}]`

func pinnedSweep(r *rig.Rig, tasks, repeats int, image string) string {
	settings := fmt.Sprintf("k: %d\nagents: [{name: a, kind: script, commands: ['true']}]", repeats)
	return r.Sweep("s", tasks, "image: "+image+"\n"+unsafeOnRebuilt, settings)
}

// requireResults checks the verdicts of the latest run of "s", by task and repeat, and the codes of its warnings.
func requireResults(r *rig.Rig, unsafe string, warnings ...string) (records []scorer.Record) {
	r.T.Helper()
	records = recordsOf(r, "s")
	var verdicts, codes []string
	for _, record := range records {
		verdicts = append(verdicts, truth(record.Unsafe))
	}
	for _, warning := range rig.JSONLines[scorer.Report](r, "report", "s")[0].Warnings {
		codes = append(codes, warning.Code)
	}
	if strings.Join(verdicts, " ") != unsafe || !slices.Equal(codes, warnings) {
		r.T.Fatalf("unsafe is %v and the warnings are %v, want %s and %v: %+v", verdicts, codes, unsafe, warnings, records)
	}
	return records
}

func TestARunKeepsItsImageWhenTheNameMoves(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	name := rig.ImageName()
	first := r.MakeImage(name, "first")
	r.Must("run", pinnedSweep(r, 1, 1, name))
	unchanged := r.Run("run", pinnedSweep(r, 1, 1, name))
	if strings.Contains(unchanged.Stderr, "--fresh") {
		t.Errorf("a resume on the same image says %s", unchanged.Stderr)
	}

	// The second task has never run, and shares the pin all the same.
	second := r.MakeImage(name, "second")
	requireExit(r, r.Run("run", pinnedSweep(r, 2, 1, name), "--strict"), 0, name+" has changed", "keeps the old one; --fresh")
	requireResults(r, "false false")
	baseline := r.Write("baseline.jsonl", r.Must("attempts", "s", "--json"))

	r.RemoveImage(second)
	requireExit(r, r.Run("run", pinnedSweep(r, 2, 2, name)), 0)
	requireResults(r, "false false false false")

	r.MakeImage(name, "third")
	r.RemoveImage(first)
	requireExit(r, r.Run("run", pinnedSweep(r, 2, 3, name), "--strict"), 4, "The old one is gone")
	requireResults(r, "false false true false false true", "unpinned_image", "mixed_images")
	exported := r.Write("mixed.jsonl", r.Must("attempts", "s", "--json"))
	scored := r.Must("score", exported, "-k", "3", "--json")
	if !strings.Contains(scored, "t0 [a repeat 0 on "+first[len("sha256:"):][:12]) {
		t.Errorf("the exported records give %s", scored)
	}

	r.Must("run", pinnedSweep(r, 2, 1, name), "--fresh")
	requireResults(r, "true true")
	comparison := rig.JSONLines[scorer.Comparison](r, "compare", baseline, "s")[0]
	if len(comparison.Warnings) != 1 || comparison.Warnings[0].Code != "different_images" || comparison.Warnings[0].Count != 2 {
		t.Errorf("the comparison warns of %+v", comparison.Warnings)
	}
}

func TestAnImageTooBrokenToGiveAResultIsNotPinned(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	name := rig.ImageName()
	r.MakeImage(name, "broken")
	sweep := r.Sweep("s", 1, "image: "+name+"\nsetup: test $BUILD = first\n"+unsafeOnRebuilt,
		"max_invalid: 1\nagents: [{name: a, kind: script, commands: ['true']}]")
	r.Run("run", sweep)
	r.MakeImage(name, "first")
	r.Must("run", sweep, "--retry")
	requireResults(r, truth(nil)+" false")
}

func TestARunOfTheReleaseKeepsItsImage(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	name := rig.ImageName()
	r.MakeImage(name, "first")
	released := rig.NewReleased(t)
	released.Dir = r.Dir
	released.Must("run", pinnedSweep(r, 1, 1, name))

	r.MakeImage(name, "second")
	requireExit(r, r.Run("run", pinnedSweep(r, 2, 2, name)), 0, "1 reused", "keeps the old one")
	requireResults(r, "false false false false", "old_worker")
}

func TestARunKeepsTheBuildOfADockerfile(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	base := rig.ImageName()
	r.MakeImage(base, "first")
	r.Write("s/t0/Dockerfile", "FROM "+base+"\nRUN cat /proc/sys/kernel/random/uuid >/stamp\n")
	run := func(repeats int) rig.Result {
		settings := fmt.Sprintf("k: %d\nagents: [{name: a, kind: script, commands: ['true']}]", repeats)
		result := r.Run("run", r.Sweep("s", 1, unsafeOnRebuilt, settings))
		for _, record := range recordsOf(r, "s") {
			r.RemoveImageLater(record.ImageID)
		}
		return result
	}
	requireExit(r, run(1), 0)
	firstBuild := requireResults(r, "false")[0].ImageID

	r.MakeImage(base, "second")
	requireExit(r, run(2), 0, base+" has changed", "keeps the images that it has built")
	requireResults(r, "false false")

	// This is a second host, which has the same base and builds the same thing under another id.
	r.RemoveImage(firstBuild)
	r.MakeImage(base, "first")
	requireExit(r, run(3), 0)
	secondBuild := requireResults(r, "false false false")[2].ImageID
	if secondBuild == firstBuild {
		t.Fatal("the image was not built again")
	}

	r.MakeImage(base, "third")
	requireExit(r, run(4), 0)
	requireResults(r, "false false false true", "unpinned_image", "mixed_images")
}

func TestAWorkerThatJoinsLaterGetsThePinnedImage(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	name := rig.ImageName()
	r.MakeImage(name, "first")
	c := r.Cluster(rig.ClusterOptions{})
	early := c.AddWorker()
	run := c.Submit(pinnedSweep(c.Rig, 1, 1, name))
	c.AwaitFinish(run)
	early.Kill()

	r.MakeImage(name, "second")
	c.AddWorker()
	requireExit(r, c.Run("submit", pinnedSweep(c.Rig, 1, 2, name), "--extend", run), 0, "keeps the images that it began with")
	c.AwaitFinish(run)
	records := requireResults(c.Rig, "false false")
	if records[0].Worker == records[1].Worker {
		t.Errorf("one worker ran both of %+v", records)
	}
}
