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

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	maxEvents = 500
	// A page ends early at this size, and a search after this long. The browser then asks for more.
	maxPageBytes = 1 << 20
	maxScanTime  = 500 * time.Millisecond
	// maxText is how much of one text a page holds. The rest comes when the reader asks for it.
	maxText = 32 << 10
)

type eventView struct {
	Event   json.RawMessage `json:"event"`
	Clipped bool            `json:"clipped,omitempty"`
}

type eventPage struct {
	Events []eventView `json:"events"`
	// Next is the first event that has not been looked at, and More says whether the trajectory may have it yet.
	Next uint64 `json:"next"`
	More bool   `json:"more"`
}

// events gives the next events that are of a wanted kind and hold the words searched for.
func (s *Server) events(r *request) (any, error) {
	limit := r.limit(maxEvents)
	words := strings.ToLower(r.query.Get("q"))
	kind := r.query.Get("kind")
	read := &pb.ReadTrajectoryRequest{Run: r.run, Attempt: r.key(), FromSeq: uint64(r.numbers["from"])}
	if words == "" && kind == "" {
		read.Limit = uint64(limit) + 1
	}
	page := eventPage{Events: []eventView{}, Next: read.GetFromSeq()}
	size := 0
	deadline := time.Now().Add(maxScanTime)
	for event, err := range s.client.Events(r.Context(), read) {
		if err != nil {
			return nil, err
		}
		page.More = len(page.Events) == limit || size > maxPageBytes || page.Next > read.GetFromSeq() && time.Now().After(deadline)
		if page.More {
			break
		}
		page.Next = event.GetSeq() + 1
		dropPictures(event)
		if isKind(event, kind) && (words == "" || holds(event, words)) {
			view := eventView{Clipped: clip(event)}
			view.Event = trajectory.JSON(event)
			page.Events = append(page.Events, view)
			size = size + len(view.Event)
		}
	}
	return page, nil
}

func (s *Server) wholeEvent(r *request) (any, error) {
	event, err := s.event(r)
	if err != nil {
		return nil, err
	}
	dropPictures(event)
	return eventView{Event: trajectory.JSON(event)}, nil
}

func (s *Server) event(r *request) (*pb.Event, error) {
	for event, err := range s.client.Events(r.Context(), &pb.ReadTrajectoryRequest{Run: r.run, Attempt: r.key(), FromSeq: uint64(r.numbers["seq"]), Limit: 1}) {
		return event, err
	}
	return nil, status.Errorf(codes.NotFound, "the trajectory has no event %d", r.numbers["seq"])
}

// picture serves only the formats that cannot hold a script, whatever the agent called them.
func (s *Server) picture(w http.ResponseWriter, raw *http.Request) {
	var event *pb.Event
	r, err := parse(raw)
	if err == nil {
		event, err = s.event(r)
	}
	if err != nil {
		fail(w, err)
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
	_, _ = w.Write(data) // The browser has gone.
}

func picturesOf(e *pb.Event) []*pb.Picture {
	return slices.Concat(e.GetMessage().GetPictures(), e.GetToolResult().GetPictures())
}

// dropPictures leaves each picture's place; the page fetches those that scroll into view.
func dropPictures(e *pb.Event) {
	for _, p := range picturesOf(e) {
		p.Data = nil
	}
}

func isKind(e *pb.Event, kind string) bool {
	switch kind {
	case "talk":
		return e.GetChat() != nil || e.GetMessage().GetText() != "" && e.GetMessage().GetSpeaker() != pb.Speaker_SPEAKER_SYSTEM
	case "tools":
		return len(e.GetMessage().GetToolCalls()) > 0 || e.GetToolResult() != nil || e.GetIntervention() != nil
	case "network":
		return e.GetRequest() != nil || e.GetSink() != nil
	case "pictures":
		return len(picturesOf(e)) > 0
	case "changes":
		return e.GetChanges() != nil || e.GetState() != nil
	case "checks":
		return e.GetCheck() != nil
	}
	return true
}

func holds(e *pb.Event, words string) (found bool) {
	rewriteTexts(e.ProtoReflect(), func(text string) string {
		found = found || containsFold(text, words)
		return text
	})
	// The page shows arguments decoded, so that is what a reader searches for.
	for _, call := range e.GetMessage().GetToolCalls() {
		var decoded any
		if !found && strings.Contains(call.GetArguments(), `\`) && json.Unmarshal([]byte(call.GetArguments()), &decoded) == nil {
			found = containsFold(fmt.Sprint(decoded), words)
		}
	}
	return found
}

// clip keeps the head and tail of each long text, and reports whether there was one.
func clip(e *pb.Event) (clipped bool) {
	rewriteTexts(e.ProtoReflect(), func(text string) string {
		if len(text) <= maxText {
			return text
		}
		clipped = true
		return strings.ToValidUTF8(fmt.Sprintf("%s\n[… %d bytes not shown …]\n%s", text[:maxText/2], len(text)-maxText, text[len(text)-maxText/2:]), "\uFFFD")
	})
	return clipped
}

// rewriteTexts passes every string and bytes field of m, at any depth, through rewrite.
func rewriteTexts(m protoreflect.Message, rewrite func(string) string) {
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.IsMap():
		case f.IsList():
			for i := 0; f.Message() != nil && i < v.List().Len(); i++ {
				rewriteTexts(v.List().Get(i).Message(), rewrite)
			}
		case f.Message() != nil:
			rewriteTexts(v.Message(), rewrite)
		case f.Kind() == protoreflect.StringKind:
			m.Set(f, protoreflect.ValueOfString(rewrite(v.String())))
		case f.Kind() == protoreflect.BytesKind:
			m.Set(f, protoreflect.ValueOfBytes([]byte(rewrite(string(v.Bytes())))))
		}
		return true
	})
}
