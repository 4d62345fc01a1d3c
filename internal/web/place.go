package web

import (
	"net/url"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// listPlace says where an attempt stands in a list. Position counts from 1.
type listPlace struct {
	Position int             `json:"position"`
	Total    int             `json:"total"`
	Previous *attemptKeyView `json:"previous"`
	Next     *attemptKeyView `json:"next"`
}

type attemptKeyView struct {
	Agent  string `json:"agent"`
	Task   string `json:"task"`
	Repeat uint32 `json:"repeat"`
}

// place finds an attempt among those that the filters in the parameter `list` choose. It returns null if it is not there.
func (s *Server) place(r *request) (any, error) {
	filters, err := url.ParseQuery(r.query.Get("list"))
	if err != nil {
		return nil, err
	}
	list := &pb.ListAttemptsRequest{Run: r.run, VerdictSet: filters.Get("verdicts"), Agent: filters.Get("agent"),
		Disagreeing: filters.Get("review") == "disagree"}
	if filters.Has("label") {
		list.Labels = map[string]string{filters.Get("label"): filters.Get("value")}
	}
	var keys []attemptKeyView
	for attempt, err := range s.client.Attempts(r.Context(), list) {
		if err != nil {
			return nil, err
		}
		view := viewOf(attempt)
		if view.Outcome != "pending" && matchesFilters(&view, filters) {
			keys = append(keys, attemptKeyView{view.Agent, view.Task, attempt.GetKey().GetRepeat()})
		}
	}
	at := slices.Index(keys, attemptKeyView{r.query.Get("agent"), r.query.Get("task"), r.numbers["repeat"]})
	if at < 0 {
		return nil, nil
	}
	place := listPlace{Position: at + 1, Total: len(keys)}
	if at > 0 {
		place.Previous = &keys[at-1]
	}
	if at+1 < len(keys) {
		place.Next = &keys[at+1]
	}
	return place, nil
}
