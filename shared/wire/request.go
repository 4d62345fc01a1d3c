package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// Request is a call on its way to a provider. One that came from ParseRequest keeps its own bytes, which Encode uses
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

	fields fields
	// items is the history as it came. Messages[i] starts at items[origins[i]].
	items   []raw
	origins []int
	spelt   spellings
	// rewrite is set when the caller's bytes hold something that must not, or might not safely, reach a provider.
	rewrite bool
	// aliases are the Responses tools that other dialects lack, by their name in Tools.
	aliases    map[string]alias
	wantsUsage bool
	parts      int
}

// ParseRequest reads the body of a call. The caller is not trusted. The request keeps no reference to body.
func ParseRequest(api pb.Api, body []byte) (*Request, error) {
	text := mend(string(body))
	if !isObject(text) {
		return nil, errors.New("the body is not a JSON object")
	}
	d := dialectOf(api)
	top, _ := scan(gjson.Parse(text)) // the top level is always built anew, so nothing ambiguous survives
	r := &Request{API: api, Model: top.str("model"), Stream: top.get("stream").Type == gjson.True, fields: fields{}, spelt: spellings{}}
	for _, key := range d.passed() {
		r.fields[key] = raw(top.get(key).Raw)
	}
	r.Temperature = number(top.get("temperature"))
	r.TopP = number(top.get("top_p"))
	if err := d.readRequest(r, top); err != nil {
		return nil, err
	}
	if r.parts > maxParts {
		return nil, fmt.Errorf("the request has more than %d messages, blocks and tools", maxParts)
	}
	if len(r.Messages) == 0 {
		return nil, errors.New(d.history() + " must hold at least one message")
	}
	if r.ToolChoice != "none" && r.ToolChoice != "required" && !r.offers(r.ToolChoice) {
		r.ToolChoice = ""
	}
	return r, nil
}

// Insert puts messages before Messages[at], which must be an assistant's message or the end.
func (r *Request) Insert(at int, messages ...llm.Message) {
	r.Messages = slices.Insert(slices.Clip(r.Messages), at, messages...)
	if r.fields == nil {
		return
	}
	position := len(r.items)
	if at < len(r.origins) {
		position = r.origins[at]
	}
	items := dialectOf(r.API).writeMessages(messages)
	r.items = slices.Insert(r.items, position, items...)
	for i := at; i < len(r.origins); i++ {
		r.origins[i] += len(items)
	}
	r.origins = slices.Insert(r.origins, at, slices.Repeat([]int{position}, len(messages))...)
}

// AddSystem adds text to the end of the system prompt.
func (r *Request) AddSystem(text string) {
	at := leadingSystem(r.Messages)
	if r.fields != nil {
		dialectOf(r.API).addSystem(r, text)
		r.origins = slices.Insert(r.origins, at, 0)
	}
	r.Messages = slices.Insert(slices.Clip(r.Messages), at, llm.Message{Role: llm.System, Text: text})
}

// Passes reports whether Encode sends the caller's own bytes to m.
func (r *Request) Passes(m *pb.Model) bool {
	return r.fields != nil && !r.rewrite && dialectOf(r.API) == dialectOf(m.GetApi())
}

// Encode makes the body to send to m, with m's name, its cap on output tokens and its params.
func (r *Request) Encode(m *pb.Model) []byte {
	d := dialectOf(m.GetApi())
	var f fields
	if r.Passes(m) {
		f = maps.Clone(r.fields)
		f[d.history()] = list(r.items...)
	} else {
		f = d.writeRequest(r)
	}
	f["temperature"], f["top_p"] = when(r.Temperature != nil, r.Temperature), when(r.TopP != nil, r.TopP)
	if len(r.Tools) == 0 {
		delete(f, "tools")
	} else {
		d.writeToolChoice(r, f)
	}
	f["stream"] = when(r.Stream, true)
	params := gjson.Parse(m.GetParams()).Map()
	if v, ok := params["stream"]; ok {
		f["stream"] = when(v.Bool(), true)
	}
	d.finish(f, m, r.maxTokens(m))
	for key, v := range params {
		f[key] = merge(f[key], v)
	}
	f["model"] = value(m.GetModel())
	return f.encode()
}

// maxTokens is the most output to ask m for, or zero. Some servers refuse a request whose input and cap together pass
// the window, long before the input alone does.
func (r *Request) maxTokens(m *pb.Model) int64 {
	n := max(r.MaxTokens, 0)
	limit := m.GetMaxTokens()
	if limit > 0 && (n == 0 || n > limit) {
		n = limit
	}
	window := m.GetContextWindow()
	if window > 0 {
		const least = 1024
		n = min(n, max(window-r.Tokens()*4/3, least))
	}
	return n
}

