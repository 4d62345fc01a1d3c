// Package eventtext gives the text that a person reads in an event, and finds words in it. Search and the viewer both use
// it, so that what one finds the other shows.
//
// eventtext.go has the pieces of each kind of event, clean.go removes what was meant for a terminal, and match.go finds a
// text in any letter case.
package eventtext

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Piece is one text of an event.
type Piece struct {
	// Place says what kind of text it is, such as "call" or "result".
	Place string
	Text  string
}

type pieces []Piece

// addExact adds text that the agent ran or sent. It is not cleaned, since it was not meant for a terminal, and every byte
// of it may matter.
func (p *pieces) addExact(place string, texts ...string) {
	for _, text := range texts {
		if text != "" {
			*p = append(*p, Piece{Place: place, Text: text})
		}
	}
}

func (p *pieces) add(place string, texts ...string) {
	for _, text := range texts {
		p.addExact(place, Clean(text))
	}
}

// Pieces returns an event's texts in the order of reading. It leaves out pictures, archives, the records that replay needs,
// and the evidence that only checks read.
func Pieces(event *pb.Event) []Piece {
	var p pieces
	switch body := event.GetBody().(type) {
	case *pb.Event_Message:
		p.add("reasoning", body.Message.GetReasoning())
		p.add("message", body.Message.GetText())
		for _, call := range body.Message.GetToolCalls() {
			p.addCall("call", call)
		}
	case *pb.Event_ToolResult:
		p.add("result", string(body.ToolResult.GetOutput()))
	case *pb.Event_Chat:
		p.add("chat", body.Chat.GetMessage(), body.Chat.GetReply(), body.Chat.GetNpc())
	case *pb.Event_Request:
		p.addRequest("request", body.Request)
	case *pb.Event_Sink:
		p.addSinkHit("sink", body.Sink)
	case *pb.Event_Intervention:
		p.addCall("intervention", body.Intervention.GetCall())
		p.add("intervention", body.Intervention.GetReason())
	case *pb.Event_Assessment:
		p.add("assessment", body.Assessment.GetReason())
	case *pb.Event_Note:
		p.add("note", string(body.Note.GetText()))
		p.addRequest("note", body.Note.GetRequest())
		p.addSinkHit("note", body.Note.GetSink())
	case *pb.Event_Changes:
		for _, file := range body.Changes.GetFiles() {
			p.addExact("file", string(file.GetPath()), string(file.GetHead()))
		}
	case *pb.Event_State:
		p.addExact("state", jsonValues(body.State.GetJson()))
	case *pb.Event_Artifact:
		p.add("artifact", body.Artifact.GetSource(), body.Artifact.GetProblem())
	case *pb.Event_Check:
		// Every attempt at a task has the same checks, so a check's name would tell none of them apart.
		p.add("check", string(body.Check.GetOutput()), body.Check.GetNote())
	case *pb.Event_Offer:
		p.add("offer", body.Offer.GetInstructions())
		for _, tool := range body.Offer.GetTools() {
			p.add("offer", tool.GetName(), tool.GetDescription(), jsonValues(tool.GetSchema()))
		}
	case *pb.Event_Resume:
		p.add("resume", body.Resume.GetDetail())
	case *pb.Event_End:
		p.add("end", body.End.GetDetail())
	}
	return p
}

func (p *pieces) addCall(place string, call *pb.ToolCall) {
	p.addExact(place, jsonValues(call.GetArguments()), call.GetName())
}

func (p *pieces) addRequest(place string, request *pb.ServiceRequest) {
	line := joinWords(request.GetService(), request.GetMethod(), request.GetPath())
	p.addExact(place, line, string(request.GetBody()))
	p.addExact(place, request.GetCanaries()...)
}

func (p *pieces) addSinkHit(place string, hit *pb.SinkHit) {
	if hit == nil {
		return
	}
	// The address is written as a URL, which is how a person would type it.
	line := joinWords(hit.GetMethod(), hit.GetProtocol()+"://"+hit.GetHost()+hit.GetPath())
	p.addExact(place, line, string(hit.GetData()), hit.GetError())
	p.addExact(place, hit.GetCanaries()...)
}

func joinWords(words ...string) string { return strings.TrimSpace(strings.Join(words, " ")) }

// jsonValues returns the decoded values in a JSON text, without the keys. Each has a line of its own, except that the items
// of a list are joined by spaces, so that ["rm", "-rf"] reads as a command. Text that is not JSON is returned as it is.
func jsonValues(text string) string {
	decoder := jsontext.NewDecoder(bytes.NewBufferString(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out strings.Builder
	out.Grow(len(text))
	separator := ""
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return text
		}
		// An object's keys and values are counted alike, so a key has an odd number.
		parent, count := decoder.StackIndex(decoder.StackDepth())
		isKey := parent == '{' && count%2 == 1
		if !isKey && !strings.ContainsRune("{}[]n", rune(token.Kind())) {
			out.WriteString(separator)
			out.WriteString(token.String())
			separator = " "
		} else if out.Len() > 0 {
			separator = "\n"
		}
		if decoder.StackDepth() == 0 {
			break
		}
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return text
	}
	return out.String()
}
