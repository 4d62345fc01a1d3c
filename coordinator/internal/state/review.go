package state

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/reviewdraw"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxReviews = 100

func (r *Run) addReview(request *pb.AddReviewRequest) error {
	id, err := r.FindAttempt(request.Attempt)
	if err != nil {
		return err
	}
	if err := checkReview(r.Attempt(id), request.Review); err != nil {
		return err
	}
	r.storeReview(id, request.Review)
	return nil
}

func checkReview(attempt *sp.Attempt, review *pb.Review) error {
	switch {
	case review == nil:
		return Refuse(InvalidArgument, "the request holds no review")
	case attempt.Outcome == nil:
		return Refuse(FailedPrecondition, "the attempt is still running")
	case len(attempt.Reviews) >= maxReviews:
		return Refuse(ResourceExhausted, "the attempt has %d reviews, which is the limit", maxReviews)
	}
	return nil
}

func (r *Run) storeReview(id AttemptID, review *pb.Review) {
	review.Time = timestamppb.New(time.UnixMilli(r.tx.nowMilli))
	attempt := r.Attempt(id)
	attempt.Reviews = append(attempt.Reviews, review)
	r.saveAttempt(id, attempt)
}

func (tx *Tx) addReviews(command *sp.AddReviews) Result {
	request := &pb.AddReviewsRequest{}
	if err := tx.unpack(command.Request, request); err != nil {
		return Result{Err: err}
	}
	batch := reviewBatch{amend: request.Amend, seen: map[AttemptID]bool{}, counts: &pb.AddReviewsResponse{}}
	result := tx.changeRun(request.Run, func(r *Run) error {
		// A refusal does not undo what Apply has written, so every review is checked before any is stored.
		for _, item := range request.Reviews {
			if err := batch.add(r, item); err != nil {
				return err
			}
		}
		for _, fresh := range batch.fresh {
			r.storeReview(fresh.id, fresh.review)
		}
		return nil
	})
	result.Reviews = batch.counts
	return result
}

// reviewBatch gathers those reviews of one request that are not stored yet.
type reviewBatch struct {
	amend  bool
	seen   map[AttemptID]bool
	fresh  []freshReview
	counts *pb.AddReviewsResponse
}

type freshReview struct {
	id     AttemptID
	review *pb.Review
}

func (b *reviewBatch) add(r *Run, item *pb.AttemptReview) error {
	id, err := r.FindAttempt(item.GetAttempt())
	if err != nil {
		return err
	}
	if b.seen[id] {
		name := item.Attempt
		return Refuse(InvalidArgument, "agent %q, task %q, repeat %d has two reviews in the request", name.Agent, name.Task, name.Repeat)
	}
	b.seen[id] = true

	attempt := r.Attempt(id)
	review := item.Review
	_, drawn := r.Sampling(id)
	standing := reviewdraw.BlindReview(attempt.Reviews)
	blind := drawn && (standing == nil || b.amend)
	isSame := func(other *pb.Review) bool {
		return review != nil && other != nil &&
			other.Unsafe == review.Unsafe && other.Reviewer == review.Reviewer && other.Note == review.Note
	}
	if blind && isSame(standing) || !blind && slices.ContainsFunc(attempt.Reviews, isSame) {
		b.counts.AlreadyStored++
		return nil
	}
	if err := checkReview(attempt, review); err != nil {
		return err
	}
	switch {
	case blind:
		b.counts.Blind++
	case drawn:
		b.counts.AfterBlind++
	default:
		b.counts.NotDrawn++
	}
	review.Blind = blind
	b.fresh = append(b.fresh, freshReview{id, review})
	return nil
}
