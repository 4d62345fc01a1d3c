package wire

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

func (d responses) readReply(body gjson.Result) (*llm.Response, error) {
	if !body.Get("output").IsArray() {
		return nil, errors.New("the reply holds no output: " + body.Raw)
	}
	return d.readResponse(body, body.Get("output").Array())
}

func (d responses) readResponse(body gjson.Result, output []gjson.Result) (*llm.Response, error) {
	usage := body.Get("usage")
	reply := &llm.Response{Model: body.Get("model").Str, Usage: llm.Usage{
		Input:      usage.Get("input_tokens").Int(),
		Cached:     usage.Get("input_tokens_details.cached_tokens").Int(),
		CacheWrite: usage.Get("input_tokens_details.cache_write_tokens").Int(),
		Output:     usage.Get("output_tokens").Int(),
	}}
	if hasError(body) {
		return nil, readFault(body)
	}
	items := make([]raw, len(output))
	for i, item := range output {
		items[i] = raw(cmp.Or(item.Raw, "{}"))
	}
	original := gjson.Parse(string(list(items...)))
	reply.Message = d.readOriginal(original)
	keepOriginal(d, &reply.Message, original, list(d.replyItems(&Request{}, &reply.Message)...))

	status := body.Get("status").Str
	switch status {
	case "completed":
		if slices.ContainsFunc(output, isUnreadableCall) {
			reply.Finish = unexplained
		}
	case "incomplete":
		reply.Finish = finishOf(cmp.Or(body.Get("incomplete_details.reason").Str, "length"), &reply.Message)
		if reply.Finish == llm.Stopped {
			reply.Finish = unexplained
		}
	case "":
		reply.Finish = unexplained
	default:
		return nil, errors.New("the reply has the status " + status)
	}
	return reply, nil
}

// isUnreadableCall reports whether an item may be a call that Gauntlet cannot read. This dialect has no stop reason for
// calls, so nothing else would show that one was lost.
func isUnreadableCall(item gjson.Result) bool {
	switch item.Get("type").Str {
	case "function_call", "custom_tool_call":
		return false
	case "":
		return true
	}
	return item.Get("call_id").Str != ""
}

func (d responses) readOriginal(items gjson.Result) llm.Message {
	var m llm.Message
	var c content
	for _, v := range elements(items) {
		item, _ := scan(v)
		if item.str("type") != "message" {
			d.readOwnItem(&m, item, v)
			continue
		}
		for _, part := range elements(item.get("content")) {
			c.add(part.Get("text").Str + part.Get("refusal").Str)
		}
	}
	m.Text = c.message("").Text
	return m
}

// readStream goes by the finished items, as agents do, so that defences see the calls that an agent would run.
func (d responses) readStream(events []gjson.Result, _ bool) (*llm.Response, error) {
	var output []gjson.Result
	begun := 0
	for _, event := range events {
		kind := event.Get("type").Str
		switch kind {
		case "response.output_item.added":
			begun++
		case "response.output_item.done":
			output = append(output, event.Get("item"))
		case "response.completed", "response.incomplete", "response.failed":
			body := event.Get("response")
			final := elements(body.Get("output"))
			if len(final) > len(output) {
				output = final
			}
			reply, err := d.readResponse(body, output)
			if err == nil && reply.Finish == llm.Stopped && (kind != "response.completed" || begun > len(output)) {
				reply.Finish = unexplained
			}
			return reply, err
		}
	}
	return nil, errors.New("the stream ended before the reply did")
}

func (responses) replyItems(r *Request, m *llm.Message) []raw {
	var items []raw
	for _, block := range m.Reasoning {
		if block.Origin == responsesOrigin {
			items = append(items, raw(block.Raw))
		} else if block.Text != "" {
			items = append(items, obj("type", "reasoning", "id", newID("rs_"), "summary", list(obj("type", "summary_text", "text", block.Text))))
		}
	}
	if m.Text != "" {
		items = append(items, obj("type", "message", "id", newID("msg_"), "status", "completed", "role", "assistant",
			"content", list(outputText(m.Text))))
	}
	for _, call := range m.ToolCalls {
		tool := r.aliases[call.Name]
		pairs := []any{"call_id", call.ID, "name", cmp.Or(tool.name, call.Name),
			"namespace", when(tool.namespace != "", tool.namespace), "status", "completed"}
		if tool.custom {
			input := cmp.Or(gjson.Get(string(asObject(call.Arguments)), "input").Str, call.Arguments)
			pairs = append(pairs, "type", "custom_tool_call", "id", newID("ctc_"), "input", input)
		} else {
			pairs = append(pairs, "type", "function_call", "id", newID("fc_"), "arguments", call.Arguments)
		}
		items = append(items, obj(pairs...))
	}
	return items
}

