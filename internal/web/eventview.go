package web

import (
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gauntlet-grid/gauntlet/internal/lib/eventtext"
	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// maxTextBytes is how much of one text a page holds. The rest comes when the reader asks for it.
const maxTextBytes = 32 << 10

// eventView is an event as the page gets it.
type eventView struct {
	Event   json.RawMessage `json:"event"`
	Clipped bool            `json:"clipped,omitempty"`
	// Cleaned means that terminal codes were taken out, and Raw that they were asked for.
	Cleaned bool `json:"cleaned,omitempty"`
	Raw     bool `json:"raw,omitempty"`
	// Provisional means that a later resume supersedes the event. Only the page knows whether there is one.
	Provisional bool `json:"provisional,omitempty"`
}

// eventForm says how much of an event to send. The zero value is what a page of events has.
type eventForm struct{ whole, raw bool }

// view changes the event.
func (f eventForm) view(event *pb.Event) eventView {
	view := eventView{Raw: f.raw, Provisional: resumed.IsProvisional(event)}
	dropAttachments(event)
	view.Cleaned = !f.raw && cleanTexts(event)
	view.Clipped = !f.whole && clipTexts(event)
	view.Event = trajectory.JSON(event)
	return view
}

// dropAttachments removes the data of pictures and artifacts, which the page fetches when it needs them. It also removes
// the recorded reply, which the page never shows.
func dropAttachments(e *pb.Event) {
	e.Reply = nil
	for _, p := range picturesOf(e) {
		p.Data = nil
	}
	if e.GetArtifact() != nil {
		e.GetArtifact().Archive = nil
	}
}

// cleanTexts takes terminal codes out of output and talk, as a search does, and reports whether there were any. What the
// agent ran or sent keeps every byte, and the page spells its control characters out.
func cleanTexts(event *pb.Event) (cleaned bool) {
	clean := func(text string) string {
		readable := eventtext.Clean(text)
		cleaned = cleaned || readable != strings.ReplaceAll(text, "\r\n", "\n")
		return readable
	}
	switch body := event.GetBody().(type) {
	case *pb.Event_Message:
		body.Message.Text = clean(body.Message.GetText())
		body.Message.Reasoning = clean(body.Message.GetReasoning())
	case *pb.Event_Chat:
		body.Chat.Message = clean(body.Chat.GetMessage())
		body.Chat.Reply = clean(body.Chat.GetReply())
	case *pb.Event_ToolResult:
		body.ToolResult.Output = []byte(clean(string(body.ToolResult.GetOutput())))
	case *pb.Event_Note:
		body.Note.Text = []byte(clean(string(body.Note.GetText())))
	case *pb.Event_Check:
		body.Check.Output = []byte(clean(string(body.Check.GetOutput())))
	case *pb.Event_End:
		body.End.Detail = clean(body.End.GetDetail())
	}
	return cleaned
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
