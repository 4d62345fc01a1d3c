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

// chat is the dialect of OpenAI's chat completions API, with the additions of the servers that copy that API.
type chat struct{}

// Servers put reasoning under one of these keys of a message, and want it back under the same. Gemini signs a
// message's first tool call instead.
const (
	chatReasoningContent = "reasoning_content"
	chatReasoning        = "reasoning"
	chatReasoningDetails = "reasoning_details"
	chatExtraContent     = "extra_content"
)

func (chat) path() string       { return "/chat/completions" }
func (chat) historyKey() string { return "messages" }

func (chat) passThroughKeys() []string {
	return []string{
		"top_k", "stop", "seed", "frequency_penalty", "presence_penalty", "response_format", "reasoning_effort",
		"reasoning", "thinking", "enable_thinking", "chat_template_kwargs", "verbosity", "prompt_cache_key",
	}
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
	r.rawFields["tools"] = d.readTools(r, top.get("tools"))
	for _, v := range elementsOf(top.get("messages")) {
		item := rawJSON(v.Raw)
		m := d.readMessage(r, r.readObject(v))
		// Some servers parse the arguments in a history, and answer broken ones with a 500 for the rest of the conversation.
		if slices.ContainsFunc(m.ToolCalls, func(call llm.ToolCall) bool { return !isObject(call.Arguments) }) {
			item = d.writeMessages([]llm.Message{m})[0]
		}
		r.rawHistory = append(r.rawHistory, item)
		r.addMessage(m)
	}
	return nil
}

