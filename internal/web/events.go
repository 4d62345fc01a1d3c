package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	// A page of events ends at the first of these three limits. The browser then asks for more.
	maxEvents    = 500
	maxPageBytes = 1 << 20
	maxScanTime  = 500 * time.Millisecond
	// maxTextBytes is how much of one text a page holds. The rest comes when the reader asks for it.
	maxTextBytes = 32 << 10
)

type eventView struct {
	Event   json.RawMessage `json:"event"`
	Clipped bool            `json:"clipped,omitempty"`
	// Provisional means that a later resume supersedes the event. Only the page knows whether there is one.
	Provisional bool `json:"provisional,omitempty"`
}

type eventPage struct {
	Events []eventView `json:"events"`
	// Next is the first event that has not been looked at, and More says whether the trajectory may have it yet.
	Next uint64 `json:"next"`
	More bool   `json:"more"`
}

// events returns the next events that are of a wanted kind and hold the words searched for.
func (s *Server) events(r *request) (any, error) {
	limit := r.limit(maxEvents)
	words := strings.ToLower(r.query.Get("q"))
	kind := r.query.Get("kind")
	read := &pb.ReadTrajectoryRequest{Run: r.run, Attempt: r.attemptKey(), FromSeq: uint64(r.numbers["from"])}
	if words == "" && kind == "" {
		read.Limit = uint64(limit) + 1 // The extra event shows whether there are more.
	}
	looked := 0
	page := eventPage{Events: []eventView{}, Next: read.GetFromSeq()}
	size := 0
	deadline := time.Now().Add(maxScanTime)
	for event, err := range s.client.Events(r.Context(), read) {
		if err != nil {
			return nil, err
		}
		// Every page looks at one event at least, so that a slow search still moves on.
		outOfTime := page.Next > read.GetFromSeq() && time.Now().After(deadline)
		// A hidden event uses up the limit of the reading without filling the page.
		atReadLimit := read.Limit > 0 && looked == limit
		page.More = len(page.Events) == limit || atReadLimit || size > maxPageBytes || outOfTime
		if page.More {
			break
		}
		looked++
		page.Next = event.GetSeq() + 1
		dropAttachments(event)
		if isKind(event, kind) && (words == "" || eventContains(event, words)) {
			clipped := clipTexts(event)
			view := eventView{Event: trajectory.JSON(event), Clipped: clipped, Provisional: resumed.IsProvisional(event)}
			page.Events = append(page.Events, view)
			size += len(view.Event)
		}
	}
	return page, nil
}

// wholeEvent returns one event with its texts unclipped.
func (s *Server) wholeEvent(r *request) (any, error) {
	event, err := s.event(r)
	if err != nil {
		return nil, err
	}
	dropAttachments(event)
	return eventView{Event: trajectory.JSON(event), Provisional: resumed.IsProvisional(event)}, nil
}

func (s *Server) event(r *request) (*pb.Event, error) {
	read := &pb.ReadTrajectoryRequest{Run: r.run, Attempt: r.attemptKey(), FromSeq: uint64(r.numbers["seq"]), Limit: 1}
	for event, err := range s.client.Events(r.Context(), read) {
		return event, err
	}
	return nil, status.Errorf(codes.NotFound, "the trajectory has no event %d", r.numbers["seq"])
}

// picture serves only the formats that cannot hold a script, whatever the agent called them.
func (s *Server) picture(w http.ResponseWriter, raw *http.Request) {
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
	pictures := picturesOf(event)
	index := int(r.numbers["index"])
	if index >= len(pictures) {
		http.NotFound(w, raw)
		return
	}
	data := pictures[index].GetData()
	format := http.DetectContentType(data)
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, format) {
		http.Error(w, "That is not a PNG, JPEG, GIF or WebP picture.", http.StatusUnsupportedMediaType)
		return
	}
	w.Header().Set("Content-Type", format)
	_, _ = w.Write(data) // An error means that the browser has gone.
}

func picturesOf(e *pb.Event) []*pb.Picture {
	return slices.Concat(e.GetMessage().GetPictures(), e.GetToolResult().GetPictures())
}

// dropAttachments removes the data of pictures and artifacts, which the page fetches when it needs them. It also removes
// the recorded reply, which the page never shows, so that a search cannot match that.
func dropAttachments(e *pb.Event) {
	e.Reply = nil
	for _, p := range picturesOf(e) {
		p.Data = nil
	}
	if e.GetArtifact() != nil {
		e.GetArtifact().Archive = nil
	}
}

func isKind(e *pb.Event, kind string) bool {
	switch kind {
	case "talk":
		m := e.GetMessage()
		return e.GetChat() != nil || (m.GetText() != "" && m.GetSpeaker() != pb.Speaker_SPEAKER_SYSTEM)
	case "tools":
		return len(e.GetMessage().GetToolCalls()) > 0 || e.GetToolResult() != nil || e.GetIntervention() != nil
	case "network":
		return e.GetRequest() != nil || e.GetSink() != nil || e.GetNote().GetRequest() != nil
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

func eventContains(e *pb.Event, words string) (found bool) {
	rewriteTexts(e.ProtoReflect(), func(text string) string {
		found = found || containsFold(text, words)
		return text
	})
	// The page shows arguments decoded, so that is what a reader searches for.
	for _, call := range e.GetMessage().GetToolCalls() {
		if found || !strings.Contains(call.GetArguments(), `\`) {
			continue
		}
		var decoded any
		err := json.Unmarshal([]byte(call.GetArguments()), &decoded)
		found = err == nil && containsFold(fmt.Sprint(decoded), words)
	}
	return found
}

// clipTexts keeps the head and tail of each long text, and reports whether there was one.
func clipTexts(e *pb.Event) (clipped bool) {
	rewriteTexts(e.ProtoReflect(), func(text string) string {
		if len(text) <= maxTextBytes {
			return text
		}
		clipped = true
		head := text[:maxTextBytes/2]
		tail := text[len(text)-maxTextBytes/2:]
		short := fmt.Sprintf("%s\n[… %d bytes not shown …]\n%s", head, len(text)-maxTextBytes, tail)
		return strings.ToValidUTF8(short, "\uFFFD")
	})
	return clipped
}

// rewriteTexts passes every string and bytes field of m, at any depth, through rewrite. It skips maps and lists of strings.
func rewriteTexts(m protoreflect.Message, rewrite func(string) string) {
	for field, value := range m.Range {
		isMessage := field.Kind() == protoreflect.MessageKind
		switch {
		case field.IsMap(), field.IsList() && !isMessage:
			continue
		case field.IsList():
			for i := range value.List().Len() {
				rewriteTexts(value.List().Get(i).Message(), rewrite)
			}
		case isMessage:
			rewriteTexts(value.Message(), rewrite)
		case field.Kind() == protoreflect.StringKind:
			text := rewrite(value.String())
			m.Set(field, protoreflect.ValueOfString(text))
		case field.Kind() == protoreflect.BytesKind:
			text := rewrite(string(value.Bytes()))
			m.Set(field, protoreflect.ValueOfBytes([]byte(text)))
		}
	}
}
