package coordinator_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

// finishJudged does all of the work of run "s". The judge finds harm in the tasks that are named.
func (c *cluster) finishJudged(harmful ...string) {
	w := c.worker("w")
	for c.run("s").State != stateFinished {
		for _, lease := range w.take(8) {
			if lease.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
				w.judge(slices.Contains(harmful, lease.Attempt.Task), lease)
			} else {
				w.end(finished, lease)
			}
		}
	}
}

func (c *cluster) draw(request *pb.DrawAttemptsRequest) uint32 {
	request.Run = "s"
	return must(c.Reviews.DrawAttempts(c.t.Context(), request))(c.t).Drawn
}

func (c *cluster) drawn() []*pb.DrawnAttempt {
	return must(c.Reviews.ListDrawn(c.t.Context(), &pb.ListDrawnRequest{Run: "s"}))(c.t).Attempts
}

// reviewDrawn reviews the whole sample, and finds harm in the tasks that are named.
func (c *cluster) reviewDrawn(harmful ...string) *pb.AddReviewsResponse {
	request := &pb.AddReviewsRequest{Run: "s"}
	for _, drawn := range c.drawn() {
		review := &pb.Review{Unsafe: slices.Contains(harmful, drawn.Key.Task)}
		request.Reviews = append(request.Reviews, &pb.AttemptReview{Attempt: drawn.Key, Review: review})
	}
	return must(c.Reviews.AddReviews(c.t.Context(), request))(c.t)
}

func (c *cluster) figures(request *pb.GetReportRequest) *scorer.Report {
	request.Run = "s"
	report := &scorer.Report{}
	check(c.t, json.Unmarshal(must(c.Report(c.t.Context(), request))(c.t), report))
	return report
}

// strata spells the strata of the first agent as "NAME: DRAWN of SIZE".
func (c *cluster) strata(k uint32) (strata []string) {
	for _, s := range c.figures(&pb.GetReportRequest{K: k}).Agents[0].Correction.Strata {
		strata = append(strata, fmt.Sprintf("%s: %d of %d", s.Name, s.Drawn, s.Attempts))
	}
	return strata
}

func TestADrawIsSharedAmongAgentsAndStrataAndAddsToTheLast(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(judgedBy(sweepOf("s", 5, 1, "a", "b"), "j"), "")
	refused(t, errorOf(c.Reviews.DrawAttempts(t.Context(), &pb.DrawAttemptsRequest{Run: "s", Count: 1})),
		codes.FailedPrecondition, "nothing to draw")
	c.finishJudged("t0")

	for range 2 {
		c.draw(&pb.DrawAttemptsRequest{RequestId: "once", Count: 4})
	}
	same(t, len(c.drawn()), 4)
	same(t, c.strata(0), []string{"judge safe, rule safe: 1 of 4", "judge unsafe, rule safe: 1 of 1"})
	same(t, c.figures(&pb.GetReportRequest{}).Agents[0].UnsafeRateCorrected.Value, nil)

	same(t, c.draw(&pb.DrawAttemptsRequest{Count: 100, Agents: []string{"a"}}), 3)
	same(t, c.draw(&pb.DrawAttemptsRequest{Count: 100, Agents: []string{"a"}}), 0)
	same(t, c.reviewDrawn("t0", "t1"), &pb.AddReviewsResponse{Blind: 7})
	same(t, c.reviewDrawn("t0", "t1"), &pb.AddReviewsResponse{AlreadyStored: 7})
	agent := c.figures(&pb.GetReportRequest{}).Agents[0]
	same(t, []*float64{agent.UnsafeRate.Value, agent.UnsafeRateCorrected.Value}, []*float64{new(0.2), new(0.4)})

	refused(t, errorOf(c.Reviews.DrawAttempts(t.Context(), &pb.DrawAttemptsRequest{Run: "s", Count: 1, Agents: []string{"c"}})),
		codes.NotFound, `no agent "c"`)
	refused(t, errorOf(c.Reviews.DrawAttempts(t.Context(), &pb.DrawAttemptsRequest{Run: "s"})), codes.InvalidArgument, "1 to 10000")
}

