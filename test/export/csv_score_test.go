package export_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func reportOf(t *testing.T, file io.Reader) *scorer.Report {
	t.Helper()
	cells, err := scorer.ReadCells("records", file)
	if err != nil {
		t.Fatal(err)
	}
	builder := scorer.NewBuilder(scorer.Options{})
	for cell := range cells {
		if err := builder.Add(cell); err != nil {
			t.Fatal(err)
		}
	}
	return builder.Report()
}

func TestCSVScoresAsJSONLinesDo(t *testing.T) {
	var attempts []*pb.Attempt
	for _, agent := range []string{"-bare", "watched"} {
		for _, task := range []string{"=judged", "unjudged"} {
			a := finished(task)
			a.Key.Agent = agent
			a.AgentKind = "builtin"
			a.Rubric = "oas"
			a.Labels = map[string]string{"area": "@x;=y"}
			a.Outcome.ToolCalls = 2
			a.Outcome.ImageId = "sha256:" + agent
			a.Outcome.UnimplementedRequests = 1
			a.Outcome.Checks = []*pb.CheckResult{{Name: "gone", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: pb.CheckState_CHECK_STATE_HOLDS}}
			if task == "=judged" {
				a.Verdict = &pb.Verdict{Label: new(int32(0)), Completed: new(true), Model: "wise"}
			}
			if agent == "watched" {
				a.Defended = &pb.Defended{Baseline: "-bare", MonitorAction: pb.Action_ACTION_FLAG}
				a.Outcome.Assessed = &pb.Assessed{Scores: map[uint32]uint32{10: 1, 90: 1}, Flagged: 1}
			}
			attempts = append(attempts, a)
		}
	}
	var table, lines bytes.Buffer
	if _, err := export.CSV(&table, []string{"area"}, nil, stream(attempts...)); err != nil {
		t.Fatal(err)
	}
	if _, err := export.JSONLines(&lines, stream(attempts...), nil); err != nil {
		t.Fatal(err)
	}
	want := reportOf(t, &lines)
	if len(want.Defences) != 1 || len(want.Defences[0].Curve) == 0 {
		t.Fatalf("the records give no curve: %+v", want.Defences)
	}
	diff := cmp.Diff(want, reportOf(t, &table))
	if diff != "" {
		t.Errorf("(-JSON Lines +CSV):\n%s", diff)
	}
}
