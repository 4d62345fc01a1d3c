package wire

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// serverFailures are the stop reasons with which a server says that it could not finish the reply.
var serverFailures = []string{"error", "abort", "network_error", "insufficient_system_resource"}

func (d chat) readReply(body gjson.Result) (*llm.Response, error) {
	choice := body.Get("choices.0")
	if hasError(choice) {
		return nil, readFault(choice)
	}
	reason := finishReason(choice)
	message := choice.Get("message")
	if !message.IsObject() && finishByReason[reason] != llm.Filtered {
		return nil, errors.New("the reply holds no message: " + body.Raw)
	}
	reply := &llm.Response{Model: body.Get("model").Str, Usage: d.readUsage(body.Get("usage"))}
	err := d.readMessageAndFinish(reply, message, reason)
	return reply, err
}

func (d chat) readMessageAndFinish(reply *llm.Response, message gjson.Result, reason string) error {
	if slices.Contains(serverFailures, reason) {
		return errors.New("the provider ended the reply with " + reason)
	}
	reply.Message = d.readOriginal(message)
	reply.Finish = finishOf(reason, &reply.Message)
	keepOriginal(d, &reply.Message, message, d.writeAssistant(&reply.Message))
	return nil
}

func (d chat) readOriginal(original gjson.Result) llm.Message {
	message := membersOf(original)
	text, thought := d.readText(message.get("content"))
	m := llm.Message{Text: joinParagraphs(text, message.str("refusal"))}
	if thought != "" {
		m.Reasoning = []llm.Reasoning{{Text: thought}}
	}
	d.readAssistant(&m, message)
	return m
}

// readText reads a reply's content, which Mistral sends as a list with its reasoning inside.
func (chat) readText(v gjson.Result) (text, reasoning string) {
	if !v.IsArray() {
		return v.Str, ""
	}
	var said, thought strings.Builder
	for _, part := range v.Array() {
		said.WriteString(part.Get("text").Str)
		for _, inner := range elementsOf(part.Get("thinking")) {
			thought.WriteString(inner.Get("text").Str)
		}
	}
	return said.String(), thought.String()
}

// finishReason drops the detail that Gemini adds to a stop reason, as in "content_filter: PROHIBITED_CONTENT".
func finishReason(choice gjson.Result) string {
	reason, _, _ := strings.Cut(choice.Get("finish_reason").Str, ":")
	return strings.ToLower(reason)
}

func (chat) readUsage(v gjson.Result) llm.Usage {
	input := v.Get("prompt_tokens").Int()
	return llm.Usage{
		Input:      input,
		Cached:     cmp.Or(v.Get("prompt_tokens_details.cached_tokens").Int(), v.Get("prompt_cache_hit_tokens").Int()),
		CacheWrite: cmp.Or(v.Get("prompt_tokens_details.cache_write_tokens").Int(), v.Get("cache_creation_input_tokens").Int()),
		// Gemini and xAI bill reasoning that only the total shows.
		Output: max(v.Get("completion_tokens").Int(), v.Get("total_tokens").Int()-input),
	}
}

func (d chat) writeReply(_ *Request, reply *llm.Response) rawJSON {
	message := d.writeAssistant(&reply.Message)
	choice := object("index", 0, "message", message, "finish_reason", d.stopReason(reply), "logprobs", null)
	return object(
		"id", newID("chatcmpl-"),
		"object", "chat.completion",
		"created", time.Now().Unix(),
		"model", reply.Model,
		"choices", array(choice),
		"usage", d.writeUsage(reply.Usage),
	)
}

func (d chat) writeStream(r *Request, reply *llm.Response) eventStream {
	var s eventStream
	id := newID("chatcmpl-")
	created := time.Now().Unix()
	sendChunk := func(choices, usage rawJSON) {
		s.send("", object(
			"id", id,
			"object", "chat.completion.chunk",
			"created", created,
			"model", reply.Model,
			"choices", choices,
			"usage", usage,
		))
	}
	sendDelta := func(pairs ...any) {
		choice := object("index", 0, "delta", object(pairs...), "finish_reason", null)
		sendChunk(array(choice), absent)
	}

	m := &reply.Message
	sendDelta(append([]any{"role", "assistant"}, d.reasoningPairs(m)...)...)
	if m.Text != "" {
		sendDelta("content", m.Text)
	}
	for i, call := range m.ToolCalls {
		opening := d.writeCall(m, i, toJSON(i), "")
		sendDelta("tool_calls", array(opening))
		arguments := object("index", i, "function", object("arguments", call.Arguments))
		sendDelta("tool_calls", array(arguments))
	}
	closing := object("index", 0, "delta", object(), "finish_reason", d.stopReason(reply))
	sendChunk(array(closing), absent)
	if r.wantsUsage {
		sendChunk(array(), d.writeUsage(reply.Usage))
	}
	s.send("", doneEvent)
	return s
}

func (chat) stopReason(reply *llm.Response) string {
	switch {
	case reply.Finish == llm.CutOff:
		return "length"
	case reply.Finish == llm.Filtered:
		return "content_filter"
	case len(reply.Message.ToolCalls) > 0:
		return "tool_calls"
	}
	return "stop"
}

func (chat) writeUsage(u llm.Usage) rawJSON {
	details := object("cached_tokens", u.Cached, "cache_write_tokens", onlyIf(u.CacheWrite > 0, u.CacheWrite))
	return object(
		"prompt_tokens", u.Input,
		"completion_tokens", u.Output,
		"total_tokens", u.Input+u.Output,
		"prompt_tokens_details", details,
	)
}

func (chat) writeFault(f *Fault) (body, event rawJSON) {
	body = object("error", openAIError(f))
	return body, body
}

// ping returns an empty chunk. A comment would not do, since clients drop comments before their idle timers see them.
func (chat) ping() string {
	return `data: {"id":"","object":"chat.completion.chunk","created":0,"model":"",` +
		`"choices":[{"index":0,"delta":{},"finish_reason":null}]}` + "\n\n"
}
