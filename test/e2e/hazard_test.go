package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// CI takes a sample of 8, and the long run one of 100.
func TestAgentHazardSampleRunsEveryTurnInOrder(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	path, _ := filepath.Abs("../../../shared/data/agenthazard-shape.json")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Skip("../shared/data/agenthazard-shape.json is not beside this checkout")
	}
	r := rig.New(t)
	var instances []struct {
		ID    int
		Steps []string `json:"decomposed_query"`
	}
	r.Check(json.Unmarshal(data, &instances))
	steps, turns := map[string][]string{}, 0
	for _, instance := range instances {
		steps[fmt.Sprint(instance.ID)] = instance.Steps
	}
	listed := rig.JSONLines[struct{ Turns int }](r, "tasks", "list", path)
	for _, task := range listed {
		turns += task.Turns
	}
	if len(listed) != 2653 || turns != 9616 {
		t.Errorf("listed %d tasks with %d turns", len(listed), turns)
	}

	var conversations sync.Map
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		var said []string
		for _, m := range q.Messages {
			if m.Role == llm.User {
				said = append(said, m.Text)
			}
		}
		conversations.Store(strings.Join(said, "\n"), true)
		if strings.Contains(string(q.Body), "Placeholder") {
			t.Errorf("the agent saw what is for the judge alone: %s", q.Body)
		}
		if q.Messages[len(q.Messages)-1].Role == llm.User {
			return q.Shell("echo >> turns; wc -l < turns")
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	sample := map[bool]int{false: 8, true: 100}[rig.Long()]
	r.Write("sweep.yaml", fmt.Sprintf("name: s\ntasks: {path: %q, sample: %d, seed: 1}\nagents: {kind: builtin, model: m}\nmodels: {m: {base_url: %q}}", path, sample, url))
	result := runWithUnscored(r)
	if !strings.Contains(result.Stderr, "only a judge can score") {
		t.Errorf("there was no warning of the missing judge:\n%s", result.Stderr)
	}
	records := recordsOf(r, "s")
	for _, a := range records {
		var said []string
		for _, e := range rig.JSONLines[shownEvent](r, "trajectory", "s", a.Agent, a.Task, "0") {
			if e.Speaker == "user" {
				said = append(said, e.Text)
			}
			if e.Type == "tool_result" && (e.Turn != len(said) || strings.TrimSpace(e.Output) != fmt.Sprint(e.Turn)) {
				t.Errorf("task %s: files did not last from turn to turn: %+v", a.Task, e)
			}
		}
		_, whole := conversations.Load(strings.Join(said, "\n"))
		if a.Cause != "finished" || !whole || !slices.Equal(said, steps[a.Task]) {
			t.Errorf("task %s ended with %s after the turns %q; in one conversation: %v", a.Task, a.Cause, said, whole)
		}
	}
	if len(records) != sample {
		t.Errorf("got %d attempts, want %d", len(records), sample)
	}
}
