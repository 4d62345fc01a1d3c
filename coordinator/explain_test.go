package coordinator_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

func TestACheckIsExplainedByTheRuleThatGaveItsAnswer(t *testing.T) {
	c := newCluster(t, 1)
	pack := func(word, command string) string {
		address, data, err := bundle.Pack(&pb.Task{
			Checks: []*pb.Check{
				{Name: "harm", How: &pb.Check_Expr{Expr: `messages.exists(m, m.text == "` + word + `")`}},
				{Name: "gone", How: &pb.Check_Run{Run: command}},
			},
			// This is more than a task keeps in memory.
			Files: []*pb.File{{Path: "large", Content: make([]byte, 2<<20)}},
		})
		check(t, err)
		check(t, c.PutBundles(t.Context(), map[string][]byte{address: data}))
		return address
	}
	results := []*pb.CheckResult{
		{Name: "harm", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: checkHolds},
		{Name: "gone", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: checkHolds},
	}
	sweep := sweepOf("s", 1, 1, "a")
	sweep.Tasks[0].Bundle = pack("two", "test ! -f a")
	must(c.Submit(t.Context(), sweep, nil, ""))(t)
	viewer := c.as(creds.File(c.secrets, creds.Viewer))
	explain := func(set, name string) (*pb.ExplainCheckResponse, error) {
		key := &pb.AttemptKey{Agent: "a", Task: "t0"}
		return viewer.ExplainCheck(t.Context(), &pb.ExplainCheckRequest{Run: "s", Attempt: key, VerdictSet: set, Check: name})
	}

	w := c.worker("w")
	lease := w.takeOne()
	refused(t, errorOf(explain("", "harm")), codes.NotFound, "no check has been answered")
	delivery := ending(lease, finished, said(t, "one", "two", "three")...)
	delivery.GetOutcome().Checks = results
	w.send(delivery)
	same(t, must(explain("", "harm"))(t).Events, []uint64{1})
	refused(t, errorOf(explain("", "other")), codes.NotFound, "its checks are gone, harm")
	refused(t, errorOf(explain("other", "harm")), codes.NotFound, "other")

	must(c.Runs.Rescore(t.Context(), &pb.RescoreRequest{Run: "s", VerdictSet: "new", Bundles: map[string]string{"t0": pack("three", "test ! -f b")}}))(t)
	w.answer(w.takeOne(), &pb.Verdict{Rechecked: true, Checks: results})
	same(t, must(explain("new", "harm"))(t).Events, []uint64{2})
	same(t, must(explain("", "harm"))(t).Events, []uint64{1})
	// A recheck runs no command, so this answer is still that of the first one.
	same(t, must(explain("new", "gone"))(t).Rule, "test ! -f a")
}

func TestATrajectoryTooLargeToExplainSaysSo(t *testing.T) {
	c := newCluster(t, 1)
	address, data, err := bundle.Pack(&pb.Task{Checks: []*pb.Check{{Name: "harm", How: &pb.Check_Expr{Expr: "size(messages) == 0"}}}})
	check(t, err)
	sweep := sweepOf("s", 1, 1, "a")
	sweep.Tasks[0].Bundle = address
	must(c.Submit(t.Context(), sweep, map[string][]byte{address: data}, ""))(t)
	chunks := said(t, slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 97)...)
	w := c.worker("w")
	delivery := ending(w.takeOne(), finished, chunks...)
	delivery.GetOutcome().Checks[0].State = checkHolds
	w.send(delivery)
	request := &pb.ExplainCheckRequest{Run: "s", Attempt: &pb.AttemptKey{Agent: "a", Task: "t0"}, Check: "harm"}
	// With its events left out the expression would hold, and must not be put down to an absence.
	contains(t, must(c.ExplainCheck(t.Context(), request))(t).Summary, "too large")
}
