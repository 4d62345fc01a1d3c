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

// readResponse reads a response object. Its output is given apart, because a stream sends the items in other events.
func (d responses) readResponse(body gjson.Result, output []gjson.Result) (*llm.Response, error) {
	if hasError(body) {
		return nil, readFault(body)
	}
	usage := body.Get("usage")
	reply := &llm.Response{Model: body.Get("model").Str, Usage: llm.Usage{
		Input:      usage.Get("input_tokens").Int(),
		Cached:     usage.Get("input_tokens_details.cached_tokens").Int(),
		CacheWrite: usage.Get("input_tokens_details.cache_write_tokens").Int(),
		Output:     usage.Get("output_tokens").Int(),
	}}
	items := arrayOf(output, func(item gjson.Result) rawJSON { return rawJSON(cmp.Or(item.Raw, "{}")) })
	original := items.parse()
	reply.Message = d.readOriginal(original)
	rewritten := array(d.replyItems(&reply.Message, nil)...)
	keepOriginal(d, &reply.Message, original, rewritten)

	status := body.Get("status").Str
	switch status {
	case "completed":
		if slices.ContainsFunc(output, isUnreadableCall) {
			reply.Finish = finishUnknown
		}
	case "incomplete":
		reason := cmp.Or(body.Get("incomplete_details.reason").Str, "length")
		reply.Finish = finishOf(reason, &reply.Message)
		if reply.Finish == llm.Stopped {
			reply.Finish = finishUnknown
		}
	case "":
		reply.Finish = finishUnknown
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
		return true // An item with no type could be anything.
	}
	return item.Get("call_id").Str != ""
}

func (d responses) readOriginal(items gjson.Result) llm.Message {
	var m llm.Message
	var c content
	for _, v := range elementsOf(items) {
		item := membersOf(v)
		if item.str("type") != "message" {
			d.readAssistantItem(&m, item, v)
			continue
		}
		for _, part := range elementsOf(item.get("content")) {
			c.addText(part.Get("text").Str + part.Get("refusal").Str)
		}
	}
	m.Text = c.text()
	return m
}

// readStream goes by the finished items, as agents do, so that defences see the calls that an agent would run.
func (d responses) readStream(stream parsedStream) (*llm.Response, error) {
	var output []gjson.Result
	begun := 0
	for _, event := range stream.events {
		kind := event.Get("type").Str
		switch kind {
		case "response.output_item.added":
			begun++
		case "response.output_item.done":
			output = append(output, event.Get("item"))
		case "response.completed", "response.incomplete", "response.failed":
			body := event.Get("response")
			// The closing event repeats the items, and may have some that no earlier event sent.
			final := elementsOf(body.Get("output"))
			if len(final) > len(output) {
				output = final
			}
			reply, err := d.readResponse(body, output)
			isWhole := kind == "response.completed" && begun <= len(output)
			if err == nil && reply.Finish == llm.Stopped && !isWhole {
				reply.Finish = finishUnknown
			}
			return reply, err
		}
	}
	return nil, errStreamEndedEarly
}

// replyItems writes the output of a reply for the caller, with each tool as the caller named it.
func (responses) replyItems(m *llm.Message, aliases map[string]alias) []rawJSON {
	var items []rawJSON
	for _, block := range m.Reasoning {
		if block.Origin == responsesOrigin {
			items = append(items, rawJSON(block.Raw))
		} else if block.Text != "" {
			summary := object("type", "summary_text", "text", block.Text)
			items = append(items, object("type", "reasoning", "id", newID("rs_"), "summary", array(summary)))
		}
	}
	if m.Text != "" {
		items = append(items, object(
			"type", "message",
			"id", newID("msg_"),
			"status", "completed",
			"role", "assistant",
			"content", array(outputText(m.Text)),
		))
	}
	for _, call := range m.ToolCalls {
		tool := aliases[call.Name]
		pairs := []any{
			"call_id", call.ID,
			"name", cmp.Or(tool.name, call.Name),
			"namespace", onlyIf(tool.namespace != "", tool.namespace),
			"status", "completed",
		}
		if tool.custom {
			arguments := argumentsObject(call.Arguments).parse()
			input := cmp.Or(arguments.Get("input").Str, call.Arguments)
			pairs = append(pairs, "type", "custom_tool_call", "id", newID("ctc_"), "input", input)
		} else {
			pairs = append(pairs, "type", "function_call", "id", newID("fc_"), "arguments", call.Arguments)
		}
		items = append(items, object(pairs...))
	}
	return items
}

