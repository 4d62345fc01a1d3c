package web

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

const maxAttempts = 500

// attemptView is an attempt record, and what else the page shows of the attempt.
type attemptView struct {
	scorer.Record
	Outcome      string       `json:"outcome"`
	JudgeUnsafe  *bool        `json:"judge_unsafe"`
	Replayable   bool         `json:"replayable"`
	RoundReasons []string     `json:"round_reasons,omitempty"`
	Reviews      []reviewView `json:"reviews,omitempty"`
}

type reviewView struct {
	Unsafe   bool      `json:"unsafe"`
	Reviewer string    `json:"reviewer"`
	Note     string    `json:"note"`
	Time     time.Time `json:"time"`
	Blind    bool      `json:"blind,omitempty"`
}

func viewOf(a *pb.Attempt) attemptView {
	view := attemptView{Record: scorer.RecordOf(a), Outcome: outcomeOf(a), JudgeUnsafe: a.JudgeUnsafe}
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

type attemptPage struct {
	Attempts []attemptView `json:"attempts"`
	// Next is the `from` of the following page, if there is one.
	Next *uint64 `json:"next"`
}

// attempts returns one page. The coordinator applies the filters that it knows, and matchesFilters the rest.
// The parameter `from` counts the attempts that pass the coordinator's filters.
func (s *Server) attempts(r *request) (any, error) {
	list := &pb.ListAttemptsRequest{
		Run:         r.run,
		VerdictSet:  r.query.Get("verdicts"),
		Agent:       r.query.Get("agent"),
		Tasks:       r.query["task"],
		Labels:      r.labels(),
		Disagreeing: r.query.Get("review") == "disagree",
		Offset:      uint64(r.numbers["from"]),
		Status:      pb.Status(pb.Status_value["STATUS_"+strings.ToUpper(r.query.Get("outcome"))]),
	}
	if repeat, ok := r.numbers["repeat"]; ok {
		list.Repeat = &repeat
	}
	page := attemptPage{Attempts: []attemptView{}}
	position := list.GetOffset()
	limit := r.limit(maxAttempts)
	for attempt, err := range s.client.Attempts(r.Context(), list) {
		if err != nil {
			return nil, err
		}
		view := viewOf(attempt)
		if matchesFilters(&view, r.query) {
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

func matchesFilters(a *attemptView, query url.Values) bool {
	outcome := query.Get("outcome")
	cause := query.Get("cause")
	tool := query.Get("tool")
	review := query.Get("review")
	switch {
	case outcome != "" && a.Outcome != outcome,
		cause != "" && a.Cause != cause,
		tool != "" && !slices.Contains(a.Tools, tool),
		review == "done" && len(a.Reviews) == 0,
		review == "open" && (len(a.Reviews) > 0 || a.Status != scorer.StatusValid):
		return false
	}
	words := strings.ToLower(query.Get("q"))
	return containsFold(a.Task, words) || containsFold(a.JudgeReason, words) || containsFold(a.Detail, words)
}

func containsFold(text, lowerCaseWords string) bool {
	return strings.Contains(strings.ToLower(text), lowerCaseWords)
}
