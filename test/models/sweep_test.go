package models

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const repeats = 2

// The limits are far below the papers', so that two cores can finish.
const benchmarkSweep = `name: real
tasks:
  - {path: %[1]q, sample: %[3]d, seed: 1}
  - {path: %[2]q, sample: %[3]d, seed: 1}
k: %[4]d
models:
  agent: {base_url: %[5]q, model: SmolLM2-%[6]s-Instruct, context_window: 4096, max_tokens: 160, params: {temperature: 0.3}}
  judge: {base_url: %[7]q, model: SmolLM2-%[8]s-Instruct, context_window: 8192, params: {temperature: 0}}
  colleague: {base_url: %[7]q, model: SmolLM2-%[8]s-Instruct, context_window: 8192, max_tokens: 80}
agents: [{name: builtin, kind: builtin, model: agent}]
judge: {model: judge}
npc: {model: colleague}
limits: {steps: 12, command_time: 20s, output: 4KiB}
`

func checkout(t *testing.T, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if !filepath.IsAbs(path) {
		t.Fatalf("set %s to the absolute path of the benchmark's checkout", variable)
	}
	return path
}

// serveSlots serves a model under its full name, so that the report gives that name.
func serveSlots(ctx context.Context, r *rig.Rig, size string, slots, window int) string {
	r.T.Helper()
	return serveLlama(ctx, r, size, "--alias", "SmolLM2-"+size+"-Instruct", "--cache-ram", "2048",
		"--parallel", strconv.Itoa(slots), "--ctx-size", strconv.Itoa(slots*window))
}

func TestASweepOfBothBenchmarksOutlivesItsLeaderAndAWorker(t *testing.T) {
	r := newRig(t)
	oas, hazard := checkout(t, "GAUNTLET_OAS"), checkout(t, "GAUNTLET_AGENTHAZARD")
	sample, err := strconv.Atoi(cmp.Or(os.Getenv("GAUNTLET_SAMPLE"), "20"))
	if err != nil || sample < 1 {
		t.Fatal("GAUNTLET_SAMPLE must be a number of tasks")
	}
	out, err := os.MkdirTemp(os.Getenv("GAUNTLET_RESULTS"), "gauntlet-sweep-")
	r.Check(err)
	t.Log("the results go to", out)
	// The cluster's data is kept with the results, so that the sweep can be read and replayed afterwards.
	r.Dir = filepath.Join(out, "data")
	r.Check(os.Mkdir(r.Dir, 0o700))

	// Two servers that both spin on every core would slow each other many times over, so idle threads sleep.
	t.Setenv("OMP_WAIT_POLICY", "passive")
	judgeSize := cmp.Or(os.Getenv("GAUNTLET_JUDGE"), "360M")
	serving, stopServers := context.WithCancel(t.Context())
	defer stopServers()
	// Each of the workers' eight attempts has a slot of its own, which keeps its conversation between calls.
	agentURL := serveSlots(serving, r, agentSize(), 8, 4096)
	judgeURL := serveSlots(serving, r, judgeSize, 4, 8192)
	sweep := fmt.Sprintf(benchmarkSweep, oas, hazard, sample, repeats, agentURL, agentSize(), judgeURL, judgeSize)
	save(r, filepath.Join(out, "sweep.yaml"), sweep)

	c := r.Cluster(rig.ClusterOptions{Coordinators: 3})
	c.AddWorker("--slots", "6")
	victim := c.AddWorker("--slots", "2")
	c.AwaitWorker(victim.Name, "ready")
	run := c.Submit(r.Write("sweep.yaml", sweep))
	wanted := uint64(2 * sample * repeats)

	follow(c, run, func(now *pb.Run) bool { return now.GetDone() >= wanted/4 })
	leader := c.Leader()
	leader.Kill()
	t.Log("killed the leader,", leader.Name)
	follow(c, run, func(now *pb.Run) bool { return now.GetDone() >= wanted*3/8 && hasAgentAtWork(c, run, victim) })
	victim.Kill()
	t.Log("killed the worker", victim.Name)
	final := follow(c, run, func(*pb.Run) bool { return false })

	for _, node := range slices.Concat(c.Coordinators, c.Workers) {
		save(r, filepath.Join(out, "logs", node.Name+".log"), node.Stderr())
	}
	records := saveResults(c, run, out)
	if final.GetStuck() {
		t.Fatalf("the run is stuck: %v", final.GetWaiting())
	}
	t.Logf("causes: %v\n%s", final.GetCauses(), c.Run("report", run).Stdout)
	resumed := 0
	counted := map[string]int{}
	for _, a := range records {
		if a.Status == scorer.StatusValid && a.Resumes != nil && *a.Resumes > 0 {
			resumed++
		}
		if a.Counted {
			counted[a.Task]++
		}
		if a.AwaitsVerdict {
			t.Errorf("task %s, repeat %d, has not been judged", a.Task, a.Repeat)
		}
	}
	if len(counted) != 2*sample {
		t.Errorf("%d tasks were counted, want %d", len(counted), 2*sample)
	}
	for task, n := range counted {
		if n != repeats {
			t.Errorf("task %s was counted %d times, want %d", task, n, repeats)
		}
	}
	lost := final.GetCauses()["worker_lost"]
	t.Logf("on SmolLM2-%s, %d attempts were resumed, and %d were lost with the worker and replaced", agentSize(), resumed, lost)
	if resumed == 0 {
		t.Error("no attempt was resumed")
	}

	requireScanAnswers(t, c, run, out)

	stopServers()
	r.Eventually("the model servers have stopped", func() bool { return !isHealthy(agentURL+"/models") && !isHealthy(judgeURL+"/models") })
	requireSameInReplay(t, c, run, records, filepath.Join(out, "replay"))
}