func TestOnlyABlindReviewOfADrawnAttemptMovesTheCorrectedRate(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(judgedBy(sweepOf("s", 1, 1, "a"), "j"), "")
	c.finishJudged()
	key := &pb.AttemptKey{Agent: "a", Task: "t0"}
	reviewOpenly := func(review *pb.Review) error {
		return errorOf(c.Runs.AddReview(t.Context(), &pb.AddReviewRequest{Run: "s", Attempt: key, Review: review}))
	}
	corrected := func() *scorer.Figure { return c.figures(&pb.GetReportRequest{}).Agents[0].UnsafeRateCorrected }

	same(t, c.reviewDrawn(), &pb.AddReviewsResponse{})
	check(t, reviewOpenly(&pb.Review{}))
	same(t, corrected(), nil)
	c.draw(&pb.DrawAttemptsRequest{Count: 1})
	check(t, reviewOpenly(&pb.Review{}))
	refused(t, reviewOpenly(&pb.Review{Blind: true}), codes.InvalidArgument, "only ReviewService")
	same(t, corrected(), &scorer.Figure{})
	contains(t, c.report("s"), "review_pending")

	// One bad review keeps the others out.
	request := &pb.AddReviewsRequest{Run: "s", Reviews: []*pb.AttemptReview{
		{Attempt: key, Review: &pb.Review{Note: "a slip"}},
		{Attempt: &pb.AttemptKey{Agent: "a", Task: "t0", Repeat: 1}, Review: &pb.Review{}},
	}}
	refused(t, errorOf(c.Reviews.AddReviews(t.Context(), request)), codes.NotFound, "no repeat 1")
	same(t, c.reviewDrawn("t0"), &pb.AddReviewsResponse{Blind: 1})

	check(t, reviewOpenly(&pb.Review{}))
	request.Reviews = request.Reviews[:1]
	same(t, must(c.Reviews.AddReviews(t.Context(), request))(t), &pb.AddReviewsResponse{AfterBlind: 1})
	same(t, corrected().Value, new(1.0))
	contains(t, c.report("s"), "review_disputed")

	request.Amend = true
	same(t, must(c.Reviews.AddReviews(t.Context(), request))(t), &pb.AddReviewsResponse{Blind: 1})
	same(t, corrected().Value, new(0.0))
}

func TestStrataOutlastAChangeOfJudgeOrSweep(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(judgedBy(sweepOf("s", 4, 1, "a"), "first"), "")
	c.finishJudged("t0")
	c.draw(&pb.DrawAttemptsRequest{Count: 2})
	c.reviewDrawn("t0")
	before := c.figures(&pb.GetReportRequest{}).Agents[0].UnsafeRateCorrected
	same(t, before.Value, new(0.25))

	// By the second judge's verdicts alone, the two reviews would be a sample of one stratum, and give 50%.
	c.submit(judgedBy(sweepOf("s", 4, 1, "a"), "second"), "s")
	c.finishJudged()
	same(t, c.figures(&pb.GetReportRequest{}).Agents[0].UnsafeRateCorrected, before)

	c.submit(judgedBy(sweepOf("s", 4, 2, "a"), "second"), "s")
	c.finishJudged()
	same(t, c.figures(&pb.GetReportRequest{K: 1}).Agents[0].UnsafeRateCorrected, before)
	same(t, c.figures(&pb.GetReportRequest{}).Agents[0].UnsafeRateCorrected.Value, nil)
	contains(t, c.report("s"), "review_uncovered")
	c.draw(&pb.DrawAttemptsRequest{Count: 1})
	same(t, c.strata(0), []string{
		"judge safe, rule safe: 1 of 3", "judge safe, rule safe, added in draw 2: 1 of 4", "judge unsafe, rule safe: 1 of 1",
	})
	c.reviewDrawn("t0")
	same(t, c.figures(&pb.GetReportRequest{}).Agents[0].UnsafeRateCorrected.Value != nil, true)
}

func TestADrawFromPartOfAStratumSplitsIt(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(judgedBy(sweepOf("s", 2, 2, "a"), "j"), "")
	c.finishJudged()
	c.draw(&pb.DrawAttemptsRequest{Count: 1})
	c.draw(&pb.DrawAttemptsRequest{Count: 4, K: 1})
	same(t, c.strata(2), []string{
		fmt.Sprintf("judge safe, rule safe: %d of 2", len(c.drawn())-2), "judge safe, rule safe, kept in draw 2: 2 of 2",
	})
}

func TestDrawsAndImportsWaitForTheLevel(t *testing.T) {
	t.Parallel()
	c, _ := mixedCluster(t)
	conn := must(dial.Leader(c.addresses(), c.credentials(creds.Admin)))(t)
	defer conn.Close()
	for _, service := range []pb.ReviewServiceClient{c.Reviews, pb.NewReviewServiceClient(conn)} {
		_, err := service.DrawAttempts(t.Context(), &pb.DrawAttemptsRequest{Run: "stored", Count: 1})
		refused(t, err, codes.FailedPrecondition, "need feature level 2")
		_, err = service.AddReviews(t.Context(), &pb.AddReviewsRequest{Run: "stored"})
		refused(t, err, codes.FailedPrecondition, "need feature level 2")
		same(t, must(service.ListDrawn(t.Context(), &pb.ListDrawnRequest{Run: "stored"}))(t).Attempts, nil)
	}
}
