package wire

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// chat is OpenAI's chat completions, with the additions of the servers that copy it.
type chat struct{}

// Servers put reasoning under one of these keys of a message, and want it back under the same. Gemini signs a
// message's first tool call instead.
const (
	chatReasoningContent = "reasoning_content"
	chatReasoning        = "reasoning"
	chatReasoningDetails = "reasoning_details"
	chatExtraContent     = "extra_content"
)

func (chat) path() string    { return "/chat/completions" }
func (chat) history() string { return "messages" }

func (chat) passed() []string {
	return []string{"top_k", "stop", "seed", "frequency_penalty", "presence_penalty",
		"response_format", "reasoning_effort", "reasoning", "thinking", "enable_thinking", "chat_template_kwargs",
		"verbosity", "prompt_cache_key"}
}

func (d chat) readRequest(r *Request, top members) error {
	r.MaxTokens = cmp.Or(top.get("max_completion_tokens").Int(), top.get("max_tokens").Int())
	r.Stop = stringsOf(top.get("stop"))
	r.Schema = schemaOf(top.get("response_format").Get("json_schema.schema"))
	r.OneCall = top.get("parallel_tool_calls").Type == gjson.False
	r.wantsUsage = top.get("stream_options").Get("include_usage").Bool()
	choice := top.get("tool_choice")
	if choice.Str != "auto" {
		r.ToolChoice = cmp.Or(choice.Str, choice.Get("function.name").Str)
	}
	var tools []raw
	for _, v := range elements(top.get("tools")) {
		tool := r.object(v)
		if tool.str("type") != "function" {
			r.remove("tool " + tool.str("type"))
			continue
		}
		function := r.object(tool.get("function"))
		r.offer(function.str("name"), function.str("description"), function.get("parameters"))
		tools = append(tools, obj("type", "function", "function", raw(tool.get("function").Raw),
			"cache_control", raw(tool.get("cache_control").Raw)))
	}
	r.fields["tools"] = list(tools...)
	for _, v := range r.history(top.get("messages")) {
		item := raw(v.Raw)
		m := d.readMessage(r, r.object(v))
		// Some servers parse the arguments in a history, and answer broken ones with a 500 for the rest of the conversation.
		if slices.ContainsFunc(m.ToolCalls, func(call llm.ToolCall) bool { return !isObject(call.Arguments) }) {
			item = d.writeMessages([]llm.Message{m})[0]
		}
		r.items = append(r.items, item)
		r.add(m)
	}
	return nil
}

func (d chat) readMessage(r *Request, v members) llm.Message {
	c := d.readContent(r, v.get("content"))
	switch v.str("role") {
	case "system", "developer":
		return c.message(llm.System)
	case "tool":
		m := c.message(llm.Tool)
		m.CallID = v.str("tool_call_id")
		return m
	case "assistant":
		m := c.message(llm.Assistant)
		d.readAssistant(&m, v)
		r.parts += len(m.ToolCalls)
		return m
	}
	return c.message(llm.User)
}

func (chat) readContent(r *Request, v gjson.Result) *content {
	c := &content{}
	c.add(v.Str)
	r.rewrite = r.rewrite || v.IsObject()
	for _, item := range elements(v) {
		part := r.object(item)
		kind := part.str("type")
		// vLLM goes by a part's keys as well as by its type.
		r.rewrite = r.rewrite || slices.ContainsFunc(part, func(m member) bool {
			return m.key != "type" && m.key != kind && m.key != "cache_control"
		})
		url := part.get("image_url")
		switch {
		case kind == "text" || kind == "refusal":
			c.add(part.str(kind))
		case kind == "image_url" && url.IsObject():
			r.addImage(c, r.object(url).str("url"))
		case kind == "image_url":
			r.addImage(c, url.Str)
		default:
			r.omit(c, kind)
		}
	}
	return c
}

func (chat) readAssistant(m *llm.Message, v members) {
	for _, key := range []string{chatReasoningContent, chatReasoning} {
		text := v.str(key)
		if text != "" {
			m.Reasoning = append(m.Reasoning, llm.Reasoning{Text: text, Origin: key})
			break
		}
	}
	details := v.get(chatReasoningDetails)
	if len(elements(details)) > 0 {
		m.Reasoning = append(m.Reasoning, llm.Reasoning{Origin: chatReasoningDetails, Raw: details.Raw})
	}
	for i, call := range elements(v.get("tool_calls")) {
		function := call.Get("function")
		m.ToolCalls = append(m.ToolCalls, llm.ToolCall{
			ID: call.Get("id").Str, Name: function.Get("name").Str, Arguments: argumentsOf(function.Get("arguments")),
		})
		extra := call.Get(chatExtraContent)
		if i == 0 && extra.IsObject() {
			m.Reasoning = append(m.Reasoning, llm.Reasoning{Origin: chatExtraContent, Raw: extra.Raw})
		}
	}
}

func (d chat) writeRequest(r *Request) fields {
	system, rest := splitSystem(r.Messages)
	messages := d.writeHistory(rest, r.spelt)
	if system != "" {
		messages = slices.Insert(messages, 0, obj("role", "system", "content", r.spelt.of(system)))
	}
	var tools []raw
	for _, tool := range r.Tools {
		function := obj("name", tool.Name, "description", r.spelt.of(tool.Description), "parameters", parameters(tool))
		tools = append(tools, obj("type", "function", "function", function))
	}
	f := fields{"messages": list(messages...), "tools": list(tools...), "stop": when(len(r.Stop) > 0, r.Stop)}
	if len(r.Schema) > 0 {
		f["response_format"] = obj("type", "json_schema", "json_schema", obj("name", "reply", "schema", raw(r.Schema)))
	}
	return f
}

