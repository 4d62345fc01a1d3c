package state

import (
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// reviewRun draws from a small run, once in vain, and adds reviews that are blind, not blind, repeated and refused.
func (w *logWriter) reviewRun() {
	run := w.startRun(&pb.Sweep{
		Name: "reviewed", K: 2, Repeats: 2, MaxInvalid: 1,
		Agents: []*pb.Agent{{Name: "a"}}, Tasks: []*pb.TaskRef{{Id: "x", Bundle: w.upload([]byte("x"))}},
	})
	for range 2 {
		w.workOnce(sp.Queue_QUEUE_FRESH, &pb.Delivery{Result: &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED}}})
	}
	both := []AttemptID{{Repeat: 1}, {Repeat: 0}}
	stratum := &sp.DrawnStratum{Name: "all", Placed: PackIDs(both), Drawn: PackIDs(both[:1])}
	draw := w.uploadPacked(&sp.Draw{Run: run, Generation: 1, Strata: []*sp.DrawnStratum{stratum}})
	for range 2 {
		w.add(&sp.Command{Body: &sp.Command_RecordDraw{RecordDraw: &sp.RecordDraw{Draw: draw}}})
	}
	add := func(request *pb.AddReviewsRequest, unsafe bool, repeats ...uint32) {
		request.Run = run
		for _, repeat := range repeats {
			key := &pb.AttemptKey{Agent: "a", Task: "x", Repeat: repeat}
			request.Reviews = append(request.Reviews, &pb.AttemptReview{Attempt: key, Review: &pb.Review{Unsafe: unsafe}})
		}
		w.add(&sp.Command{Body: &sp.Command_AddReviews{AddReviews: &sp.AddReviews{Request: w.uploadPacked(request)}}})
	}
	add(&pb.AddReviewsRequest{}, true, 0, 2)
	add(&pb.AddReviewsRequest{}, true, 0, 0)
	add(&pb.AddReviewsRequest{}, true, 0, 1)
	add(&pb.AddReviewsRequest{}, true, 0, 1)
	add(&pb.AddReviewsRequest{}, false, 1)
	add(&pb.AddReviewsRequest{Amend: true}, false, 1)
}
