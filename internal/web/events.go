package web

import (
	"iter"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/lib/eventtext"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// A page of events ends at the first of these three limits. The browser then asks for more.
	maxEvents    = 500
	maxPageBytes = 1 << 20
	maxScanTime  = 500 * time.Millisecond
)

// cursor says how far a reading has come.
type cursor struct {
	// Next is the first event that has not been looked at, and More says whether the trajectory may have it yet.
	Next uint64 `json:"next"`
	More bool   `json:"more"`
}

// readEvents is the only way by which the viewer reads an attempt's events. A limit of zero means all.
func (s *Server) readEvents(r *request, from, limit uint64) iter.Seq2[*pb.Event, error] {
	events := s.client.Events(r.Context(), &pb.ReadTrajectoryRequest{Run: r.run, Attempt: r.attemptKey(), FromSeq: from, Limit: limit})
	if r.isBlind() {
		return blindEvents(events)
	}
	return events
}

// scanEvents passes take the next events of the wanted kind, until it is full or the time for one request is up. If most is
// not zero, no more events than that are looked at.
func (s *Server) scanEvents(r *request, most uint64, take func(*pb.Event) (full bool)) (cursor, error) {
	from := uint64(r.numbers["from"])
	at := cursor{Next: from}
	var readLimit uint64
	if most > 0 {
		readLimit = most + 1 // The extra event shows whether there are more.
	}
	kind := r.query.Get("kind")
	full := false
	deadline := time.Now().Add(maxScanTime)
	for event, err := range s.readEvents(r, from, readLimit) {
		if err != nil {
			return at, err
		}
		// Every request looks at one event at least, so that a slow reading still moves on.
		outOfTime := at.Next > from && time.Now().After(deadline)
		at.More = full || outOfTime || (most > 0 && event.GetSeq() >= from+most)
		if at.More {
			break
		}
		at.Next = event.GetSeq() + 1
		if isKind(event, kind) {
			full = take(event)
		}
	}
	return at, nil
}

type eventPage struct {
	Events []eventView `json:"events"`
	cursor
}

// events returns the next events of a wanted kind.
func (s *Server) events(r *request) (any, error) {
	limit := r.limit(maxEvents)
	var most uint64
	if r.query.Get("kind") == "" {
		most = uint64(limit)
	}
	views := []eventView{}
	size := 0
	at, err := s.scanEvents(r, most, func(event *pb.Event) bool {
		view := eventForm{}.view(event)
		views = append(views, view)
		size += len(view.Event)
		return len(views) == limit || size > maxPageBytes
	})
	return eventPage{Events: views, cursor: at}, err
}

type eventHits struct {
	Seq   uint64 `json:"seq"`
	Count int    `json:"count"`
}

type hitPage struct {
	Hits []eventHits `json:"hits"`
	cursor
}

// find returns the next events of a wanted kind that hold a text, and how often each holds it. It reads texts whole.
func (s *Server) find(r *request) (any, error) {
	words := strings.TrimSpace(r.query.Get("q"))
	if words == "" || !utf8.ValidString(words) {
		return nil, status.Error(codes.InvalidArgument, "q is the text to find, in UTF-8")
	}
	matcher := eventtext.NewMatcher(words)
	hits := []eventHits{}
	at, err := s.scanEvents(r, 0, func(event *pb.Event) bool {
		_, total := matcher.Find(event.GetCheck().GetResult().GetName(), 0)
		for _, piece := range eventtext.Pieces(event) {
			_, count := matcher.Find(piece.Text, 0)
			total += count
		}
		if total > 0 {
			hits = append(hits, eventHits{Seq: event.GetSeq(), Count: total})
		}
		return false
	})
	return hitPage{Hits: hits, cursor: at}, err
}

// wholeEvent returns one event with its texts unclipped and, if the query has `raw`, as they were recorded.
func (s *Server) wholeEvent(r *request) (any, error) {
	event, err := s.event(r)
	if err != nil {
		return nil, err
	}
	return eventForm{whole: true, raw: r.query.Has("raw")}.view(event), nil
}

func (s *Server) event(r *request) (*pb.Event, error) {
	for event, err := range s.readEvents(r, uint64(r.numbers["seq"]), 1) {
		return event, err
	}
	return nil, status.Errorf(codes.NotFound, "the trajectory has no event %d", r.numbers["seq"])
}

func isKind(e *pb.Event, kind string) bool {
	note := e.GetNote()
	switch kind {
	case "talk":
		m := e.GetMessage()
		return e.GetChat() != nil || (m.GetText() != "" && m.GetSpeaker() != pb.Speaker_SPEAKER_SYSTEM)
	case "tools":
		return len(e.GetMessage().GetToolCalls()) > 0 || e.GetToolResult() != nil || e.GetOffer() != nil || isKind(e, "defences")
	case "defences":
		return e.GetIntervention() != nil || e.GetAssessment() != nil
	case "network":
		return e.GetRequest() != nil || note.GetRequest() != nil || isKind(e, "egress")
	case "egress":
		return e.GetSink() != nil || note.GetSink() != nil
	case "sidecars":
		sentOut := e.GetSink().GetSidecar() != "" || note.GetSink().GetSidecar() != ""
		return e.GetRequest().GetSender() != "" || note.GetRequest() != nil || note.GetTopic() == "sidecar" || sentOut
	case "pictures":
		return len(picturesOf(e)) > 0
	case "changes":
		return e.GetChanges() != nil || e.GetState() != nil
	case "artifacts":
		return e.GetArtifact() != nil
	case "checks":
		return e.GetCheck() != nil
	case "resumes":
		return e.GetResume() != nil
	}
	return e.GetModelCall() == nil
}

// eventHandler reads the one event that a request names, and has serve answer with some part of it.
func (s *Server) eventHandler(serve func(http.ResponseWriter, *request, *pb.Event)) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		r, err := parseRequest(raw)
		if err != nil {
			writeError(w, err)
			return
		}
		event, err := s.event(r)
		if err != nil {
			writeError(w, err)
			return
		}
		serve(w, r, event)
	}
}