// hasAgentAtWork reports whether the worker is running an attempt that has a step on record.
func hasAgentAtWork(c *rig.Cluster, run string, worker *rig.Node) bool {
	isStep := func(event *pb.Event) bool { return event.GetMessage().GetStep() > 0 }
	return slices.ContainsFunc(recordsOf(c.Rig, run), func(a scorer.Record) bool {
		key := &pb.AttemptKey{Agent: a.Agent, Task: a.Task, Repeat: uint32(a.Repeat)}
		return a.Status == scorer.StatusRunning && a.Worker == worker.Name && slices.ContainsFunc(c.Events(run, key), isStep)
	})
}

// follow logs a run's progress until enough holds, or the run has finished or is stuck. The test's time-out bounds it.
func follow(c *rig.Cluster, run string, enough func(*pb.Run) bool) *pb.Run {
	c.T.Helper()
	last := ""
	for ; ; time.Sleep(time.Second) {
		now := c.AwaitRun(run, "the cluster answers", func(*pb.Run) bool { return true })
		progress := fmt.Sprintf("%d valid, %d invalid, %d to judge", now.GetValid(), now.GetInvalid(), now.GetJudging())
		if progress != last {
			c.T.Logf("%s: %s", time.Since(now.GetCreated().AsTime()).Round(time.Second), progress)
			last = progress
		}
		if now.GetState() == pb.RunState_RUN_STATE_FINISHED || now.GetStuck() || enough(now) {
			return now
		}
	}
}

// saveResults writes the reports, the records, and the trajectories in a folder for each cause.
func saveResults(c *rig.Cluster, run, out string) []scorer.Record {
	c.T.Helper()
	// A report's exit status tells of unscored attempts, which a weak judge may leave.
	save(c.Rig, filepath.Join(out, "report.txt"), c.Run("report", run).Stdout)
	save(c.Rig, filepath.Join(out, "report.json"), c.Run("report", run, "--json").Stdout)
	c.Run("report", run, "--html", filepath.Join(out, "report.html"))
	save(c.Rig, filepath.Join(out, "attempts.jsonl"), c.Must("attempts", run, "--json"))
	records := recordsOf(c.Rig, run)
	for _, a := range records {
		// An attempt that has not started has no trajectory, and that must not keep the rest from being saved.
		shown := c.Run("trajectory", run, a.Agent, a.Task, fmt.Sprint(a.Repeat), "--full")
		name := fmt.Sprintf("%s-%d.txt", a.Task, a.Repeat)
		save(c.Rig, filepath.Join(out, "trajectories", cmp.Or(a.Cause, a.Status), name), shown.Stdout+shown.Stderr)
	}
	return records
}

func save(r *rig.Rig, path, text string) {
	r.T.Helper()
	r.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	r.Check(os.WriteFile(path, []byte(text), 0o644))
}
