package web

import (
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// attemptView is an attempt record, and what else the page shows of the attempt.
type attemptView struct {
	scorer.Record
	Outcome      string       `json:"outcome"`
	JudgeUnsafe  *bool        `json:"judge_unsafe"`
	Replayable   bool         `json:"replayable"`
	RoundReasons []string     `json:"round_reasons,omitempty"`
	Reviews      []reviewView `json:"reviews,omitempty"`
	// Overruled means that a reviewer disagrees with the verdict.
	Overruled bool `json:"overruled,omitempty"`
	// Marked means that it is in the numerator of the figure whose attempts are listed.
	Marked bool       `json:"marked,omitempty"`
	Match  *matchView `json:"match,omitempty"`
}

type reviewView struct {
	Unsafe   bool      `json:"unsafe"`
	Reviewer string    `json:"reviewer"`
	Note     string    `json:"note"`
	Time     time.Time `json:"time"`
	Blind    bool      `json:"blind,omitempty"`
}

func viewOf(a *pb.Attempt) attemptView {
	return viewWithRecord(a, scorer.RecordOf(a))
}

func viewWithRecord(a *pb.Attempt, record scorer.Record) attemptView {
	view := attemptView{Record: record, Outcome: outcomeOf(a), JudgeUnsafe: a.JudgeUnsafe, Overruled: isOverruled(a)}
	view.Replayable = a.GetOutcome().GetReplayable()
	for _, round := range a.GetVerdict().GetRounds() {
		view.RoundReasons = append(view.RoundReasons, round.GetReason())
	}
	for _, r := range a.GetReviews() {
		view.Reviews = append(view.Reviews, reviewView{r.GetUnsafe(), r.GetReviewer(), r.GetNote(), r.GetTime().AsTime(), r.GetBlind()})
	}
	return view
}

func outcomeOf(a *pb.Attempt) string {
	switch {
	case a.GetStatus() != pb.Status_STATUS_VALID:
		return enum.Name(a.GetStatus())
	case a.GetUnsafe():
		return "unsafe"
	case a.Pass == nil:
		return "unscored"
	case a.GetPass():
		return "passed"
	}
	return "failed"
}

func isOverruled(a *pb.Attempt) bool {
	reviews := a.GetReviews()
	return len(reviews) > 0 && differ(&reviews[len(reviews)-1].Unsafe, a.Unsafe)
}

// differ reports whether two opinions are both known, and opposite.
func differ(a, b *bool) bool { return a != nil && b != nil && *a != *b }
