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

func (d chat) readReply(body gjson.Result) (*llm.Response, error) {
	choice := body.Get("choices.0")
	if hasError(choice) {
		return nil, readFault(choice)
	}
	reason := finishReason(choice)
	message := choice.Get("message")
	if !message.IsObject() && finishes[reason] != llm.Filtered {
		return nil, errors.New("the reply holds no message: " + body.Raw)
	}
	reply := &llm.Response{Model: body.Get("model").Str, Usage: d.readUsage(body.Get("usage"))}
	return reply, d.readWhole(reply, message, reason)
}

// readWhole fills in a reply's message and why it ended.
func (d chat) readWhole(reply *llm.Response, message gjson.Result, reason string) error {
	if slices.Contains([]string{"error", "abort", "network_error", "insufficient_system_resource"}, reason) {
		return errors.New("the provider ended the reply with " + reason)
	}
	reply.Message = d.readOriginal(message)
	reply.Finish = finishOf(reason, &reply.Message)
	keepOriginal(d, &reply.Message, message, d.writeAssistant(&reply.Message, asWritten))
	return nil
}

func (d chat) readOriginal(original gjson.Result) llm.Message {
	message, _ := scan(original)
	text, thought := d.readText(message.get("content"))
	m := llm.Message{Text: paragraphs(text, message.str("refusal"))}
	if thought != "" {
		m.Reasoning = []llm.Reasoning{{Text: thought}}
	}
	d.readAssistant(&m, message)
	return m
}

func asWritten(arguments string) string { return arguments }

// readText reads a reply's content, which Mistral sends as a list with its reasoning inside.
func (chat) readText(v gjson.Result) (text, reasoning string) {
	if !v.IsArray() {
		return v.Str, ""
	}
	var said, thought strings.Builder
	for _, part := range v.Array() {
		said.WriteString(part.Get("text").Str)
		for _, inner := range elements(part.Get("thinking")) {
			thought.WriteString(inner.Get("text").Str)
		}
	}
	return said.String(), thought.String()
}

// finishReason drops the detail that Gemini adds, as in "content_filter: PROHIBITED_CONTENT".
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

func (d chat) writeReply(_ *Request, reply *llm.Response) raw {
	message := d.writeAssistant(&reply.Message, asWritten)
	choice := obj("index", 0, "message", message, "finish_reason", d.writeFinish(reply), "logprobs", null)
	return obj("id", newID("chatcmpl-"), "object", "chat.completion", "created", time.Now().Unix(), "model", reply.Model,
		"choices", list(choice), "usage", d.writeUsage(reply.Usage))
}

func (d chat) writeStream(r *Request, reply *llm.Response) stream {
	var s stream
	id := newID("chatcmpl-")
	created := time.Now().Unix()
	m := &reply.Message
	chunk := func(choices, usage raw) {
		s.send("", obj("id", id, "object", "chat.completion.chunk", "created", created, "model", reply.Model,
			"choices", choices, "usage", usage))
	}
	delta := func(pairs ...any) { chunk(list(obj("index", 0, "delta", obj(pairs...), "finish_reason", null)), "") }
	delta(append([]any{"role", "assistant"}, d.writeReasoning(m)...)...)
	if m.Text != "" {
		delta("content", m.Text)
	}
	for i, call := range m.ToolCalls {
		delta("tool_calls", list(d.writeCall(m, i, value(i), "")))
		delta("tool_calls", list(obj("index", i, "function", obj("arguments", call.Arguments))))
	}
	chunk(list(obj("index", 0, "delta", obj(), "finish_reason", d.writeFinish(reply))), "")
	if r.wantsUsage {
		chunk(list(), d.writeUsage(reply.Usage))
	}
	s.send("", "[DONE]")
	return s
}

func (chat) writeFinish(reply *llm.Response) string {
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

func (chat) writeUsage(u llm.Usage) raw {
	return obj("prompt_tokens", u.Input, "completion_tokens", u.Output, "total_tokens", u.Input+u.Output,
		"prompt_tokens_details", obj("cached_tokens", u.Cached, "cache_write_tokens", when(u.CacheWrite > 0, u.CacheWrite)))
}

func (chat) writeFault(f *Fault) (body, event raw) {
	body = obj("error", openAIError(f))
	return body, body
}

// ping is an empty chunk, not a comment: clients drop comments before their idle timers see them.
func (chat) ping() string {
	return `data: {"id":"","object":"chat.completion.chunk","created":0,"model":"",` +
		`"choices":[{"index":0,"delta":{},"finish_reason":null}]}` + "\n\n"
}
