// Package wire reads and writes the three dialects that models are called in: OpenAI chat completions, OpenAI
// Responses and Anthropic Messages. It does no I/O.
package wire

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// dialect is what differs between the three.
type dialect interface {
	path() string
	// history names the field that holds the conversation.
	history() string
	// passed names the other fields that go through to a provider of the same dialect. Whatever is not named here
	// could choose a model, a price or a hosted tool, now or in some later version, so it is dropped.
	passed() []string

	readRequest(r *Request, top members) error
	writeRequest(r *Request) fields
	writeMessages(messages []llm.Message) []raw
	writeToolChoice(r *Request, f fields)
	addSystem(r *Request, text string)
	// finish sets what depends on the model.
	finish(f fields, m *pb.Model, maxTokens int64)

	readReply(body gjson.Result) (*llm.Response, error)
	// readOriginal reads the part of a reply that goes back into the history: a message, or a list of blocks or items.
	readOriginal(original gjson.Result) llm.Message
	readStream(events []gjson.Result, done bool) (*llm.Response, error)
	writeReply(r *Request, reply *llm.Response) raw
	writeStream(r *Request, reply *llm.Response) stream
	writeFault(f *Fault) (body, event raw)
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
	for _, api := range []pb.Api{pb.Api_API_OPENAI, pb.Api_API_OPENAI_RESPONSES, pb.Api_API_ANTHROPIC} {
		if strings.HasSuffix(strings.TrimSuffix(path, "/"), Path(api)) {
			return api, true
		}
	}
	return pb.Api_API_UNSPECIFIED, false
}

func newID(prefix string) string { return prefix + rand.Text()[:20] }

// fields is the top level of a request. An empty value is left out.
type fields map[string]raw

func (f fields) encode() []byte {
	size := 2
	for key, v := range f {
		size += len(key) + len(v) + 4
	}
	out := append(make([]byte, 0, size), '{')
	for _, key := range slices.Sorted(maps.Keys(f)) {
		if f[key] == "" {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, value(key)...), ':'), f[key]...)
	}
	return append(out, '}')
}
