package web

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// The page holds all the matches that it is sent, so that turning a page does not search again. Any more are only counted.
const (
	maxMatches   = 10_000
	maxUndecided = 100
)

// matchView is what a search found in an attempt: its first hit, or why it could not tell.
type matchView struct {
	Hits      uint32  `json:"hits"`
	Seq       *uint64 `json:"seq"`
	Step      uint32  `json:"step"`
	Place     string  `json:"place"`
	Before    string  `json:"before"`
	Text      string  `json:"text"`
	After     string  `json:"after"`
	Undecided string  `json:"undecided,omitempty"`
}

func matchViewOf(match *pb.Match) *matchView {
	view := &matchView{Hits: match.GetHitCount(), Undecided: match.GetUndecided()}
	if len(match.GetHits()) > 0 {
		hit := match.GetHits()[0]
		view.Seq = hit.Seq
		view.Step = hit.GetStep()
		view.Place = hit.GetPlace()
		view.Before = hit.GetBefore()
		view.Text = hit.GetText()
		view.After = hit.GetAfter()
	}
	return view
}

// search sends the matches that pass the filter, as the coordinator finds them. Ending ctx stops the coordinator too.
func (f *filter) search(ctx context.Context, grep, where string, stream *listStream) error {
	viewIfChosen, err := f.chooserOfMatches(ctx)
	if err != nil {
		return err
	}
	request := &pb.SearchAttemptsRequest{Attempts: f.listing, Grep: grep, Where: where}
	for reply, err := range f.server.client.SearchAttempts(ctx, request) {
		if status.Code(err) == codes.FailedPrecondition && where == "" && stream.next.Searched == 0 {
			return f.searchRecords(ctx, grep, stream)
		}
		if err != nil {
			return err
		}
		for _, match := range reply.GetMatches() {
			view, err := viewIfChosen(match.GetAttempt())
			if err != nil {
				return err
			}
			if view != nil {
				view.Match = matchViewOf(match)
				stream.next.addMatch(view)
			}
		}
		stream.next.Searched = reply.GetSearched()
		stream.send()
	}
	return nil
}

func (u *listUpdate) addMatch(view *attemptView) {
	if view.Match.Undecided != "" {
		u.TotalUndecided++
		if u.TotalUndecided <= maxUndecided {
			u.Undecided = append(u.Undecided, view)
		}
		return
	}
	u.Total++
	if u.Total <= maxMatches {
		u.Attempts = append(u.Attempts, view)
	}
}

// chooserOfMatches returns a function that gives an attempt's view, or nil if the filter drops it. A match comes without the
// rest of its cell, so a filter that needs whole cells is applied beforehand.
func (f *filter) chooserOfMatches(ctx context.Context) (func(*pb.Attempt) (*attemptView, error), error) {
	if !f.wholeCells {
		return func(attempt *pb.Attempt) (*attemptView, error) {
			views, err := f.choose([]*pb.Attempt{attempt})
			if len(views) == 0 {
				return nil, err
			}
			return views[0], nil
		}, nil
	}
	type standing struct{ counted, marked bool }
	chosen := map[attemptKeyView]standing{}
	for view, err := range f.attempts(ctx) {
		if err != nil {
			return nil, err
		}
		chosen[view.key()] = standing{view.Counted, view.Marked}
	}
	return func(attempt *pb.Attempt) (*attemptView, error) {
		view := viewOf(attempt)
		found, ok := chosen[view.key()]
		if !ok {
			return nil, nil
		}
		view.Counted = found.counted
		view.Marked = found.marked
		return &view, nil
	}, nil
}