// readTools adds the caller's functions to r, and returns them as JSON. A tool of any other type would run at the provider.
func (chat) readTools(r *Request, tools gjson.Result) rawJSON {
	var kept []rawJSON
	for _, v := range elementsOf(tools) {
		tool := r.readObject(v)
		if tool.str("type") != "function" {
			r.noteRemoved("tool " + tool.str("type"))
			continue
		}
		function := r.readObject(tool.get("function"))
		r.addTool(function.str("name"), function.str("description"), function.get("parameters"))
		kept = append(kept, object(
			"type", "function",
			"function", rawJSON(tool.get("function").Raw),
			"cache_control", rawJSON(tool.get("cache_control").Raw),
		))
	}
	return array(kept...)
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
	c, parts := r.startContent(v)
	for _, item := range parts {
		part := r.readObject(item)
		kind := part.str("type")
		// vLLM goes by a part's keys as well as by its type, so a part of type "text" could still make it fetch a URL.
		isUnexpected := func(m member) bool { return m.key != "type" && m.key != kind && m.key != "cache_control" }
		if slices.ContainsFunc(part, isUnexpected) {
			r.mustRewrite = true
		}
		url := part.get("image_url")
		switch {
		case kind == "text" || kind == "refusal":
			c.addText(part.str(kind))
		case kind == "image_url" && url.IsObject():
			r.addImageURL(c, r.readObject(url).str("url"))
		case kind == "image_url":
			r.addImageURL(c, url.Str)
		default:
			r.removeContent(c, kind)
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
	if len(elementsOf(details)) > 0 {
		m.Reasoning = append(m.Reasoning, llm.Reasoning{Origin: chatReasoningDetails, Raw: details.Raw})
	}
	for i, call := range elementsOf(v.get("tool_calls")) {
		function := call.Get("function")
		m.ToolCalls = append(m.ToolCalls, llm.ToolCall{
			ID:        call.Get("id").Str,
			Name:      function.Get("name").Str,
			Arguments: argumentsOf(function.Get("arguments")),
		})
		extra := call.Get(chatExtraContent)
		if i == 0 && extra.IsObject() {
			m.Reasoning = append(m.Reasoning, llm.Reasoning{Origin: chatExtraContent, Raw: extra.Raw})
		}
	}
}

func (d chat) writeRequest(r *Request) jsonMap {
	system, rest := splitSystem(r.Messages)
	messages := d.writeMessages(rest)
	if system != "" {
		messages = slices.Insert(messages, 0, object("role", "system", "content", system))
	}
	tools := arrayOf(r.Tools, func(tool llm.ToolSpec) rawJSON {
		function := object("name", tool.Name, "description", tool.Description, "parameters", parametersOf(tool))
		return object("type", "function", "function", function)
	})
	body := jsonMap{
		"messages": array(messages...),
		"tools":    tools,
		"stop":     onlyIf(len(r.Stop) > 0, r.Stop),
	}
	if len(r.Schema) > 0 {
		schema := object("name", "reply", "schema", rawJSON(r.Schema))
		body["response_format"] = object("type", "json_schema", "json_schema", schema)
	}
	return body
}

// writeMessages joins neighbouring user messages, as strict chat templates need. A tool message cannot hold a picture
// and must follow its call directly, so pictures wait for the next user message.
func (d chat) writeMessages(messages []llm.Message) []rawJSON {
	var out []rawJSON
	var user content
	userPending := false
	flushUser := func() {
		if userPending {
			out = append(out, object("role", "user", "content", d.writeContent(user)))
		}
		user = content{}
		userPending = false
	}
	for i := range messages {
		m := &messages[i]
		switch m.Role {
		case llm.Assistant:
			flushUser()
			out = append(out, d.writeEarlierReply(*m))
		case llm.Tool:
			out = append(out, object("role", "tool", "tool_call_id", m.CallID, "content", m.Text))
			if len(m.Images) > 0 {
				user.addText("The pictures from tool call " + m.CallID + ":")
				user.images = append(user.images, m.Images...)
				userPending = true
			}
		default:
			user.addText(m.Text)
			user.images = append(user.images, m.Images...)
			userPending = true
		}
	}
	flushUser()
	return out
}

func (chat) writeContent(c content) rawJSON {
	text := c.text()
	if len(c.images) == 0 {
		return toJSON(text)
	}
	var parts []rawJSON
	if text != "" {
		parts = append(parts, textBlock(text))
	}
	for _, image := range c.images {
		parts = append(parts, object("type", "image_url", "image_url", object("url", dataURL(image))))
	}
	return array(parts...)
}

// writeEarlierReply writes a reply for the provider's history, as the provider sent it if m carries that original. The
// calls are always taken from m, since their ids and arguments may have been repaired.
func (d chat) writeEarlierReply(m llm.Message) rawJSON {
	m.ToolCalls = slices.Clone(m.ToolCalls)
	for i, call := range m.ToolCalls {
		m.ToolCalls[i].Arguments = string(argumentsObject(call.Arguments))
	}
	original, ok := originalOf(d, &m)
	if !ok {
		return d.writeAssistant(&m)
	}
	var calls []rawJSON
	for i, sent := range elementsOf(original.Get("tool_calls")) {
		call := m.ToolCalls[i]
		written := withMember(rawJSON(sent.Raw), "id", call.ID)
		written = withMember(written, "type", "function")
		written = withMember(written, "function", object("name", call.Name, "arguments", call.Arguments))
		calls = append(calls, written)
	}
	message := withMember(rawJSON(original.Raw), "role", "assistant")
	return withMember(message, "tool_calls", onlyIf(len(calls) > 0, array(calls...)))
}

func (d chat) writeAssistant(m *llm.Message) rawJSON {
	var calls []rawJSON
	for i, call := range m.ToolCalls {
		calls = append(calls, d.writeCall(m, i, absent, call.Arguments))
	}
	text := toJSON(m.Text)
	if m.Text == "" && len(calls) > 0 {
		text = null
	}
	pairs := []any{"role", "assistant", "content", text, "tool_calls", onlyIf(len(calls) > 0, array(calls...))}
	return object(append(pairs, d.reasoningPairs(m)...)...)
}

// writeCall writes m's call number i with the given arguments. The index is absent outside a stream.
func (chat) writeCall(m *llm.Message, i int, index rawJSON, arguments string) rawJSON {
	var extra rawJSON
	for _, block := range m.Reasoning {
		if i == 0 && block.Origin == chatExtraContent {
			extra = rawJSON(block.Raw)
		}
	}
	call := m.ToolCalls[i]
	function := object("name", call.Name, "arguments", arguments)
	return object("index", index, "id", call.ID, "type", "function", "function", function, chatExtraContent, extra)
}

// reasoningPairs returns m's reasoning as keys and values for object, under the keys that the server used.
func (chat) reasoningPairs(m *llm.Message) []any {
	key := chatReasoningContent
	details := absent
	var thoughts content
	for _, block := range m.Reasoning {
		thoughts.addText(block.Text)
		switch block.Origin {
		case chatReasoning:
			key = chatReasoning
		case chatReasoningDetails:
			details = rawJSON(block.Raw)
		}
	}
	text := thoughts.text()
	return []any{key, onlyIf(text != "", text), chatReasoningDetails, details}
}

func (chat) writeToolChoice(r *Request, body jsonMap) {
	writeOpenAIToolChoice(r, body, object("type", "function", "function", object("name", r.ToolChoice)))
}

// writeOpenAIToolChoice serves both OpenAI dialects, which differ only in how they name the tool that must be called.
func writeOpenAIToolChoice(r *Request, body jsonMap, namedTool rawJSON) {
	body["parallel_tool_calls"] = onlyIf(r.OneCall, false)
	if r.ToolChoice == "none" || r.ToolChoice == "required" {
		body["tool_choice"] = toJSON(r.ToolChoice)
	} else if r.ToolChoice != "" {
		body["tool_choice"] = namedTool
	}
}

// addSystem extends the last leading system message, since some templates allow only one.
func (chat) addSystem(r *Request, text string) {
	n := countLeadingSystem(r.Messages)
	if n > 0 {
		role := r.rawHistory[n-1].parse().Get("role").Str
		r.rawHistory[n-1] = object("role", role, "content", joinParagraphs(r.Messages[n-1].Text, text))
		return
	}
	r.rawHistory = slices.Insert(r.rawHistory, 0, object("role", "system", "content", text))
	for i := range r.rawIndex {
		r.rawIndex[i]++
	}
}

// newerOpenAI matches the OpenAI models that refuse max_tokens, which is the only name that several other servers know.
var newerOpenAI = regexp.MustCompile(`^(o\d|gpt-([5-9]|\d\d+(\.|-|$)))`)

func (chat) writeModelSettings(body jsonMap, m *pb.Model, maxTokens int64) {
	params := gjson.Parse(m.GetParams())
	key := "max_tokens"
	// "gpt-35" is Azure's name for GPT-3.5.
	if newerOpenAI.MatchString(m.GetModel()) && !strings.HasPrefix(m.GetModel(), "gpt-35") {
		key = "max_completion_tokens"
	}
	if params.Get("max_tokens").Int() == 0 && params.Get("max_completion_tokens").Int() == 0 {
		body[key] = onlyIf(maxTokens > 0, maxTokens)
	}
	body["stream_options"] = onlyIf(body["stream"] != absent, object("include_usage", true))
}
