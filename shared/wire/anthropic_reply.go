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
	d.readWhole(reply, body.Get("content"), body.Get("stop_reason").Str)
	return reply, nil
}

// readWhole fills in a reply's message and why it ended.
func (d anthropic) readWhole(reply *llm.Response, blocks gjson.Result, reason string) {
	reply.Message = d.readOriginal(blocks)
	reply.Finish = finishOf(reason, &reply.Message)
	keepOriginal(d, &reply.Message, blocks, list(d.replyBlocks(&reply.Message)...))
}

func (d anthropic) readOriginal(blocks gjson.Result) llm.Message {
	var m llm.Message
	var c content
	for _, item := range elements(blocks) {
		block, _ := scan(item)
		if !d.readOwnBlock(&m, block, item) {
			c.add(block.str("text"))
		}
	}
	m.Text = c.message("").Text
	return m
}

// anthropicUsage counts fresh input apart from cached. A stream gives running totals.
type anthropicUsage struct{ fresh, cached, written, output int64 }

func (u *anthropicUsage) read(v gjson.Result) {
	u.fresh = cmp.Or(v.Get("input_tokens").Int(), u.fresh)
	u.cached = cmp.Or(v.Get("cache_read_input_tokens").Int(), u.cached)
	u.written = cmp.Or(v.Get("cache_creation_input_tokens").Int(), u.written)
	u.output = cmp.Or(v.Get("output_tokens").Int(), u.output)
}

func (u *anthropicUsage) total() llm.Usage {
	return llm.Usage{Input: u.fresh + u.cached + u.written, Cached: u.cached, CacheWrite: u.written, Output: u.output}
}

// streamedBlock is a block that a stream is sending.
type streamedBlock struct {
	start gjson.Result
	// pieces holds what has been added so far, by the field of the delta that carried it.
	pieces map[string]*strings.Builder
}

// streamedFields are the fields of a delta that add to a block.
var streamedFields = []string{"text", "thinking", "signature", "content", "partial_json"}

func (b *streamedBlock) add(delta gjson.Result) {
	fields, _ := scan(delta)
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
func (b *streamedBlock) whole() raw {
	block := raw(cmp.Or(b.start.Raw, "{}"))
	for _, key := range streamedFields {
		if b.pieces[key] == nil {
			continue
		}
		added := b.pieces[key].String()
		switch {
		case key != "partial_json":
			block = with(block, key, b.start.Get(key).Str+added)
		case isObject(added):
			block = with(block, "input", raw(mend(added)))
		default:
			block = with(block, "input", added)
		}
	}
	if b.start.Get("type").Str == "thinking" && !gjson.Get(string(block), "signature").Exists() {
		block = with(block, "signature", "")
	}
	return block
}

func (d anthropic) readStream(events []gjson.Result, _ bool) (*llm.Response, error) {
	reply := &llm.Response{}
	var usage anthropicUsage
	var reason string
	var blocks []*streamedBlock
	byIndex := map[int64]*streamedBlock{}
	for _, event := range events {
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
			whole := make([]raw, len(blocks))
			for i, block := range blocks {
				whole[i] = block.whole()
			}
			reply.Usage = usage.total()
			d.readWhole(reply, gjson.Parse(string(list(whole...))), reason)
			return reply, nil
		}
	}
	return nil, errors.New("the stream ended before the reply did")
}

// replyBlocks shows another provider's reasoning as a thinking block, under a signature that stands for nothing.
func (anthropic) replyBlocks(m *llm.Message) []raw {
	var blocks []raw
	for _, block := range m.Reasoning {
		if block.Origin == anthropicOrigin {
			blocks = append(blocks, raw(block.Raw))
		} else if block.Text != "" {
			blocks = append(blocks, obj("type", "thinking", "thinking", block.Text, "signature", "Z2F1bnRsZXQ="))
		}
	}
	if m.Text != "" {
		blocks = append(blocks, obj("type", "text", "text", m.Text))
	}
	for _, call := range m.ToolCalls {
		blocks = append(blocks, obj("type", "tool_use", "id", call.ID, "name", call.Name, "input", asObject(call.Arguments)))
	}
	return blocks
}

func (d anthropic) writeReply(_ *Request, reply *llm.Response) raw {
	return d.envelope(reply, list(d.replyBlocks(&reply.Message)...), value(d.writeFinish(reply)), reply.Usage)
}

func (d anthropic) envelope(reply *llm.Response, blocks, reason raw, usage llm.Usage) raw {
	return obj("id", newID("msg_"), "type", "message", "role", "assistant", "model", reply.Model, "content", blocks,
		"stop_reason", reason, "stop_sequence", null, "usage", d.writeUsage(usage))
}

func (d anthropic) writeStream(_ *Request, reply *llm.Response) stream {
	var s stream
	before := reply.Usage
	before.Output = 0
	s.event("message_start", "message", d.envelope(reply, list(), null, before))
	for i, whole := range d.replyBlocks(&reply.Message) {
		block, _ := scan(gjson.Parse(string(whole)))
		start := whole
		deltas := []raw(nil)
		switch block.str("type") {
		case "text":
			start = obj("type", "text", "text", "")
			deltas = []raw{obj("type", "text_delta", "text", block.str("text"))}
		case "thinking":
			start = obj("type", "thinking", "thinking", "", "signature", "")
			deltas = []raw{
				obj("type", "thinking_delta", "thinking", block.str("thinking")),
				obj("type", "signature_delta", "signature", block.str("signature")),
			}
		case "tool_use":
			start = obj("type", "tool_use", "id", block.str("id"), "name", block.str("name"), "input", obj())
			deltas = []raw{obj("type", "input_json_delta", "partial_json", block.get("input").Raw)}
		}
		s.event("content_block_start", "index", i, "content_block", start)
		for _, delta := range deltas {
			s.event("content_block_delta", "index", i, "delta", delta)
		}
		s.event("content_block_stop", "index", i)
	}
	s.event("message_delta", "delta", obj("stop_reason", d.writeFinish(reply), "stop_sequence", null), "usage", d.writeUsage(reply.Usage))
	s.event("message_stop")
	return s
}

func (anthropic) writeFinish(reply *llm.Response) string {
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

func (anthropic) writeUsage(u llm.Usage) raw {
	return obj("input_tokens", max(u.Input-u.Cached-u.CacheWrite, 0), "cache_read_input_tokens", u.Cached,
		"cache_creation_input_tokens", u.CacheWrite, "output_tokens", u.Output)
}

func (anthropic) writeFault(f *Fault) (body, event raw) {
	const overloaded = 529
	kind := "api_error"
	switch f.Status {
	case http.StatusBadRequest:
		kind = "invalid_request_error"
	case http.StatusUnauthorized:
		kind = "authentication_error"
	case http.StatusPaymentRequired:
		kind = "billing_error"
	case http.StatusForbidden:
		kind = "permission_error"
	case http.StatusNotFound:
		kind = "not_found_error"
	case http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case overloaded:
		kind = "overloaded_error"
	}
	message := f.Message
	// This dialect has no code for it: agents look for these words before they shorten their history.
	if f.Code == overflowCode && !strings.Contains(message, "prompt is too long") {
		message = "prompt is too long: " + message
	}
	body = obj("type", "error", "error", obj("type", kind, "message", message, "code", when(f.Code != "", f.Code)))
	return body, body
}

func (anthropic) ping() string { return "event: ping\ndata: {\"type\":\"ping\"}\n\n" }
