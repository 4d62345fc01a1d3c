package wire

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// responses is OpenAI's Responses, with nothing stored at the provider.
type responses struct{}

const responsesOrigin = "responses"

// alias is a tool in a namespace, or a custom one, which takes free text. Elsewhere it is a plain function.
type alias struct {
	namespace, name string
	custom          bool
}

const customSchema = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`

func flatName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return strings.TrimSuffix(namespace, "__") + "__" + name
}

func (responses) path() string    { return "/responses" }
func (responses) history() string { return "input" }

func (responses) passed() []string {
	return []string{"instructions", "reasoning", "text", "truncation", "prompt_cache_key"}
}

func (d responses) readRequest(r *Request, top members) error {
	for _, key := range []string{"previous_response_id", "conversation"} {
		if top.get(key).Type != gjson.Null {
			return errors.New(key + " is not supported: send the whole history, with store set to false")
		}
	}
	r.MaxTokens = top.get("max_output_tokens").Int()
	r.Schema = schemaOf(top.get("text").Get("format.schema"))
	r.OneCall = top.get("parallel_tool_calls").Type == gjson.False
	choice := top.get("tool_choice")
	if choice.Str != "auto" {
		r.ToolChoice = cmp.Or(choice.Str, choice.Get("name").Str)
	}
	r.aliases = map[string]alias{}
	r.fields["tools"] = d.readTools(r, "", top.get("tools"))
	instructions := r.spelt.keep(top.get("instructions"))
	r.fields["instructions"] = when(instructions != "", r.spelt.of(instructions))
	if instructions != "" {
		r.add(llm.Message{Role: llm.System, Text: instructions})
	}
	input := top.get("input")
	if input.Type == gjson.String {
		input = gjson.Parse(string(list(obj("role", "user", "content", input.Str))))
	}
	for _, v := range r.history(input) {
		r.items = append(r.items, raw(v.Raw))
		d.readItem(r, v)
	}
	return nil
}

func (d responses) readTools(r *Request, namespace string, tools gjson.Result) raw {
	var kept []raw
	for _, v := range elements(tools) {
		tool := r.object(v)
		kind := tool.str("type")
		name := flatName(namespace, tool.str("name"))
		description := r.spelt.keep(tool.get("description"))
		switch {
		case kind == "function":
			r.offer(name, description, tool.get("parameters"))
		case kind == "custom":
			grammar := tool.get("format").Get("definition").Str
			if grammar != "" {
				description = paragraphs(description, "The input follows this grammar:\n"+grammar)
			}
			r.offer(name, description, gjson.Parse(customSchema))
		case kind == "namespace" && namespace == "" && name != "":
			inner := d.readTools(r, name, tool.get("tools"))
			if inner != list() {
				kept = append(kept, obj("type", kind, "name", name, "description", description, "tools", inner))
			}
			continue
		default:
			r.remove("tool " + kind)
			continue
		}
		r.aliases[name] = alias{namespace: namespace, name: tool.str("name"), custom: kind == "custom"}
		kept = append(kept, raw(v.Raw))
	}
	return list(kept...)
}

func (d responses) readItem(r *Request, v gjson.Result) {
	item := r.object(v)
	kind := item.str("type")
	switch kind {
	case "", "message":
		c := d.readContent(r, item.get("content"))
		switch item.str("role") {
		case "assistant":
			// One reply's items are one message. Text after text is taken as a new one, which keeps this linear.
			n := len(r.Messages)
			if n > 0 && r.Messages[n-1].Text != "" {
				r.add(llm.Message{Role: llm.Assistant})
			}
			d.assistant(r).Text = c.message("").Text
		case "system", "developer":
			r.add(c.message(llm.System))
		default:
			r.add(c.message(llm.User))
		}
	case "function_call_output", "custom_tool_call_output":
		result := d.readContent(r, item.get("output")).message(llm.Tool)
		result.CallID = item.str("call_id")
		r.add(result)
	case "reasoning", "function_call", "custom_tool_call":
		d.readOwnItem(d.assistant(r), item, v)
	default:
		r.rewrite = true
		r.remove("item " + kind)
	}
}

// assistant is the message that the model's latest items belong to.
func (responses) assistant(r *Request) *llm.Message {
	n := len(r.Messages)
	if n == 0 || r.Messages[n-1].Role != llm.Assistant {
		r.add(llm.Message{Role: llm.Assistant})
	}
	return &r.Messages[len(r.Messages)-1]
}

// readOwnItem reads an item that only the model writes.
func (responses) readOwnItem(m *llm.Message, item members, whole gjson.Result) {
	call := llm.ToolCall{ID: item.str("call_id"), Name: flatName(item.str("namespace"), item.str("name"))}
	switch item.str("type") {
	case "reasoning":
		var c content
		parts := elements(item.get("content"))
		if len(parts) == 0 {
			parts = elements(item.get("summary"))
		}
		for _, part := range parts {
			c.add(part.Get("text").Str)
		}
		m.Reasoning = append(m.Reasoning, llm.Reasoning{Text: c.message("").Text, Origin: responsesOrigin, Raw: whole.Raw})
	case "function_call":
		call.Arguments = argumentsOf(item.get("arguments"))
		m.ToolCalls = append(m.ToolCalls, call)
	case "custom_tool_call":
		call.Arguments = string(obj("input", item.str("input")))
		m.ToolCalls = append(m.ToolCalls, call)
	}
}

func (responses) readContent(r *Request, v gjson.Result) *content {
	c := &content{}
	c.add(r.spelt.keep(v))
	r.rewrite = r.rewrite || v.IsObject()
	for _, item := range elements(v) {
		part := r.object(item)
		kind := part.str("type")
		switch kind {
		case "input_text", "output_text", "text", "refusal":
			c.add(r.spelt.keep(part.get("text")) + part.str("refusal"))
			r.rewrite = r.rewrite || slices.ContainsFunc(part, func(m member) bool { return strings.HasSuffix(m.key, "_url") })
		case "input_image":
			r.addImage(c, part.str("image_url"))
		default:
			r.omit(c, kind)
		}
	}
	return c
}

func (d responses) writeRequest(r *Request) fields {
	system, rest := splitSystem(r.Messages)
	var tools []raw
	for _, tool := range r.Tools {
		tools = append(tools, obj("type", "function", "name", tool.Name, "description", tool.Description,
			"parameters", parameters(tool), "strict", false))
	}
	f := fields{"instructions": when(system != "", system), "input": list(d.writeMessages(rest)...), "tools": list(tools...)}
	if len(r.Schema) > 0 {
		f["text"] = obj("format", obj("type", "json_schema", "name", "reply", "schema", raw(r.Schema), "strict", false))
	}
	return f
}

func (d responses) writeMessages(messages []llm.Message) []raw {
	var items []raw
	for i := range messages {
		m := &messages[i]
		switch m.Role {
		case llm.Assistant:
			items = append(items, d.writeAssistant(m)...)
		case llm.Tool:
			items = append(items, obj("type", "function_call_output", "call_id", m.CallID, "output", d.writeContent(m)))
		default:
			items = append(items, obj("type", "message", "role", "user", "content", d.writeContent(m)))
		}
	}
	return items
}

// writeBack returns a reply's original items with the given calls, whose ids and arguments may have been mended.
func (responses) writeBack(original gjson.Result, calls []llm.ToolCall) []raw {
	var items []raw
	for _, sent := range elements(original) {
		item := raw(sent.Raw)
		fields, _ := scan(sent)
		kind := fields.str("type")
		if kind == "function_call" {
			item = with(item, "arguments", string(asObject(calls[0].Arguments)))
		}
		if kind == "function_call" || kind == "custom_tool_call" {
			item = with(item, "call_id", calls[0].ID)
			calls = calls[1:]
		}
		items = append(items, item)
	}
	return items
}

func (d responses) writeAssistant(m *llm.Message) []raw {
	if original, ok := originalOf(d, m); ok {
		return d.writeBack(original, m.ToolCalls)
	}
	var items []raw
	// OpenAI refuses reasoning that nothing follows, as in a reply that was cut off.
	for _, block := range m.Reasoning {
		if block.Origin == responsesOrigin && (m.Text != "" || len(m.ToolCalls) > 0) {
			items = append(items, raw(block.Raw))
		}
	}
	if m.Text != "" || len(m.ToolCalls) == 0 {
		items = append(items, obj("type", "message", "role", "assistant", "content", m.Text))
	}
	for _, call := range m.ToolCalls {
		items = append(items, obj("type", "function_call", "call_id", call.ID, "name", call.Name, "arguments", string(asObject(call.Arguments))))
	}
	return items
}

func (responses) writeContent(m *llm.Message) raw {
	if len(m.Images) == 0 {
		return value(m.Text)
	}
	var parts []raw
	if m.Text != "" {
		parts = append(parts, obj("type", "input_text", "text", m.Text))
	}
	for _, image := range m.Images {
		parts = append(parts, obj("type", "input_image", "image_url", dataURL(image), "detail", "auto"))
	}
	return list(parts...)
}

func (responses) writeToolChoice(r *Request, f fields) {
	f["parallel_tool_calls"] = when(r.OneCall, false)
	switch r.ToolChoice {
	case "":
	case "none", "required":
		f["tool_choice"] = value(r.ToolChoice)
	default:
		kind := "function"
		if r.aliases[r.ToolChoice].custom && !r.rewrite {
			kind = "custom"
		}
		f["tool_choice"] = obj("type", kind, "name", r.ToolChoice)
	}
}

func (responses) addSystem(r *Request, text string) {
	r.fields["instructions"] = value(paragraphs(gjson.Parse(string(r.fields["instructions"])).Str, text))
}

func (responses) finish(f fields, _ *pb.Model, maxTokens int64) {
	const least = 16
	f["max_output_tokens"] = when(maxTokens > 0, max(maxTokens, least))
	f["store"] = value(false)
	// With nothing stored, reasoning survives only if it comes back encrypted.
	f["include"] = `["reasoning.encrypted_content"]`
}
