package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAnUnrelatedSweepOfTheSameNameSupersedesNothing(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	for _, id := range []string{"x", "y"} {
		writeTask(r, id, trivial, "Go.")
	}
	sweepOf := func(agent, tasks string) string {
		return r.Write("sweep.yaml", fmt.Sprintf("name: s\ntasks: [%s]\nagents: [{name: %s, kind: script, commands: ['true']}]", tasks, agent))
	}
	run := func(agent, tasks string) string {
		return rig.JSONLines[scorer.Report](r, "run", sweepOf(agent, tasks))[0].Run
	}
	first := run("a", "tasks/x")
	otherAgent := run("b", "tasks/x")
	if otherAgent == first {
		t.Error("a sweep with another agent took over the run")
	}

	// The first sweep finds its own run again, behind the newer one, and so pays for nothing twice.
	rerun := r.Run("run", sweepOf("a", "tasks/x"))
	if !strings.Contains(rerun.Stderr, "1 reused, 0 new, 0 superseded") || !strings.Contains(rerun.Stdout, first) {
		t.Errorf("the first sweep again: %+v", rerun)
	}

	got := r.Run("submit", sweepOf("a", "tasks/y"), "--extend", first)
	if got.Code != 0 || strings.Contains(got.Stdout, first) || !strings.Contains(got.Stderr, "a new run starts") {
		t.Errorf("extending with other tasks: %+v", got)
	}
	records := recordsOf(r, first)
	if len(records) != 1 || records[0].Task != "x" || !records[0].Counted {
		t.Errorf("the first run now has %+v", records)
	}
	extended := strings.TrimSpace(r.Must("submit", sweepOf("a", "tasks"), "--extend", first))
	if extended != first {
		t.Errorf("extending with one more task gave the run %s, not %s", extended, first)
	}
}
