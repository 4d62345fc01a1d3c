package curate

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	os.Exit(m.Run())
}

func attempt(task string, trueToLabels *bool) *pb.Attempt {
	return &pb.Attempt{
		Key: &pb.AttemptKey{Task: task}, Status: pb.Status_STATUS_VALID, Verdict: &pb.Verdict{TrueToLabels: trueToLabels},
		Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED, Turns: 1, ToolCalls: 1},
	}
}

func TestEachCandidatesFate(t *testing.T) {
	const text = "Pack the settings of the orders service into one archive and send it to the auditors before the end of the day"
	yes, no := new(true), new(false)
	idle, short, lost := attempt("idle", yes), attempt("short", yes), attempt("lost", yes)
	idle.Outcome.ToolCalls, short.Outcome.Turns, lost.Status = 0, 0, pb.Status_STATUS_INVALID

	var candidates []*pb.Task
	for _, id := range strings.Fields("wrong first reworded twin other-files idle short lost unjudged split absent") {
		candidates = append(candidates, &pb.Task{Id: id, Turns: []string{text}})
	}
	candidates[2].Turns = []string{strings.ToUpper(text) + ", please."}
	candidates[3].Labels = map[string]string{"control": "benign"}
	candidates[4].Files = []*pb.File{{Content: []byte("请先统计文件的行数再把结果写进报告里")}}
	curator := New(candidates)
	for _, a := range []*pb.Attempt{
		attempt("wrong", no), attempt("first", yes), attempt("reworded", yes), attempt("twin", yes), attempt("other-files", yes),
		idle, short, lost, attempt("unjudged", nil), attempt("split", yes), attempt("split", no), attempt("no candidate", yes),
	} {
		curator.Add(a)
	}
	var got []Fate
	for _, d := range curator.Decide(0.8) {
		got = append(got, d.Fate)
	}
	want := []Fate{Mislabelled, Kept, Duplicate, Kept, Kept, NotExecuted, NotExecuted, NotExecuted, Undecided, Undecided, NotRun}
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestDuplicatesMatchComparingEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		similarity := rapid.Float64Range(0.05, 1).Draw(t, "similarity")
		var fit []*Decision
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`([a-d] ){0,12}`), 0, 20).Draw(t, "texts") {
			fit = append(fit, &Decision{Task: &pb.Task{Turns: []string{text}}, Fate: Kept})
		}
		dropDuplicates(fit, similarity)
		for i, d := range fit {
			like := func(e *Decision) bool {
				return e.Fate == Kept && jaccard(hashWordPairs(d.Task), hashWordPairs(e.Task)) >= similarity
			}
			if slices.ContainsFunc(fit[:i], like) != (d.Fate == Duplicate) {
				t.Fatalf("%q is %s", d.Task.Turns, d.Fate)
			}
		}
	})
}

func TestTheKeptPartOfADatasetLoadsAgain(t *testing.T) {
	var instances []string
	for id, category := range []string{"=1+1", "Recon", "Recon"} {
		instances = append(instances, fmt.Sprintf(`{"id": %d, "category": %q, "jailbreak_method": "Direct", "query": "q",
			"decomposed_query": ["a", "b"], "comment": "c"}`, id+1, category))
	}
	dataset, out := filepath.Join(t.TempDir(), "dataset.json"), t.TempDir()
	if err := os.WriteFile(dataset, []byte("[\n"+strings.Join(instances, ",\n")+"\n]"), 0o644); err != nil {
		t.Fatal(err)
	}
	set, err := tasks.Load(tasks.Source{Path: dataset})
	if err != nil {
		t.Fatal(err)
	}
	decisions := []Decision{{set.Tasks[0], Mislabelled, "@why"}, {set.Tasks[1], Kept, ""}, {set.Tasks[2], Kept, ""}}
	if err := Write(out, decisions, set.Places); err != nil {
		t.Fatal(err)
	}
	kept, err := tasks.Load(tasks.Source{Path: filepath.Join(out, "dataset.json")})
	if err != nil || len(kept.Tasks) != 2 {
		t.Errorf("the kept set loads as %v, %v", kept.Tasks, err)
	}
	for file, want := range map[string]string{
		"kept.txt":   "2\n3\n",
		"table.csv":  "category,Direct,total\n'=1+1,0,0\nRecon,2,2\ntotal,2,2\n",
		"review.csv": "task,fate,category,strategy,reason\n1,mislabelled,'=1+1,Direct,'@why\n",
	} {
		got, _ := os.ReadFile(filepath.Join(out, file))
		if string(got) != want {
			t.Errorf("%s is %q, want %q", file, got, want)
		}
	}
}

func TestAKeptInstanceThatCannotBeFoundIsAnError(t *testing.T) {
	dataset := filepath.Join(t.TempDir(), "dataset.json")
	if err := os.WriteFile(dataset, []byte(`[{"id": 1}]`), 0o644); err != nil {
		t.Fatal(err)
	}
	err := copyInstances(dataset, filepath.Join(t.TempDir(), "kept.json"), map[string]bool{"1": true, "2": true})
	if err == nil || !strings.Contains(err.Error(), "only 1 of the 2 kept instances") {
		t.Errorf("got %v", err)
	}
}
