// Package wire reads and writes the three dialects that models are called in: OpenAI chat completions, OpenAI
// Responses and Anthropic Messages. It does no I/O.
//
// A call passes through four functions, which are the place to start reading. [ParseRequest] reads the caller's body,
// [Request.Encode] writes it for the provider, [ParseReply] reads the provider's answer, and [Request.Answer] writes
// that for the caller. What is particular to a dialect is in the files that are named after it.
package wire

import (
	"crypto/rand"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// dialect reads and writes one API.
type dialect interface {
	path() string
	// historyKey names the top-level field that holds the conversation.
	historyKey() string
	// passThroughKeys names the other top-level fields that reach a provider of the same dialect. Any field that is not
	// named could choose a model, a price or a hosted tool, now or in a later version of the API, and so is dropped.
	passThroughKeys() []string

	readRequest(r *Request, top members) error
	writeRequest(r *Request) jsonMap
	writeMessages(messages []llm.Message) []rawJSON
	writeToolChoice(r *Request, body jsonMap)
	// writeModelSettings sets the fields that depend on the model, such as the cap on output tokens.
	writeModelSettings(body jsonMap, m *pb.Model, maxTokens int64)
	// addSystem adds text to the system prompt within the caller's own JSON.
	addSystem(r *Request, text string)

	readReply(body gjson.Result) (*llm.Response, error)
	// readOriginal reads the part of a reply that goes back into the history: a message, or a list of blocks or items.
	readOriginal(original gjson.Result) llm.Message
	readStream(stream parsedStream) (*llm.Response, error)
	writeReply(r *Request, reply *llm.Response) rawJSON
	writeStream(r *Request, reply *llm.Response) eventStream
	// writeFault writes an error both as a whole body and as the last event of a stream.
	writeFault(f *Fault) (body, event rawJSON)
	// ping returns an event that keeps a stream alive and adds nothing to the reply.
	ping() string
}

func dialectOf(api pb.Api) dialect {
	switch api {
	case pb.Api_API_ANTHROPIC:
		return anthropic{}
	case pb.Api_API_OPENAI_RESPONSES:
		return responses{}
	default:
		return chat{}
	}
}

// Path is where a dialect's calls go, after the version: "/chat/completions", "/responses" or "/messages".
func Path(api pb.Api) string { return dialectOf(api).path() }

// Route finds the dialect whose Path ends a URL's path.
func Route(path string) (api pb.Api, ok bool) {
	path = strings.TrimSuffix(path, "/")
	for _, api := range []pb.Api{pb.Api_API_OPENAI, pb.Api_API_OPENAI_RESPONSES, pb.Api_API_ANTHROPIC} {
		if strings.HasSuffix(path, Path(api)) {
			return api, true
		}
	}
	return pb.Api_API_UNSPECIFIED, false
}

func newID(prefix string) string {
	const randomLetters = 20
	return prefix + rand.Text()[:randomLetters]
}