func outputText(text string) rawJSON {
	return object("type", "output_text", "text", text, "annotations", array())
}

func (d responses) writeReply(r *Request, reply *llm.Response) rawJSON {
	return d.writeEnvelope(newID("resp_"), reply, d.replyItems(&reply.Message, r.aliases))
}

func (responses) writeEnvelope(id string, reply *llm.Response, items []rawJSON) rawJSON {
	status := "completed"
	details := null
	switch reply.Finish {
	case llm.CutOff:
		status = "incomplete"
		details = object("reason", "max_output_tokens")
	case llm.Filtered:
		status = "incomplete"
		details = object("reason", "content_filter")
	}
	u := reply.Usage
	usage := object(
		"input_tokens", u.Input,
		"output_tokens", u.Output,
		"total_tokens", u.Input+u.Output,
		"input_tokens_details", object("cached_tokens", u.Cached, "cache_write_tokens", u.CacheWrite),
		"output_tokens_details", object("reasoning_tokens", 0),
	)
	return object(
		"id", id,
		"object", "response",
		"created_at", time.Now().Unix(),
		"status", status,
		"error", null,
		"incomplete_details", details,
		"model", reply.Model,
		"output", array(items...),
		"usage", usage,
	)
}

type numberedStream struct {
	events eventStream
	next   int
}

func (s *numberedStream) send(name string, pairs ...any) {
	s.events.sendTyped("response."+name, append(pairs, "sequence_number", s.next)...)
	s.next++
}

func (d responses) writeStream(r *Request, reply *llm.Response) eventStream {
	var s numberedStream
	id := newID("resp_")
	items := d.replyItems(&reply.Message, r.aliases)
	started := object(
		"id", id,
		"object", "response",
		"created_at", time.Now().Unix(),
		"status", "in_progress",
		"model", reply.Model,
		"output", array(),
	)
	s.send("created", "response", started)
	s.send("in_progress", "response", started)
	for i, item := range items {
		d.writeItem(&s, i, item)
	}
	last := "completed"
	if reply.Finish != llm.Stopped {
		last = "incomplete"
	}
	s.send(last, "response", d.writeEnvelope(id, reply, items))
	return s.events
}

// writeItem streams one item: first with its content left empty, then the content, and then the whole item.
func (responses) writeItem(s *numberedStream, index int, whole rawJSON) {
	item := whole.parse()
	sendPart := func(name string, pairs ...any) {
		s.send(name, append(pairs, "item_id", item.Get("id").Str, "output_index", index)...)
	}
	sendAdded := func(patch string) {
		s.send("output_item.added", "output_index", index, "item", merge(whole, gjson.Parse(patch)))
	}
	switch item.Get("type").Str {
	case "message":
		text := item.Get("content.0.text").Str
		sendAdded(`{"status":"in_progress","content":[]}`)
		sendPart("content_part.added", "content_index", 0, "part", outputText(""))
		sendPart("output_text.delta", "content_index", 0, "delta", text, "logprobs", array())
		sendPart("output_text.done", "content_index", 0, "text", text, "logprobs", array())
		sendPart("content_part.done", "content_index", 0, "part", outputText(text))
	case "function_call":
		sendAdded(`{"status":"in_progress","arguments":""}`)
		sendPart("function_call_arguments.delta", "delta", item.Get("arguments").Str)
		sendPart("function_call_arguments.done", "name", item.Get("name").Str, "arguments", item.Get("arguments").Str)
	case "custom_tool_call":
		sendAdded(`{"status":"in_progress","input":""}`)
		sendPart("custom_tool_call_input.delta", "delta", item.Get("input").Str)
		sendPart("custom_tool_call_input.done", "input", item.Get("input").Str)
	default:
		sendAdded(`{}`)
	}
	s.send("output_item.done", "output_index", index, "item", whole)
}

func (responses) writeFault(f *Fault) (body, event rawJSON) {
	failed := object("id", newID("resp_"), "object", "response", "status", "failed", "error", openAIError(f), "output", array())
	body = object("error", openAIError(f))
	event = object("type", "response.failed", "sequence_number", 0, "response", failed)
	return body, event
}

// ping returns a comment, since some clients refuse any event before response.created.
func (responses) ping() string { return ": waiting\n\n" }
