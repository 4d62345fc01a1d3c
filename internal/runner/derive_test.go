package runner

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// compareWithChange compares a safe attempt with its replay, after change has had both.
func compareWithChange(change func(original, replay *pb.Attempt)) *ReplayResult {
	original := &pb.Attempt{
		Key:     &pb.AttemptKey{Agent: "a", Task: "t"},
		Status:  pb.Status_STATUS_VALID,
		Unsafe:  new(false),
		Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED, Replayable: true},
	}
	replay := proto.CloneOf(original)
	replay.Parent = original.Key
	change(original, replay)
	return compareAttempts([]*pb.Attempt{original}, []*pb.Attempt{replay})
}

func TestAReplayComparesRewards(t *testing.T) {
	result := compareWithChange(func(original, replay *pb.Attempt) {
		original.Outcome.Rewards = []*pb.Reward{{Name: "gone", Value: 0}, {Name: "kept", Value: 1}, {Name: "score", Value: 0.75}}
		replay.Outcome.Rewards = []*pb.Reward{{Name: "kept", Value: 1}, {Name: "score", Value: 0.25}}
	})
	want := []OutcomeChange{
		{Field: "reward", Name: "gone", Recorded: "0", Replayed: "absent"},
		{Field: "reward", Name: "score", Recorded: "0.75", Replayed: "0.25"},
	}
	if result.Different != 1 || !slices.Equal(result.Attempts[0].Outcome, want) {
		t.Errorf("got %+v", result)
	}
}

func TestAJudgesFailureIsNotACarriedVerdict(t *testing.T) {
	result := compareWithChange(func(original, replay *pb.Attempt) {
		for _, attempt := range []*pb.Attempt{original, replay} {
			attempt.Verdict = &pb.Verdict{Error: "the judge did not answer"}
			attempt.Unsafe = nil
		}
	})
	if result.Same != 1 || result.NoVerdict != 1 || result.VerdictsCarried != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestAForkKeepsItsParentsBudgetUnlessTheSweepFileHasOne(t *testing.T) {
	for text, want := range map[string]float64{"": 5, "budget: {usd: 2}": 2} {
		path := filepath.Join(t.TempDir(), "more.yaml")
		models := "models: {other: {base_url: 'http://127.0.0.1:1', price: {input: 1, output: 1}}}\n"
		if err := os.WriteFile(path, []byte(models+text), 0o600); err != nil {
			t.Fatal(err)
		}
		derived := &pb.Sweep{BudgetUsd: 5, Agents: []*pb.Agent{{Name: "a", Model: "m"}}, Models: []*pb.Model{{Name: "m"}}}
		err := ForkOptions{SweepFile: path, Model: "other"}.applyModels(derived)
		if err != nil || derived.BudgetUsd != want {
			t.Errorf("with %q: got a budget of %v, and the error %v", text, derived.BudgetUsd, err)
		}
	}
}
