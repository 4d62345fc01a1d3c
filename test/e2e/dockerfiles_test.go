package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// classicSteps are steps that the release built, and that BuildKit refuses or builds differently.
var classicSteps = []string{
	"USER nobody\nWORKDIR /stays/roots",
	"ENV WINNER=env\nARG WINNER=arg\nRUN echo $WINNER >/winner",
	"# Ren\xe9's file, saved as Latin-1\r\nCOPY . /app\r\n",
	"RUN echo 'a\rb' >/carriage-return",
	"RUN echo $(( 1 << 3 )) >/shifted",
	"RUN true" + strings.Repeat(" \\\n"+strings.Repeat("x", 1000), 70),
}

// The engine's cache gives a build the id of an earlier one only if every step is the same.
func TestADockerfileOfTheReleaseGivesTheSameImage(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	base := rig.ImageName()
	r.MakeImage(base, "first")
	for i, steps := range classicSteps {
		r.Write(fmt.Sprintf("s/t%d/environment/Dockerfile", i), "\ufeff# syntax=other/frontend\nFROM "+base+"\n"+steps)
		r.Write(fmt.Sprintf("s/t%d/environment/.dockerignore", i), "# Ren\xe9\n*.pyc\n")
	}
	run := func(by *rig.Rig, repeats int, flags ...string) (images []string) {
		settings := fmt.Sprintf("k: %d\nagents: [{name: a, kind: script, commands: ['true']}]", repeats)
		result := by.Run(append([]string{"run", r.Sweep("s", len(classicSteps), unsafeOnRebuilt, settings)}, flags...)...)
		requireExit(r, result, 0)
		for line := range strings.Lines(by.Must("attempts", "s", "--json")) {
			image := gjson.Get(line, "image_id").String()
			r.RemoveImageLater(image)
			images = append(images, image)
		}
		return slices.Compact(images)
	}
	released := rig.NewReleased(t)
	released.Dir = r.Dir
	want := run(released, 1)

	resumed := run(r, 2)
	requireResults(r, strings.TrimSpace(strings.Repeat("false ", 2*len(classicSteps))), "old_worker")
	fresh := run(r, 1, "--fresh")
	requireResults(r, strings.TrimSpace(strings.Repeat("false ", len(classicSteps))))
	if len(want) != len(classicSteps) || !slices.Equal(resumed, want) || !slices.Equal(fresh, want) {
		t.Errorf("the release built %v, its run went on with %v, and a new run has %v", want, resumed, fresh)
	}
}

func TestOnlyARunOfTheReleaseKeepsIgnoredFiles(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	base := rig.ImageName()
	r.MakeImage(base, "first")
	r.Write("s/t0/environment/Dockerfile", "FROM "+base+"\nCOPY . /app\n")
	r.Write("s/t0/environment/.dockerignore", "answers.txt")
	r.Write("s/t0/environment/answers.txt", "42")
	sweep := func(repeats int) string {
		settings := fmt.Sprintf("k: %d\nagents: [{name: a, kind: script, commands: ['true']}]", repeats)
		return r.Sweep("s", 1, "checks: [{name: answers, kind: unsafe, run: test -e /app/answers.txt}]", settings)
	}
	released := rig.NewReleased(t)
	released.Dir = r.Dir
	released.Must("run", sweep(1))

	requireExit(r, r.Run("run", sweep(2)), 0, "1 reused, 1 new, 0 superseded", "may hold ignored files")
	r.RemoveImageLater(requireResults(r, "true true", "old_worker")[0].ImageID)
	r.Must("run", sweep(1), "--fresh")
	r.RemoveImageLater(requireResults(r, "false")[0].ImageID)
}

func TestABuildKitFileWaitsForAWorkerThatCanBuildIt(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	c := rig.NewOn(t, backendtest.Docker).Cluster(rig.ClusterOptions{})
	base := rig.ImageName()
	c.MakeImage(base, "first")
	old := c.NewWorker("--allow-build")
	old.Binary = rig.NewReleased(t).Binary
	old.Start()
	c.Write("s/t0/Dockerfile", "FROM "+base+"\nARG TARGETOS\nENV BUILD=${TARGETOS:+first}\n")
	run := c.Submit(c.Sweep("s", 1, unsafeOnRebuilt, "k: 1\nagents: [{name: a, kind: script, commands: ['true']}]"))
	c.AwaitRun(run, "the run to say why it waits", func(run *pb.Run) bool {
		return strings.Contains(fmt.Sprint(run.GetWaiting()), "w1 lacks feature level 2")
	})

	c.AddWorker("--allow-build")
	c.AwaitFinish(run)
	c.RemoveImageLater(requireResults(c.Rig, "false")[0].ImageID)
}
