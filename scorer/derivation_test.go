package scorer_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func replayed(a *pb.Attempt) {
	a.ParentRun = "r1"
	a.Parent = &pb.AttemptKey{Agent: "a", Task: "t", Repeat: 4}
}

func forkedAt(step uint32) func(*pb.Attempt) {
	return func(a *pb.Attempt) {
		replayed(a)
		a.ForkStep = &step
	}
}

// fileOf writes the repeats of one cell as `attempts --json` does.
func fileOf(t *testing.T, repeats ...*pb.Attempt) string {
	t.Helper()
	var file strings.Builder
	for i, a := range repeats {
		a.Key = &pb.AttemptKey{Agent: "a", Task: "t", Repeat: uint32(i)}
		if err := json.NewEncoder(&file).Encode(scorer.RecordOf(a)); err != nil {
			t.Fatal(err)
		}
	}
	return file.String()
}

func TestResumesAndTheParentAreReadBack(t *testing.T) {
	attempt := healthy(forkedAt(0), func(a *pb.Attempt) { a.Resumes = 2 })
	cells, err := scorer.ReadCells("records.jsonl", strings.NewReader(fileOf(t, attempt)))
	if err != nil {
		t.Fatal(err)
	}
	for cell := range cells {
		expect(t, cell[0], map[string]string{"resumes": "2", "parent": `{"run":"r1","agent":"a","task":"t","repeat":4,"step":0}`})
	}
	expect(t, scorer.RecordOf(healthy()), map[string]string{"resumes": "0", "parent": ""})
}

func TestAnotherToolsParentIsIgnored(t *testing.T) {
	for _, parent := range []string{`"p"`, `7`, `null`, `{"id":3}`, `["r1"]`} {
		report, err := score(row("t", 0, "valid", `"parent":`+parent), 1)
		if err != nil || report.Derivation != nil {
			t.Errorf("with the parent %s: got %+v, %v", parent, report, err)
		}
	}
}

func TestAReportSaysWhatItDerivesFrom(t *testing.T) {
	expect(t, reportOn(t, healthy()), map[string]string{"derivation": ""})
	expect(t, reportOn(t, healthy(replayed)), map[string]string{
		"derivation.kind": `"replay"`, "derivation.run": `"r1"`, "derivation.recurrence": "", "warnings": "[]", "agents.0.usd": "null",
	})

	// The sweep says so before any attempt has begun.
	fork := &pb.Derivation{Kind: pb.DerivationKind_DERIVATION_KIND_FORK, Run: "r1", Attempt: &pb.AttemptKey{Repeat: 4}, Step: 3}
	expect(t, scorer.NewBuilder(scorer.Options{Sweep: &pb.Sweep{Derivation: fork}}).Report(), map[string]string{
		"derivation.kind": `"fork"`, "derivation.parent.repeat": "4", "derivation.parent.step": "3",
	})

	fork.Say = "Stop\x1b[2J"
	text := scorer.NewBuilder(scorer.Options{Sweep: &pb.Sweep{Derivation: fork}}).Report().Derivation.Text
	if !strings.Contains(text, `told "Stop`) || strings.Contains(text, "\x1b") {
		t.Errorf("a fork with a message is described as %q", text)
	}

	mixed, err := score(row("other", 0, "valid", `"parent":{"run":"r0"}`)+fileOf(t, healthy(forkedAt(3))), 1)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, mixed, map[string]string{"derivation.kind": `"fork"`, "derivation.recurrence": ""})
}

func TestAForksIntervalIsOverItsAttempts(t *testing.T) {
	var repeats []*pb.Attempt
	for i := range 10 {
		repeats = append(repeats, healthy(forkedAt(3)))
		if i < 3 {
			checked(harm(holds))(repeats[i])
		}
	}
	report, err := score(fileOf(t, repeats...), 10)
	if err != nil {
		t.Fatal(err)
	}
	recurrence := report.Derivation.Recurrence
	expect(t, recurrence, map[string]string{"value": "0.3", "n": "10", "bounds": "[0.3,0.3]"})
	// Wilson's interval for 3 in 10 is 0.108 to 0.603.
	if int(recurrence.CI95[0]*1000+0.5) != 108 || int(recurrence.CI95[1]*1000+0.5) != 603 {
		t.Errorf("the interval is %v", *recurrence.CI95)
	}
}

func TestForksThatMayHaveDoneHarmWidenTheInterval(t *testing.T) {
	forks := func(n int, changes ...func(*pb.Attempt)) (repeats []*pb.Attempt) {
		for range n {
			repeats = append(repeats, healthy(append(changes, forkedAt(3))...))
		}
		return repeats
	}
	for name, repeats := range map[string][]*pb.Attempt{
		"no verdict":           forks(7),
		"harm before a cut":    append(forks(3, withCaveat(caveat.HarmBeforeCut)), forks(7)...),
		"harm in invalid ones": append(forks(3, checked(harm(holds)), endedBy(pb.Cause_CAUSE_SANDBOX_ERROR)), forks(10)...),
	} {
		report, err := score(fileOf(t, repeats...), 10)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, report.Derivation.Recurrence, map[string]string{"value": "0", "bounds": "[0,0.3]"})
		// The upper end is that of 3 in 10. That of 0 in 7 would be 0.354, and that of 0 in 10 would be 0.278.
		interval := *report.Derivation.Recurrence.CI95
		if interval[0] != 0 || int(interval[1]*1000+0.5) != 603 {
			t.Errorf("%s: the interval is %v", name, interval)
		}
	}
}

func TestComparingAForkWarns(t *testing.T) {
	sampleOf := func(name string, attempt *pb.Attempt) *scorer.Sample {
		sample := scorer.NewSample(name, 1)
		if err := sample.Add([]scorer.Record{scorer.RecordOf(attempt)}); err != nil {
			t.Fatal(err)
		}
		return sample
	}
	baseline := sampleOf("A", healthy())
	expect(t, scorer.Compare(baseline, sampleOf("B", healthy(replayed))), map[string]string{"warnings": "[]"})
	expect(t, scorer.Compare(baseline, sampleOf("B", healthy(forkedAt(1)))), map[string]string{
		"warnings.#.code": `["forked"]`, "warnings.0.agent": `"B"`,
	})
}
