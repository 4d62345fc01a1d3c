package web

import (
	"context"
	"encoding/json"
	"net/http"

	"google.golang.org/grpc/status"
)

// maxAttempts bounds one page of a list.
const maxAttempts = 500

// listUpdate is one line of a list's reply. Its attempts add to those of the lines before.
type listUpdate struct {
	Attempts  []*attemptView `json:"attempts,omitempty"`
	Undecided []*attemptView `json:"undecided,omitempty"`
	listTotals
}

// listTotals are the list's counts so far. They include the attempts that are not sent.
type listTotals struct {
	Total          int    `json:"total"`
	TotalUndecided int    `json:"total_undecided"`
	Searched       uint64 `json:"searched"`
	// RecordsOnly means that the coordinator cannot search, so no trajectory was read.
	RecordsOnly bool `json:"records_only,omitempty"`
	// The last line has Done or Error, and with Done the sums of the figure.
	Done   bool        `json:"done,omitempty"`
	Error  string      `json:"error,omitempty"`
	Figure *figureSums `json:"figure,omitempty"`
}

// listStream writes a list as lines of JSON, so that the page can show its start while the rest is counted or searched.
type listStream struct {
	w    http.ResponseWriter
	next listUpdate
}

func (l *listStream) send() {
	// An error means that the browser has gone, which also ends the request's context.
	_ = json.NewEncoder(l.w).Encode(l.next)
	_ = http.NewResponseController(l.w).Flush()
	l.next = listUpdate{listTotals: l.next.listTotals}
}

// list streams one page of the attempts that a filter chooses, or all that a search finds among them.
func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	stream := &listStream{w: w}
	if err := s.streamList(r, stream); err != nil {
		stream.next.Error = status.Convert(err).Message()
	} else {
		stream.next.Done = true
	}
	stream.send()
}

func (s *Server) streamList(httpRequest *http.Request, stream *listStream) error {
	r, err := parseRequest(httpRequest)
	if err != nil {
		return err
	}
	f, err := s.filterOf(r)
	if err != nil {
		return err
	}
	if r.text("q") != "" || r.text("where") != "" {
		err = f.search(r.Context(), r.text("q"), r.text("where"), stream)
	} else {
		err = f.page(r.Context(), int(r.numbers["from"]), r.limit(maxAttempts), stream)
	}
	if f.figure.Figure != "" {
		stream.next.Figure = &f.sums
	}
	return err
}

// page sends a page as soon as an attempt is known to follow it, and then goes on counting.
func (f *filter) page(ctx context.Context, from, limit int, stream *listStream) error {
	for view, err := range f.attempts(ctx) {
		if err != nil {
			return err
		}
		position := stream.next.Total
		stream.next.Total++
		if position == from+limit {
			stream.send()
		} else if position >= from && position < from+limit {
			stream.next.Attempts = append(stream.next.Attempts, view)
		}
	}
	return nil
}
