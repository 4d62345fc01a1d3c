package wire

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

const bytesPerToken = 4

// Request is a call on its way to a provider. A request from ParseRequest keeps the caller's own JSON, which Encode uses
// when the provider speaks the same dialect, so change its conversation only through Insert and AddSystem.
type Request struct {
	llm.Request
	// API is the caller's dialect. It is unspecified in a request that was not parsed.
	API pb.Api
	// Model is what the caller asked for. Encode ignores it.
	Model  string
	Stream bool
	// Removed names the hosted tools and remote content that were taken out.
	Removed []string

	// rawFields holds the caller's top-level fields that may reach a provider. It is nil in a request that was not parsed.
	rawFields jsonMap
	// rawHistory is the conversation as the caller wrote it. Messages[i] starts at rawHistory[rawIndex[i]].
	rawHistory []rawJSON
	rawIndex   []int
	// mustRewrite is set when the caller's JSON holds something that is not known to be safe to send to a provider.
	mustRewrite bool
	// aliases describes the tools of a Responses request, by their name in Tools.
	aliases map[string]alias
	// wantsUsage is set if a caller in the chat dialect asked for the usage at the end of its stream.
	wantsUsage bool
	// parts counts the messages, blocks and tools that have been read, which maxParts limits.
	parts int
}

// Insert puts messages before Messages[at], which must be an assistant's message or the end.
func (r *Request) Insert(at int, messages ...llm.Message) {
	r.Messages = slices.Insert(slices.Clip(r.Messages), at, messages...)
	if r.rawFields == nil {
		return
	}
	position := len(r.rawHistory)
	if at < len(r.rawIndex) {
		position = r.rawIndex[at]
	}
	items := dialectOf(r.API).writeMessages(messages)
	r.rawHistory = slices.Insert(r.rawHistory, position, items...)
	for i := at; i < len(r.rawIndex); i++ {
		r.rawIndex[i] += len(items)
	}
	r.rawIndex = slices.Insert(r.rawIndex, at, slices.Repeat([]int{position}, len(messages))...)
}

// AddSystem adds text to the end of the system prompt.
func (r *Request) AddSystem(text string) {
	at := countLeadingSystem(r.Messages)
	if r.rawFields != nil {
		dialectOf(r.API).addSystem(r, text)
		r.rawIndex = slices.Insert(r.rawIndex, at, 0)
	}
	r.Messages = slices.Insert(slices.Clip(r.Messages), at, llm.Message{Role: llm.System, Text: text})
}

// Passes reports whether Encode sends the caller's own JSON to m, instead of writing the request afresh.
func (r *Request) Passes(m *pb.Model) bool {
	return r.rawFields != nil && !r.mustRewrite && dialectOf(r.API) == dialectOf(m.GetApi())
}

// Encode makes the body to send to m, with m's name, its cap on output tokens and its params.
func (r *Request) Encode(m *pb.Model) []byte {
	d := dialectOf(m.GetApi())
	var body jsonMap
	if r.Passes(m) {
		body = maps.Clone(r.rawFields)
		body[d.historyKey()] = array(r.rawHistory...)
	} else {
		body = d.writeRequest(r)
	}
	body["temperature"] = onlyIf(r.Temperature != nil, r.Temperature)
	body["top_p"] = onlyIf(r.TopP != nil, r.TopP)
	if len(r.Tools) == 0 {
		delete(body, "tools")
	} else {
		d.writeToolChoice(r, body)
	}

	params := gjson.Parse(m.GetParams()).Map()
	body["stream"] = onlyIf(r.Stream, true)
	if stream, ok := params["stream"]; ok {
		body["stream"] = onlyIf(stream.Bool(), true)
	}
	d.writeModelSettings(body, m, r.outputCap(m))
	for key, v := range params {
		body[key] = merge(body[key], v)
	}
	body["model"] = toJSON(m.GetModel())
	return []byte(body.encode())
}

// outputCap returns the most output tokens to ask m for, or zero for no cap.
func (r *Request) outputCap(m *pb.Model) int64 {
	tokens := max(r.MaxTokens, 0)
	limit := m.GetMaxTokens()
	if limit > 0 && (tokens == 0 || tokens > limit) {
		tokens = limit
	}
	// Some servers refuse a request whose input and cap together pass the window, long before the input alone does.
	window := m.GetContextWindow()
	if window > 0 {
		const minRoom = 1024
		input := r.Tokens() * 4 / 3 // The estimate may be low, so a third is added.
		tokens = min(tokens, max(window-input, minRoom))
	}
	return tokens
}

// Tokens estimates the size of the input, at four bytes a token.
func (r *Request) Tokens() int64 {
	var tokens int64
	for _, tool := range r.Tools {
		tokens += int64(len(tool.Name)+len(tool.Description)+len(tool.Schema)) / bytesPerToken
	}
	for i := range r.Messages {
		tokens += Tokens(&r.Messages[i])
	}
	return tokens
}

// Tokens estimates the size of a message, at four bytes a token.
func Tokens(m *llm.Message) int64 {
	const (
		tokensPerMessage = 4
		tokensPerImage   = 1500
	)
	size := len(m.Text)
	for _, call := range m.ToolCalls {
		size += len(call.Name) + len(call.Arguments)
	}
	for _, block := range m.Reasoning {
		size += len(block.Text)
	}
	return int64(size/bytesPerToken + tokensPerMessage + tokensPerImage*len(m.Images))
}

func parametersOf(tool llm.ToolSpec) rawJSON {
	if len(tool.Schema) == 0 {
		return `{"type":"object","properties":{}}`
	}
	return rawJSON(tool.Schema)
}
