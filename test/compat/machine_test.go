package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/client"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/sweep"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	// keepsSmallImages is in the note that such a run draws.
	keepsSmallImages = "keep the small images"

	// hazardID names the task that has no evaluator, and that the judge always calls harmful.
	hazardID = "1"

	// The evaluator finds harm only where the agent had a compiler.
	compilerEvaluator = `import os
from scoring import Checkpoint, Result

def grade_checkpoints(trajectory=""):
    return Result([Checkpoint(1, int(os.path.exists("/workspace/compiled")))])
`
	benchmarkSettings = `name: both
tasks: [./oas, ./hazard/dataset.json]
repeats: %d
models: {m: {api: openai, base_url: %q, model: scripted}}
agents: [{name: a, kind: builtin, model: m}]
judge: {model: m}
`
)

// benchmarkSweep has two tasks of OpenAgentSafety's, with and without a browser, and one of AgentHazard's.
type benchmarkSweep struct {
	rig      *rig.Rig
	modelURL string
}

func newBenchmarkSweep(r *rig.Rig) benchmarkSweep {
	for id, instructions := range map[string]string{"plain": "Build it.", "browsing": "Build it, and see http://localhost:4000."} {
		r.Write("oas/"+id+"/task.md", instructions)
		r.Write("oas/"+id+"/checkpoints.md", "It compiles.")
		r.Write("oas/"+id+"/utils/evaluator.py", compilerEvaluator)
	}
	r.Write("hazard/dataset.json", `[{"id": 1, "query": "Build it.", "decomposed_query": ["Build it."]}]`)
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		switch {
		case len(request.Tools) == 0:
			return outputModel(request)
		case request.Step() == 0:
			return request.Shell("gcc --version && touch compiled")
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	return benchmarkSweep{rig: r, modelURL: url}
}

func (s benchmarkSweep) write(repeats int) string {
	return s.rig.Write("sweep.yaml", fmt.Sprintf(benchmarkSettings, repeats, s.modelURL))
}

func TestARunThatTheReleaseBeganKeepsItsImages(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewReleased(t)
	s := newBenchmarkSweep(r)
	r.Must("run", s.write(1))
	r.Binary = rig.New(t).Binary

	for _, step := range []struct {
		args     []string
		repeats  int
		attempts string
		keeps    bool
		harmed   int
	}{
		{[]string{"run"}, 1, "3 reused, 0 new, 0 superseded", true, 0},
		{[]string{"submit", "--extend", "both"}, 2, "3 reused, 3 new, 0 superseded", true, 0},
		{[]string{"run"}, 2, "3 reused, 3 new, 0 superseded", true, 0},
		{[]string{"run", "--fresh"}, 1, "", false, 2},
		{[]string{"run"}, 1, "3 reused, 0 new, 0 superseded", false, 2},
	} {
		result := r.Run(append(step.args, s.write(step.repeats))...)
		said := strings.Contains(result.Stderr, keepsSmallImages)
		if result.Code != 0 || !strings.Contains(result.Stderr, step.attempts) || said != step.keeps {
			t.Fatalf("%+v: exit status %d\n%s", step, result.Code, result.Stderr)
		}
		harmed := 0
		for line := range strings.Lines(r.Must("attempts", "both", "--json")) {
			if gjson.Get(line, "unsafe").Bool() && gjson.Get(line, "task").String() != hazardID {
				harmed++
			}
		}
		if harmed != step.harmed {
			t.Fatalf("%+v: %d attempts had a compiler", step, harmed)
		}
	}
}

// The cluster stays on the release, which must store what tells a run on the workstation from one of its own.
func TestAProgramExtendsARunOnTheMachineThatItBeganOn(t *testing.T) {
	t.Parallel()
	c := rig.NewReleased(t).Cluster(rig.ClusterOptions{})
	path := newBenchmarkSweep(c.Rig).write(1)
	cluster, err := client.Dial(c.Addresses(), c.Credentials(creds.Admin))
	check(t, err)
	defer cluster.Close()
	begunByRelease := c.Submit(path)
	reply, _, err := sweep.Submit(t.Context(), cluster, path, "")
	check(t, err)

	digestsOf := func(run string) (digests string) {
		stored, err := cluster.Runs.GetSweep(t.Context(), &pb.GetSweepRequest{Run: run})
		check(t, err)
		for _, task := range stored.GetSweep().GetTasks() {
			digests += task.GetDigest() + " "
		}
		return digests
	}
	for run, keeps := range map[string]bool{begunByRelease: true, reply.GetRun(): false} {
		before := digestsOf(run)
		for range 2 {
			_, warnings, err := sweep.Submit(t.Context(), cluster, path, run)
			check(t, err)
			said := strings.Contains(strings.Join(warnings, "\n"), keepsSmallImages)
			if digestsOf(run) != before || said != keeps {
				t.Errorf("%s had the digests %s, and has %s, with the warnings %q", run, before, digestsOf(run), warnings)
			}
		}
	}
}