func (d chat) writeMessages(messages []llm.Message) []raw { return d.writeHistory(messages, nil) }

// writeHistory joins neighbouring user messages, as strict chat templates need. A tool message cannot hold a picture
// and must follow its call directly, so pictures wait for the next user message.
func (d chat) writeHistory(messages []llm.Message, spelt spellings) []raw {
	var out []raw
	var user content
	waiting := false
	flush := func() {
		if waiting {
			out = append(out, obj("role", "user", "content", d.writeContent(user.message(llm.User), spelt)))
		}
		user = content{}
		waiting = false
	}
	for i := range messages {
		m := &messages[i]
		switch m.Role {
		case llm.Assistant:
			flush()
			out = append(out, d.writeBack(m))
		case llm.Tool:
			out = append(out, obj("role", "tool", "tool_call_id", m.CallID, "content", spelt.of(m.Text)))
			if len(m.Images) > 0 {
				user.add("The pictures from tool call " + m.CallID + ":")
				user.images = append(user.images, m.Images...)
				waiting = true
			}
		default:
			user.add(m.Text)
			user.images = append(user.images, m.Images...)
			waiting = true
		}
	}
	flush()
	return out
}

func (chat) writeContent(m llm.Message, spelt spellings) raw {
	if len(m.Images) == 0 {
		return value(spelt.of(m.Text))
	}
	var parts []raw
	if m.Text != "" {
		parts = append(parts, obj("type", "text", "text", m.Text))
	}
	for _, image := range m.Images {
		parts = append(parts, obj("type", "image_url", "image_url", obj("url", dataURL(image))))
	}
	return list(parts...)
}

// writeBack writes a reply for the provider's history. The calls are always the message's own, since their ids and
// arguments may have been mended.
func (d chat) writeBack(m *llm.Message) raw {
	mended := func(arguments string) string { return string(asObject(arguments)) }
	original, ok := originalOf(d, m)
	if !ok {
		return d.writeAssistant(m, mended)
	}
	var calls []raw
	for i, sent := range elements(original.Get("tool_calls")) {
		call := m.ToolCalls[i]
		written := with(raw(sent.Raw), "id", call.ID)
		written = with(written, "type", "function")
		calls = append(calls, with(written, "function", obj("name", call.Name, "arguments", mended(call.Arguments))))
	}
	message := with(raw(original.Raw), "role", "assistant")
	return with(message, "tool_calls", when(len(calls) > 0, list(calls...)))
}

func (d chat) writeAssistant(m *llm.Message, arguments func(string) string) raw {
	var calls []raw
	for i := range m.ToolCalls {
		calls = append(calls, d.writeCall(m, i, "", arguments(m.ToolCalls[i].Arguments)))
	}
	text := cmp.Or(when(m.Text != "" || len(calls) == 0, m.Text), null)
	pairs := []any{"role", "assistant", "content", text, "tool_calls", when(len(calls) > 0, list(calls...))}
	return obj(append(pairs, d.writeReasoning(m)...)...)
}

func (chat) writeCall(m *llm.Message, i int, index raw, arguments string) raw {
	var extra raw
	for _, block := range m.Reasoning {
		if i == 0 && block.Origin == chatExtraContent {
			extra = raw(block.Raw)
		}
	}
	call := m.ToolCalls[i]
	return obj("index", index, "id", call.ID, "type", "function",
		"function", obj("name", call.Name, "arguments", arguments), chatExtraContent, extra)
}

func (chat) writeReasoning(m *llm.Message) []any {
	key := chatReasoningContent
	details := raw("")
	for _, block := range m.Reasoning {
		switch block.Origin {
		case chatReasoning:
			key = chatReasoning
		case chatReasoningDetails:
			details = raw(block.Raw)
		}
	}
	text := reasoningText(m)
	return []any{key, when(text != "", text), chatReasoningDetails, details}
}

func (chat) writeToolChoice(r *Request, f fields) {
	f["parallel_tool_calls"] = when(r.OneCall, false)
	switch r.ToolChoice {
	case "":
	case "none", "required":
		f["tool_choice"] = value(r.ToolChoice)
	default:
		f["tool_choice"] = obj("type", "function", "function", obj("name", r.ToolChoice))
	}
}

// addSystem extends the last leading system message, since some templates allow only one.
func (chat) addSystem(r *Request, text string) {
	n := leadingSystem(r.Messages)
	if n > 0 {
		role := gjson.Get(string(r.items[n-1]), "role").Str
		r.items[n-1] = obj("role", role, "content", paragraphs(r.Messages[n-1].Text, text))
		return
	}
	r.items = slices.Insert(r.items, 0, obj("role", "system", "content", text))
	for i := range r.origins {
		r.origins[i]++
	}
}

// OpenAI's newer models refuse max_tokens, and several other servers know nothing else.
var newerOpenAI = regexp.MustCompile(`^(o\d|gpt-([5-9]|\d\d+(\.|-|$)))`)

func (chat) finish(f fields, m *pb.Model, maxTokens int64) {
	params := gjson.Parse(m.GetParams())
	key := "max_tokens"
	if newerOpenAI.MatchString(m.GetModel()) && !strings.HasPrefix(m.GetModel(), "gpt-35") {
		key = "max_completion_tokens"
	}
	if params.Get("max_tokens").Int() == 0 && params.Get("max_completion_tokens").Int() == 0 {
		f[key] = when(maxTokens > 0, maxTokens)
	}
	f["stream_options"] = when(f["stream"] != "", obj("include_usage", true))
}
