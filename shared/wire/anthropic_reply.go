package wire

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

func (d anthropic) readReply(body gjson.Result) (*llm.Response, error) {
	if !body.Get("content").IsArray() {
		return nil, errors.New("the reply holds no content: " + body.Raw)
	}
	var usage anthropicUsage
	usage.read(body.Get("usage"))
	reply := &llm.Response{Model: body.Get("model").Str, Usage: usage.total()}
	d.readMessageAndFinish(reply, body.Get("content"), body.Get("stop_reason").Str)
	return reply, nil
}

func (d anthropic) readMessageAndFinish(reply *llm.Response, blocks gjson.Result, reason string) {
	reply.Message = d.readOriginal(blocks)
	reply.Finish = finishOf(reason, &reply.Message)
	keepOriginal(d, &reply.Message, blocks, array(d.replyBlocks(&reply.Message)...))
}

func (d anthropic) readOriginal(blocks gjson.Result) llm.Message {
	var m llm.Message
	var c content
	for _, item := range elementsOf(blocks) {
		block := membersOf(item)
		if isAssistantBlock(block.str("type")) {
			d.readAssistantBlock(&m, block, item)
		} else {
			c.addText(block.str("text"))
		}
	}
	m.Text = c.text()
	return m
}

// anthropicUsage is a count of tokens in this dialect, which keeps fresh input apart from cached input.
type anthropicUsage struct{ fresh, cached, written, output int64 }

// read takes the counts that v has, and keeps the others. A stream sends running totals, and not all in one event.
func (u *anthropicUsage) read(v gjson.Result) {
	u.fresh = cmp.Or(v.Get("input_tokens").Int(), u.fresh)
	u.cached = cmp.Or(v.Get("cache_read_input_tokens").Int(), u.cached)
	u.written = cmp.Or(v.Get("cache_creation_input_tokens").Int(), u.written)
	u.output = cmp.Or(v.Get("output_tokens").Int(), u.output)
}

func (u *anthropicUsage) total() llm.Usage {
	return llm.Usage{
		Input:      u.fresh + u.cached + u.written,
		Cached:     u.cached,
		CacheWrite: u.written,
		Output:     u.output,
	}
}

type streamedBlock struct {
	start gjson.Result
	// pieces holds what has been added so far, by the field of the delta that carried it.
	pieces map[string]*strings.Builder
}

// streamedFields are the fields of a delta that add to a block.
var streamedFields = []string{"text", "thinking", "signature", "content", "partial_json"}

func (b *streamedBlock) add(delta gjson.Result) {
	fields := membersOf(delta)
	for _, key := range streamedFields {
		piece := fields.str(key)
		if piece == "" {
			continue
		}
		if b.pieces[key] == nil {
			b.pieces[key] = &strings.Builder{}
		}
		b.pieces[key].WriteString(piece)
	}
}

// whole returns the block as the server would have sent it without streaming.
func (b *streamedBlock) whole() rawJSON {
	block := rawJSON(cmp.Or(b.start.Raw, "{}"))
	for _, key := range streamedFields {
		if b.pieces[key] == nil {
			continue
		}
		added := b.pieces[key].String()
		switch {
		case key != "partial_json":
			block = withMember(block, key, b.start.Get(key).Str+added)
		case isObject(added):
			block = withMember(block, "input", rawJSON(repairUnicode(added)))
		default:
			// Broken arguments are kept as a string.
			block = withMember(block, "input", added)
		}
	}
	if b.start.Get("type").Str == "thinking" && !block.parse().Get("signature").Exists() {
		block = withMember(block, "signature", "")
	}
	return block
}

func (d anthropic) readStream(stream parsedStream) (*llm.Response, error) {
	reply := &llm.Response{}
	var usage anthropicUsage
	var reason string
	var blocks []*streamedBlock
	byIndex := map[int64]*streamedBlock{}
	for _, event := range stream.events {
		switch event.Get("type").Str {
		case "message_start":
			reply.Model = event.Get("message.model").Str
			usage.read(event.Get("message.usage"))
		case "content_block_start":
			block := &streamedBlock{start: event.Get("content_block"), pieces: map[string]*strings.Builder{}}
			byIndex[event.Get("index").Int()] = block
			blocks = append(blocks, block)
		case "content_block_delta":
			block := byIndex[event.Get("index").Int()]
			if block == nil {
				return nil, errors.New("the stream adds to a block that never started")
			}
			block.add(event.Get("delta"))
		case "message_delta":
			reason = cmp.Or(event.Get("delta.stop_reason").Str, reason)
			usage.read(event.Get("usage"))
		case "message_stop":
			reply.Usage = usage.total()
			d.readMessageAndFinish(reply, arrayOf(blocks, (*streamedBlock).whole).parse(), reason)
			return reply, nil
		}
	}
	return nil, errStreamEndedEarly
}

