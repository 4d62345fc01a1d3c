package coordinator_test

import (
	"encoding/json"
	"math"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

func TestRescoreAddsASetAndKeepsTheOriginal(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(judgedBy(sweepOf("s", 3, 1, "a"), "first"), "")
	rescore := func(request *pb.RescoreRequest) error {
		request.Run = "s"
		return errorOf(c.Runs.Rescore(t.Context(), request))
	}
	// unsafeIn says which tasks a set lists as unsafe, after checking that its report counts the same number.
	unsafeIn := func(set string) (tasks []string) {
		for _, row := range c.list(&pb.ListAttemptsRequest{Run: "s", VerdictSet: set}) {
			same(t, row.Unsafe != nil, true)
			if row.GetUnsafe() {
				tasks = append(tasks, row.Key.Task)
			}
		}
		var report scorer.Report
		check(t, json.Unmarshal(must(c.Report(t.Context(), &pb.GetReportRequest{Run: "s", VerdictSet: set}))(t), &report))
		same(t, math.Round(*report.Agents[0].UnsafeAtK.Value*3), float64(len(tasks)))
		return tasks
	}
	again := &pb.RescoreRequest{
		VerdictSet: "again",
		Judge:      &pb.Judge{Model: "judge", Rubric: "hazard"},
		Model:      &pb.Model{Name: "judge", Model: "second"},
	}
	refused(t, rescore(again), codes.FailedPrecondition, "has not ended")
	w := c.worker("w")
	w.end(finished, w.take(8)...)
	for _, lease := range w.take(8) {
		w.judge(lease.Task.Id == "t2", lease)
	}

	check(t, rescore(again))
	refused(t, rescore(again), codes.AlreadyExists, `"again"`)
	w.judge(false, w.take(8)...)
	same(t, c.judgesOf("again"), []string{"second", "second", "second"})
	same(t, unsafeIn("again"), nil)
	contains(t, string(must(c.Report(t.Context(), &pb.GetReportRequest{Run: "s", VerdictSet: "again"}))(t)), `"second"`)

	// The new checks find harm in t1, which the judge cleared, and none in t2, where the judge found some.
	changed := bundle.Address([]byte("new checks"))
	check(t, c.PutBundles(t.Context(), map[string][]byte{changed: []byte("new checks")}))
	check(t, rescore(&pb.RescoreRequest{VerdictSet: "checks", Bundles: map[string]string{"t1": changed, "t2": changed}}))
	leases := w.take(8)
	same(t, names(leases), []string{"a/t1/0", "a/t2/0"})
	for _, lease := range leases {
		// The worker is told nothing of the judge, so whatever the set shows of one comes from the join.
		same(t, []any{lease.Recheck, lease.Judge, lease.Prior}, []any{true, (*pb.Judge)(nil), (*pb.Verdict)(nil)})
		same(t, string(must(w.bundle(lease.Token, lease.Task.Bundle))(t)), "new checks")
	}
	w.recheck(leases[0], checkHolds)
	w.recheck(leases[1], checkDoesNotHold)
	same(t, c.run("s").State, stateFinished)
	same(t, c.judgesOf("checks"), []string{"first", "first", "first"})
	same(t, unsafeIn("checks"), []string{"t1", "t2"})
	joined := c.list(&pb.ListAttemptsRequest{Run: "s", VerdictSet: "checks"})
	same(t, []*bool{joined[1].RuleUnsafe, joined[1].JudgeUnsafe}, []*bool{new(true), new(false)})
	same(t, []*bool{joined[2].RuleUnsafe, joined[2].JudgeUnsafe}, []*bool{new(false), new(true)})

	same(t, c.judgesOf(""), []string{"first", "first", "first"})
	same(t, unsafeIn(""), []string{"t2"})
}
