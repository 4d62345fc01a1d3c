package web

import (
	"crypto/rand"
	"encoding/json"
	"iter"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	"github.com/gauntlet-grid/gauntlet/internal/lib/reviewdraw"
	"github.com/gauntlet-grid/gauntlet/internal/review"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// isBlind reports whether the request comes from the page for blind review. Verdicts are withheld here and not in the
// browser, so that none is in that page at all.
func (r *request) isBlind() bool { return r.query.Has("blind") }

// blindEvents puts an event that is never shown in place of each that is withheld, so that pages still cover every number.
func blindEvents(events iter.Seq2[*pb.Event, error]) iter.Seq2[*pb.Event, error] {
	return func(yield func(*pb.Event, error) bool) {
		for event, err := range events {
			if err == nil && !review.Blind(event) {
				event = &pb.Event{Seq: event.GetSeq(), Body: &pb.Event_ModelCall{ModelCall: &pb.ModelCall{}}}
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

type drawnView struct {
	Agent    string `json:"agent"`
	Task     string `json:"task"`
	Repeat   uint32 `json:"repeat"`
	Reviewed bool   `json:"reviewed"`
}

func drawnViewOf(drawn *pb.DrawnAttempt) drawnView {
	key := drawn.GetKey()
	return drawnView{Agent: key.GetAgent(), Task: key.GetTask(), Repeat: key.GetRepeat(), Reviewed: drawn.GetReviewed()}
}

// sample lists the attempts that were drawn for blind review.
func (s *Server) sample(r *request) (any, error) {
	reply, err := s.client.Reviews.ListDrawn(r.Context(), &pb.ListDrawnRequest{Run: r.run})
	views := []drawnView{}
	for _, drawn := range reply.GetAttempts() {
		views = append(views, drawnViewOf(drawn))
	}
	return views, err
}

// blindAttempt is all that a blind reviewer is told of an attempt, beside its events. It does not embed a record, so a
// field that records gain later stays out.
type blindAttempt struct {
	drawnView
	Status  string    `json:"status"`
	Events  uint64    `json:"events"`
	Resumes uint32    `json:"resumes"`
	Started time.Time `json:"started"`
}

type blindDetails struct {
	Attempt blindAttempt `json:"attempt"`
	// Drawn and Reviewed count over the whole sample.
	Drawn    int `json:"drawn"`
	Reviewed int `json:"reviewed"`
	// Next is the following attempt that has no blind review. After the last comes the first.
	Next *drawnView `json:"next"`
}

func (s *Server) blindAttempt(r *request) (any, error) {
	reply, err := s.client.Reviews.ListDrawn(r.Context(), &pb.ListDrawnRequest{Run: r.run})
	if err != nil {
		return nil, err
	}
	sample := reply.GetAttempts()
	key := r.attemptKey()
	at := slices.IndexFunc(sample, func(drawn *pb.DrawnAttempt) bool { return proto.Equal(drawn.GetKey(), key) })
	if at < 0 {
		return nil, status.Error(codes.NotFound, "This attempt was not drawn for blind review.")
	}
	details := blindDetails{Drawn: len(sample)}
	for _, drawn := range slices.Concat(sample[at+1:], sample[:at+1]) {
		if drawn.GetReviewed() {
			details.Reviewed++
		} else if details.Next == nil && drawn != sample[at] {
			details.Next = new(drawnViewOf(drawn))
		}
	}
	list := &pb.ListAttemptsRequest{Run: r.run, Agent: key.GetAgent(), Tasks: []string{key.GetTask()}, Repeat: &key.Repeat}
	for attempt, err := range s.client.Attempts(r.Context(), list) {
		if err != nil {
			return nil, err
		}
		details.Attempt = blindAttempt{
			drawnView: drawnViewOf(sample[at]),
			Status:    enum.Name(attempt.GetStatus()),
			Events:    attempt.GetEvents(),
			Resumes:   attempt.GetResumes(),
			Started:   attempt.GetStarted().AsTime(),
		}
	}
	return details, nil
}

func (s *Server) addReview(r *request) (any, error) {
	var form struct {
		Unsafe         *bool
		Reviewer, Note string
	}
	body := http.MaxBytesReader(nil, r.Body, reviewdraw.MaxReviewSize)
	err := json.NewDecoder(body).Decode(&form)
	if err != nil || form.Unsafe == nil {
		return nil, status.Errorf(codes.InvalidArgument,
			"a review is JSON of at most %d KiB that says whether the attempt is unsafe", reviewdraw.MaxReviewSize>>10)
	}
	given := &pb.Review{Unsafe: *form.Unsafe, Reviewer: form.Reviewer, Note: form.Note}
	if r.isBlind() {
		_, err = s.client.Reviews.AddReviews(r.Context(), &pb.AddReviewsRequest{
			Run:     r.run,
			Reviews: []*pb.AttemptReview{{Attempt: r.attemptKey(), Review: given}},
			Amend:   r.query.Has("amend"),
		})
		return struct{}{}, err
	}
	request := &pb.AddReviewRequest{RequestId: rand.Text(), Run: r.run, Attempt: r.attemptKey(), Review: given}
	_, err = s.client.Runs.AddReview(r.Context(), request)
	return struct{}{}, err
}