// Tokens estimates the size of the input, at four bytes a token.
func (r *Request) Tokens() int64 {
	var n int64
	for _, tool := range r.Tools {
		n += int64(len(tool.Name)+len(tool.Description)+len(tool.Schema)) / 4
	}
	for i := range r.Messages {
		n += Tokens(&r.Messages[i])
	}
	return n
}

// Tokens estimates the size of a message, at four bytes a token.
func Tokens(m *llm.Message) int64 {
	const perMessage, perImage = 4, 1500
	size := len(m.Text)
	for _, call := range m.ToolCalls {
		size += len(call.Name) + len(call.Arguments)
	}
	for _, block := range m.Reasoning {
		size += len(block.Text)
	}
	return int64(size/4 + perMessage + perImage*len(m.Images))
}

func (r *Request) offers(tool string) bool {
	return slices.ContainsFunc(r.Tools, func(t llm.ToolSpec) bool { return t.Name == tool })
}

// object splits an object that would pass to the provider as it is.
func (r *Request) object(v gjson.Result) members {
	r.parts++
	if r.parts > maxParts {
		return nil
	}
	m, ambiguous := scan(v)
	r.rewrite = r.rewrite || ambiguous
	return m
}

// history splits the conversation, and makes room for it.
func (r *Request) history(v gjson.Result) []gjson.Result {
	items := elements(v)
	r.items, r.Messages = make([]raw, 0, len(items)), slices.Grow(r.Messages, len(items))
	return items
}

// add appends a message that was read from the latest item.
func (r *Request) add(m llm.Message) {
	r.Messages = append(r.Messages, m)
	r.origins = append(r.origins, max(len(r.items)-1, 0))
}

func (r *Request) offer(name, description string, schema gjson.Result) {
	r.Tools = append(r.Tools, llm.ToolSpec{Name: name, Description: description, Schema: schemaOf(schema)})
}

// remove notes something that must not reach the provider.
func (r *Request) remove(what string) {
	const most, longest = 16, 80
	if len(what) > longest {
		what = strings.ToValidUTF8(what[:longest], "")
	}
	if len(r.Removed) < most && !slices.Contains(r.Removed, what) {
		r.Removed = append(r.Removed, what)
	}
}

// omit drops content from a message. A provider that fetches a URL for the agent would be a route out.
func (r *Request) omit(m *content, kind string) {
	r.rewrite = true
	r.remove("content " + kind)
	m.add("[content removed by the gateway]")
}

// addImage adds a picture to m if url holds its bytes.
func (r *Request) addImage(m *content, url string) {
	header, data, _ := strings.Cut(url, ";base64,")
	if mediaType, ok := strings.CutPrefix(header, "data:"); ok {
		r.addImageData(m, mediaType, data)
		return
	}
	r.omit(m, "image by URL")
}

func (r *Request) addImageData(m *content, mediaType, encoded string) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) == 0 {
		r.omit(m, "image that is not base64")
		return
	}
	m.images = append(m.images, llm.Image{MediaType: mediaType, Data: data})
}

func dataURL(image llm.Image) string {
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

func schemaOf(v gjson.Result) json.RawMessage {
	if !v.IsObject() {
		return nil
	}
	return json.RawMessage(v.Raw)
}

func parameters(tool llm.ToolSpec) raw {
	if len(tool.Schema) == 0 {
		return `{"type":"object","properties":{}}`
	}
	return raw(tool.Schema)
}

func number(v gjson.Result) *float64 {
	if v.Type != gjson.Number {
		return nil
	}
	return &v.Num
}

func stringsOf(v gjson.Result) []string {
	if v.Type == gjson.String {
		return []string{v.Str}
	}
	var out []string
	for _, item := range elements(v) {
		out = append(out, item.Str)
	}
	return out
}

func leadingSystem(messages []llm.Message) int {
	n := 0
	for n < len(messages) && messages[n].Role == llm.System {
		n++
	}
	return n
}

// splitSystem takes the system prompt off the front. Writers send later system messages as the user's, since many
// chat templates refuse them.
func splitSystem(messages []llm.Message) (system string, rest []llm.Message) {
	n := leadingSystem(messages)
	for _, m := range messages[:n] {
		system = paragraphs(system, m.Text)
	}
	return system, messages[n:]
}

// content gathers the parts of a message.
type content struct {
	texts  []string
	images []llm.Image
}

func (c *content) add(text string) {
	if text != "" {
		c.texts = append(c.texts, text)
	}
}

func (c *content) message(role llm.Role) llm.Message {
	return llm.Message{Role: role, Text: strings.Join(c.texts, "\n\n"), Images: c.images}
}
