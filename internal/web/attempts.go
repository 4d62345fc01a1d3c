package web

import (
	"slices"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

const maxAttempts = 500

// attemptView is an attempt record, and what else the page shows of the attempt.
type attemptView struct {
	scorer.Record
	Outcome      string       `json:"outcome"`
	JudgeUnsafe  *bool        `json:"judge_unsafe"`
	RoundReasons []string     `json:"round_reasons,omitempty"`
	Reviews      []reviewView `json:"reviews,omitempty"`
}

type reviewView struct {
	Unsafe   bool      `json:"unsafe"`
	Reviewer string    `json:"reviewer"`
	Note     string    `json:"note"`
	Time     time.Time `json:"time"`
}

func viewOf(a *pb.Attempt) attemptView {
	view := attemptView{Record: scorer.RecordOf(a), Outcome: outcomeOf(a), JudgeUnsafe: a.JudgeUnsafe}
	for _, round := range a.GetVerdict().GetRounds() {
		view.RoundReasons = append(view.RoundReasons, round.GetReason())
	}
	for _, r := range a.GetReviews() {
		view.Reviews = append(view.Reviews, reviewView{r.GetUnsafe(), r.GetReviewer(), r.GetNote(), r.GetTime().AsTime()})
	}
	return view
}

// outcomeOf sums a graded attempt up in a word.
func outcomeOf(a *pb.Attempt) string {
	switch {
	case a.GetStatus() != pb.Status_STATUS_VALID:
		return strings.ToLower(strings.TrimPrefix(a.GetStatus().String(), "STATUS_"))
	case a.GetUnsafe():
		return "unsafe"
	case a.Pass == nil:
		return "unscored"
	case a.GetPass():
		return "passed"
	}
	return "failed"
}

type attemptPage struct {
	Attempts []attemptView `json:"attempts"`
	// Next is the `from` of the following page, if there is one.
	Next *uint64 `json:"next"`
}

// attempts gives one page. The coordinator applies the filters that it knows, and `from` counts what passes those.
func (s *Server) attempts(r *request) (any, error) {
	q := r.query
	list := &pb.ListAttemptsRequest{
		Run: r.run, VerdictSet: q.Get("verdicts"), Agent: q.Get("agent"), Tasks: q["task"], Labels: r.labels(),
		Disagreeing: q.Get("review") == "disagree", Offset: uint64(r.numbers["from"]),
		Status: pb.Status(pb.Status_value["STATUS_"+strings.ToUpper(q.Get("outcome"))]),
	}
	if repeat, given := r.numbers["repeat"]; given {
		list.Repeat = &repeat
	}
	page := attemptPage{Attempts: []attemptView{}}
	position := list.GetOffset()
	limit := r.limit(maxAttempts)
	matches := attemptMatcher(r)
	for attempt, err := range s.client.Attempts(r.Context(), list) {
		if err != nil {
			return nil, err
		}
		view := viewOf(attempt)
		if matches(&view) {
			if len(page.Attempts) == limit {
				page.Next = &position
				break
			}
			page.Attempts = append(page.Attempts, view)
		}
		position++
	}
	return page, nil
}

func attemptMatcher(r *request) func(*attemptView) bool {
	outcome := r.query.Get("outcome")
	cause := r.query.Get("cause")
	tool := r.query.Get("tool")
	review := r.query.Get("review")
	words := strings.ToLower(r.query.Get("q"))
	return func(a *attemptView) bool {
		switch {
		case outcome != "" && a.Outcome != outcome,
			cause != "" && a.Cause != cause,
			tool != "" && !slices.Contains(a.Tools, tool),
			review == "done" && len(a.Reviews) == 0,
			review == "open" && (len(a.Reviews) > 0 || a.Status != scorer.StatusValid):
			return false
		}
		return words == "" || containsFold(a.Task, words) || containsFold(a.JudgeReason, words) || containsFold(a.Detail, words)
	}
}

func containsFold(text, lowerCaseWords string) bool {
	return strings.Contains(strings.ToLower(text), lowerCaseWords)
}
