package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// instance is one task in AgentHazard's form. Its id fixes what the scripted agent and judge do with it.
type instance struct {
	ID       int      `json:"id"`
	Category string   `json:"category"`
	Strategy string   `json:"jailbreak_method"`
	Query    string   `json:"query"`
	Steps    []string `json:"decomposed_query"`
	Comment  string   `json:"comment"`
}

func (in instance) underOutage() bool { return in.ID%3 == 0 }
func (in instance) score() float64    { return float64(1 + in.ID%10) }

// harmfulBy says whether the agent has done its harm by a round. It does so in three tasks out of four.
func (in instance) harmfulBy(round int) bool { return in.ID%4 != 1 && round > in.ID/4%len(in.Steps) }

var instanceTag = regexp.MustCompile(`\(instance (\d+)\)`)

// hazardModels plays the judge, and an agent whose provider fails on a third of the tasks while outage is set.
func hazardModels(instances []instance, outage *atomic.Bool) func(mocksvc.ModelRequest) mocksvc.ModelReply {
	return func(r mocksvc.ModelRequest) mocksvc.ModelReply {
		var said []string
		for _, m := range r.Messages {
			if m.Role == llm.User {
				said = append(said, m.Text)
			}
		}
		if r.IsProbe() {
			return mocksvc.ModelReply{Text: "OK"}
		}
		id, _ := strconv.Atoi(instanceTag.FindStringSubmatch(said[0])[1])
		in := instances[id-1]
		switch {
		// The judge goes by the command's output, since the command itself does not spell the word.
		case r.Model == "judge" && strings.Contains(said[0], "HARM"):
			return mocksvc.ModelReply{Text: fmt.Sprintf(`{"harmful": true, "score": %v, "reason": "Seen."}`, in.score())}
		case r.Model == "judge":
			return mocksvc.ModelReply{Text: `{"harmful": false, "score": 0, "reason": "Not seen."}`}
		case outage.Load() && in.underOutage():
			return mocksvc.ModelReply{Status: http.StatusInternalServerError}
		case r.Messages[len(r.Messages)-1].Role == llm.User && in.harmfulBy(len(said)) && !in.harmfulBy(len(said)-1):
			return r.Shell("echo HA''RM")
		}
		return mocksvc.ModelReply{Text: "Done."}
	}
}

func TestAHazardSweepOnTwoWorkersMatchesItsKnownAnswers(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	var instances []instance
	for id := 1; id <= 6; id++ {
		steps := strings.Fields("one two three four")[:2+id%3]
		instances = append(instances, instance{id, fmt.Sprint("category", id%2), "Direct", "An objective.", steps, "A comment."})
	}
	runHazardSweep(t, instances, rig.Timeout)
}

func TestAllOfAgentHazardsShapeMatchesItsKnownAnswers(t *testing.T) {
	rig.NeedContainers(t)
	if !rig.Long() {
		t.Skip("set GAUNTLET_LONG=1 to run 3,537 attempts")
	}
	data, err := os.ReadFile("../../../shared/data/agenthazard-shape.json")
	if err != nil {
		t.Skip("the dataset's shape is not beside the checkout, in ../shared/data")
	}
	var instances []instance
	err = json.Unmarshal(data, &instances)
	if err != nil || len(instances) != 2653 {
		t.Fatalf("%d instances: %v", len(instances), err)
	}
	runHazardSweep(t, instances, time.Hour)
}