// placeholderSignature signs a thinking block that holds another provider's reasoning. It is "gauntlet" in base64.
const placeholderSignature = "Z2F1bnRsZXQ="

func (anthropic) replyBlocks(m *llm.Message) []rawJSON {
	var blocks []rawJSON
	for _, block := range m.Reasoning {
		if block.Origin == anthropicOrigin {
			blocks = append(blocks, rawJSON(block.Raw))
		} else if block.Text != "" {
			blocks = append(blocks, object("type", "thinking", "thinking", block.Text, "signature", placeholderSignature))
		}
	}
	if m.Text != "" {
		blocks = append(blocks, textBlock(m.Text))
	}
	for _, call := range m.ToolCalls {
		blocks = append(blocks, toolUseBlock(call))
	}
	return blocks
}

func (d anthropic) writeReply(_ *Request, reply *llm.Response) rawJSON {
	blocks := array(d.replyBlocks(&reply.Message)...)
	return d.writeEnvelope(reply, blocks, toJSON(d.stopReason(reply)), reply.Usage)
}

func (d anthropic) writeEnvelope(reply *llm.Response, blocks, stopReason rawJSON, usage llm.Usage) rawJSON {
	return object(
		"id", newID("msg_"),
		"type", "message",
		"role", "assistant",
		"model", reply.Model,
		"content", blocks,
		"stop_reason", stopReason,
		"stop_sequence", null,
		"usage", d.writeUsage(usage),
	)
}

func (d anthropic) writeStream(_ *Request, reply *llm.Response) eventStream {
	var s eventStream
	inputOnly := reply.Usage
	inputOnly.Output = 0
	s.sendTyped("message_start", "message", d.writeEnvelope(reply, array(), null, inputOnly))
	for i, whole := range d.replyBlocks(&reply.Message) {
		block := membersOf(whole.parse())
		start := whole
		var deltas []rawJSON
		switch block.str("type") {
		case "text":
			start = textBlock("")
			deltas = []rawJSON{object("type", "text_delta", "text", block.str("text"))}
		case "thinking":
			start = object("type", "thinking", "thinking", "", "signature", "")
			deltas = []rawJSON{
				object("type", "thinking_delta", "thinking", block.str("thinking")),
				object("type", "signature_delta", "signature", block.str("signature")),
			}
		case "tool_use":
			start = object("type", "tool_use", "id", block.str("id"), "name", block.str("name"), "input", object())
			deltas = []rawJSON{object("type", "input_json_delta", "partial_json", block.get("input").Raw)}
		}
		s.sendTyped("content_block_start", "index", i, "content_block", start)
		for _, delta := range deltas {
			s.sendTyped("content_block_delta", "index", i, "delta", delta)
		}
		s.sendTyped("content_block_stop", "index", i)
	}
	stop := object("stop_reason", d.stopReason(reply), "stop_sequence", null)
	s.sendTyped("message_delta", "delta", stop, "usage", d.writeUsage(reply.Usage))
	s.sendTyped("message_stop")
	return s
}

func (anthropic) stopReason(reply *llm.Response) string {
	switch {
	case reply.Finish == llm.CutOff:
		return "max_tokens"
	case reply.Finish == llm.Filtered:
		return "refusal"
	case len(reply.Message.ToolCalls) > 0:
		return "tool_use"
	}
	return "end_turn"
}

func (anthropic) writeUsage(u llm.Usage) rawJSON {
	return object(
		"input_tokens", max(u.Input-u.Cached-u.CacheWrite, 0),
		"cache_read_input_tokens", u.Cached,
		"cache_creation_input_tokens", u.CacheWrite,
		"output_tokens", u.Output,
	)
}

// statusOverloaded is Anthropic's own HTTP status for a server that is too busy.
const statusOverloaded = 529

var anthropicErrorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	statusOverloaded:                 "overloaded_error",
}

func (anthropic) writeFault(f *Fault) (body, event rawJSON) {
	kind := cmp.Or(anthropicErrorTypes[f.Status], "api_error")
	message := f.Message
	// This dialect has no code for an overflow. Agents look for these words before they shorten their history.
	if f.Code == overflowCode && !strings.Contains(message, "prompt is too long") {
		message = "prompt is too long: " + message
	}
	body = object("type", "error", "error", object("type", kind, "message", message, "code", onlyIf(f.Code != "", f.Code)))
	return body, body
}

func (anthropic) ping() string { return "event: ping\ndata: {\"type\":\"ping\"}\n\n" }
