package validate

import (
	"slices"
	"testing"

	"github.com/gauntlet-grid/gauntlet/test/faults/internal/history"
)

// sound has a recorded run, whose first lease expired and was topped up, and a run on real workers, whose attempt was resumed.
func sound() *history.History {
	first, second := history.Key{Run: "r1", Task: "t"}, history.Key{Run: "r1", Task: "t", Repeat: 1}
	lost := history.Attempt{Key: first, Ended: true, Cause: "worker_lost", Events: 1, Marks: []string{"a0"}}
	kept := history.Attempt{Key: second, Ended: true, Valid: true, Cause: "finished", Detail: "b", Events: 2, Marks: []string{"b0", "b1"}}
	scripted := history.Attempt{Key: history.Key{Run: "r2", Task: "t"}, Ended: true, Valid: true, Events: 4, Marks: []string{"start", "", "step", "end"}}
	scripted.Resumes = 1
	cutOff := history.Attempt{Key: scripted.Key, Ended: true, Cause: "worker_lost", Events: 2}
	run := func(id string, script []string, attempts ...history.Attempt) history.Run {
		return history.Run{ID: id, Tasks: []string{"t"}, Repeats: 1, Finished: true, StatusValid: 1, ReportValid: 1, Script: script, Attempts: attempts}
	}
	return &history.History{
		Leases: []history.Lease{
			{Key: first, Token: "1", Nonce: "a", Marks: []string{"a0", "a1"}, Acked: 1, Late: true, Answer: history.Fenced},
			{Key: second, Token: "2", Nonce: "b", Marks: []string{"b0", "b1"}, Acked: 2, Answer: history.Done},
		},
		Sightings:  []history.Attempt{lost, kept, cutOff},
		Runs:       []history.Run{run("r1", nil, lost, kept), run("r2", []string{"start", "step", "end"}, scripted)},
		RunsListed: 2,
		Replicas:   []history.Replica{{Name: "c1", Index: 9, Hash: "x"}, {Name: "c2", Index: 9, Hash: "x"}},
	}
}

func TestEachBrokenPromiseIsCaught(t *testing.T) {
	violations := Check(sound())
	if len(violations) > 0 {
		t.Fatalf("a sound history %v", violations)
	}
	type H = *history.History
	for name, c := range map[string]struct {
		spoil func(H)
		want  Promise
	}{
		"result lost":      {func(h H) { h.Runs[0].Attempts[1].Valid, h.Sightings = false, nil }, NothingLost},
		"event lost":       {func(h H) { h.Leases[0].Acked = 2 }, NothingLost},
		"ending changed":   {func(h H) { h.Sightings[0].Cause = "finished" }, NothingLost},
		"valid resumed":    {func(h H) { h.Sightings[2].Cause = "finished" }, NothingLost},
		"resume uncounted": {func(h H) { h.Sightings[2].Resumes = 1 }, NothingLost},
		"repeat missing":   {func(h H) { h.Runs[1].Attempts[0].Repeat = 1 }, NothingLost},
		"leased twice":     {func(h H) { h.Leases[0].Key = h.Leases[1].Key }, CountedOnce},
		"token reused":     {func(h H) { h.Leases[0].Token = "2" }, CountedOnce},
		"report too high":  {func(h H) { h.Runs[0].ReportValid = 2 }, CountedOnce},
		"submitted twice":  {func(h H) { h.RunsListed = 3 }, CountedOnce},
		"late result":      {func(h H) { h.Leases[1].Late = true }, FenceHolds},
		"refusal counted":  {func(h H) { h.Leases[1].Answer = history.Fenced }, FenceHolds},
		"event repeated":   {func(h H) { h.Runs[0].Attempts[1].Marks = []string{"b0", "b0"} }, WholeTrajectory},
		"step repeated":    {func(h H) { h.Runs[1].Attempts[0].Marks[1] = "step" }, WholeTrajectory},
		"step missing":     {func(h H) { h.Runs[1].Attempts[0].Marks[2] = "" }, WholeTrajectory},
		"replicas differ":  {func(h H) { h.Replicas[1].Hash = "y" }, ReplicasAgree},
		"cell short":       {func(h H) { h.Runs[1].Repeats = 2 }, RunsComplete},
		"run unfinished":   {func(h H) { h.Runs[1].Finished = false }, RunsComplete},
		"container stayed": {func(h H) { h.Containers = []string{"abc"} }, NothingLeft},
	} {
		h := sound()
		c.spoil(h)
		got := Check(h)
		if !slices.ContainsFunc(got, func(v Violation) bool { return v.Promise == c.want }) {
			t.Errorf("%s: got %v, want it to break %q", name, got, c.want)
		}
	}
}