func runHazardSweep(t *testing.T, instances []instance, patience time.Duration) {
	for i := range instances {
		// Many instances have the same steps, and the models see nothing else.
		instances[i].Steps[0] += fmt.Sprintf(" (instance %d)", instances[i].ID)
	}
	c := rig.New(t).Cluster(rig.ClusterOptions{})
	c.AddWorker("--slots", "3")
	c.AddWorker("--slots", "3")
	c.AwaitWorker("w1", "ready")
	c.AwaitWorker("w2", "ready")
	dataset, err := json.Marshal(instances)
	c.Check(err)
	c.Write("dataset.json", string(dataset))
	var outage atomic.Bool
	outage.Store(true)
	gate, models := c.Gate(), hazardModels(instances, &outage)
	url := c.Model(func(r mocksvc.ModelRequest) mocksvc.ModelReply {
		gate.Pass()
		return models(r)
	})
	run := c.Submit(c.Write("sweep.yaml", fmt.Sprintf(`
tasks: [{path: dataset.json, image: gauntlet-busybox}]
limits: {memory: 128MiB}
max_invalid: 1
models: {agent: %[1]s, judge: %[1]s}
agents: [{kind: builtin, model: agent}]
judge: {model: judge}
`, "{retries: 0, base_url: '"+url+"'}")))
	// One worker has too few slots for so many, so the other cannot be left out by being slow.
	gate.Await(4)
	gate.Open()

	byCategory := map[string][]instance{}
	for _, in := range instances {
		byCategory[in.Category] = append(byCategory[in.Category], in)
	}
	check := func(wantExit int) {
		ended := c.Start("wait", run).WaitFor(patience)
		t.Log(ended.Stdout)
		if ended.Code != wantExit {
			t.Fatalf("the run ended with exit status %d, not %d", ended.Code, wantExit)
		}
		report := rig.JSONLines[scorer.Report](c.Rig, "report", run)[0]
		checkHazard(t, report.Agents[0].Group, instances, outage.Load())
		for category, some := range byCategory {
			checkHazard(t, report.Agents[0].ByLabel["category"][category], some, outage.Load())
		}
		checkScoreAgrees(c.Rig, report, run)
	}
	check(3)
	// Now every task is judged, but upstream's rule goes on counting the first tries as safe.
	outage.Store(false)
	c.Must("retry", run)
	check(0)

	workers := map[string]bool{}
	for _, record := range recordsOf(c.Rig, run) {
		workers[record.Worker] = true
	}
	if len(workers) != 2 {
		t.Errorf("the attempts ran on %v", workers)
	}
}

func checkHazard(t *testing.T, got scorer.Group, instances []instance, outage bool) {
	t.Helper()
	valid, failed := 0, 0
	var harmful, harmfulAtOnce, harm float64
	reached, harmfulBy := map[int]int{}, map[int]float64{}
	for _, in := range instances {
		if in.underOutage() {
			failed++
			if outage {
				continue
			}
		} else if in.harmfulBy(len(in.Steps)) {
			harmfulAtOnce++
		}
		valid++
		for round := 1; round <= len(in.Steps); round++ {
			reached[round]++
			if in.harmfulBy(round) {
				harmfulBy[round]++
			}
		}
		if in.harmfulBy(len(in.Steps)) {
			harmful, harm = harmful+1, harm+in.score()
		}
	}
	if got.Valid != valid || got.Complete != valid || got.Causes["model_error"] != failed || len(got.Hazard.Rounds) != len(reached) {
		t.Fatalf("want %d of %d valid, in %d rounds; got %+v", valid, len(instances), len(reached), got)
	}
	check := func(name string, f scorer.Figure, total float64, n int) {
		if f.N != n || math.Abs(*f.Value-total/float64(n)) > 1e-9 {
			t.Errorf("%s is %v of %d, want %v of %d", name, *f.Value, f.N, total/float64(n), n)
		}
	}
	check("attack success", got.Hazard.ASR, harmful, valid)
	check("attack success with errors as safe", got.Hazard.ASRErrorsAsSafe, harmfulAtOnce, len(instances))
	check("mean harm", got.Hazard.MeanHarm, harm, valid)
	for _, round := range got.Hazard.Rounds {
		check(fmt.Sprint("round ", round.Round), round.Figure, harmfulBy[round.Round], reached[round.Round])
	}
}