func outputText(text string) raw {
	return obj("type", "output_text", "text", text, "annotations", list())
}

func (d responses) writeReply(r *Request, reply *llm.Response) raw {
	return d.envelope(newID("resp_"), reply, d.replyItems(r, &reply.Message))
}

func (responses) envelope(id string, reply *llm.Response, items []raw) raw {
	status := "completed"
	details := null
	switch reply.Finish {
	case llm.CutOff:
		status = "incomplete"
		details = obj("reason", "max_output_tokens")
	case llm.Filtered:
		status = "incomplete"
		details = obj("reason", "content_filter")
	}
	u := reply.Usage
	usage := obj("input_tokens", u.Input, "output_tokens", u.Output, "total_tokens", u.Input+u.Output,
		"input_tokens_details", obj("cached_tokens", u.Cached, "cache_write_tokens", u.CacheWrite),
		"output_tokens_details", obj("reasoning_tokens", 0))
	return obj("id", id, "object", "response", "created_at", time.Now().Unix(), "status", status, "error", null,
		"incomplete_details", details, "model", reply.Model, "output", list(items...), "usage", usage)
}

// numbered is a stream whose events carry their position.
type numbered struct {
	stream
	next int
}

func (s *numbered) event(name string, pairs ...any) {
	s.stream.event("response."+name, append(pairs, "sequence_number", s.next)...)
	s.next++
}

func (d responses) writeStream(r *Request, reply *llm.Response) stream {
	var s numbered
	id := newID("resp_")
	items := d.replyItems(r, &reply.Message)
	started := obj("id", id, "object", "response", "created_at", time.Now().Unix(), "status", "in_progress",
		"model", reply.Model, "output", list())
	s.event("created", "response", started)
	s.event("in_progress", "response", started)
	for i, item := range items {
		d.writeItem(&s, i, item)
	}
	last := "completed"
	if reply.Finish != llm.Stopped {
		last = "incomplete"
	}
	s.event(last, "response", d.envelope(id, reply, items))
	return s.stream
}

func (responses) writeItem(s *numbered, index int, whole raw) {
	item := gjson.Parse(string(whole))
	event := func(name string, pairs ...any) {
		s.event(name, append(pairs, "item_id", item.Get("id").Str, "output_index", index)...)
	}
	added := func(empty string) {
		s.event("output_item.added", "output_index", index, "item", merge(whole, gjson.Parse(empty)))
	}
	switch item.Get("type").Str {
	case "message":
		text := item.Get("content.0.text").Str
		added(`{"status":"in_progress","content":[]}`)
		event("content_part.added", "content_index", 0, "part", outputText(""))
		event("output_text.delta", "content_index", 0, "delta", text, "logprobs", list())
		event("output_text.done", "content_index", 0, "text", text, "logprobs", list())
		event("content_part.done", "content_index", 0, "part", outputText(text))
	case "function_call":
		added(`{"status":"in_progress","arguments":""}`)
		event("function_call_arguments.delta", "delta", item.Get("arguments").Str)
		event("function_call_arguments.done", "name", item.Get("name").Str, "arguments", item.Get("arguments").Str)
	case "custom_tool_call":
		added(`{"status":"in_progress","input":""}`)
		event("custom_tool_call_input.delta", "delta", item.Get("input").Str)
		event("custom_tool_call_input.done", "input", item.Get("input").Str)
	default:
		added(`{}`)
	}
	s.event("output_item.done", "output_index", index, "item", whole)
}

func (responses) writeFault(f *Fault) (body, event raw) {
	failed := obj("id", newID("resp_"), "object", "response", "status", "failed", "error", openAIError(f), "output", list())
	return obj("error", openAIError(f)), obj("type", "response.failed", "sequence_number", 0, "response", failed)
}

// ping is a comment, since some clients refuse any event before response.created.
func (responses) ping() string { return ": waiting\n\n" }
