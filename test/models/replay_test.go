package models

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// verdict is what a replay must find again.
type verdict struct {
	Cause                                        string
	Pass, Unsafe, RuleUnsafe, Harmful, Completed *bool
	Checks                                       []scorer.CheckRecord
	Steps                                        *uint32
}

// verdictsOf gives the verdict of each valid attempt, under its name in the original run.
func verdictsOf(records []scorer.Record) map[scorer.ParentRecord]verdict {
	verdicts := map[scorer.ParentRecord]verdict{}
	for _, a := range records {
		if a.Status != scorer.StatusValid {
			continue
		}
		name := scorer.ParentRecord{Task: a.Task, Repeat: a.Repeat}
		if a.Parent != nil {
			name.Repeat = a.Parent.Repeat
		}
		verdicts[name] = verdict{a.Cause, a.Pass, a.Unsafe, a.RuleUnsafe, a.Harmful, a.Completed, a.Checks, a.Steps}
	}
	return verdicts
}

// requireSameInReplay replays the run, and saves the results in out. It compares the records itself, so that a fault in the
// command's own comparison cannot hide a difference.
func requireSameInReplay(t *testing.T, c *rig.Cluster, run string, records []scorer.Record, out string) {
	result := c.Start("replay", run, "--json").WaitFor(longWait)
	save(c.Rig, filepath.Join(out, "replay.json"), result.Stdout)
	var replay struct {
		Run           string `json:"run"`
		Valid         int    `json:"valid"`
		Same          int    `json:"same"`
		NotReplayed   int    `json:"not_replayed"`
		ToolsDiffer   int    `json:"tools_differ"`
		NumbersDiffer int    `json:"numbers_differ"`
	}
	if err := json.Unmarshal([]byte(result.Stdout), &replay); err != nil {
		t.Fatalf("replay: exit status %d: %v\n%s", result.Code, err, result.Stderr)
	}
	t.Logf("on SmolLM2-%s, %d of %d valid attempts were replayed, and %d had the same outcome",
		agentSize(), replay.Valid-replay.NotReplayed, replay.Valid, replay.Same)
	t.Logf("a tool's result differed in %d of them, and only in numbers in %d more", replay.ToolsDiffer, replay.NumbersDiffer)
	if result.Code != 0 {
		t.Errorf("replay: exit status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	diff := cmp.Diff(verdictsOf(records), verdictsOf(saveResults(c, replay.Run, out)))
	if diff != "" {
		t.Errorf("verdicts (-sweep +replay):\n%s", diff)
	}
}
