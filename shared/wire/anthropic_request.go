package wire

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// anthropic is Anthropic's Messages.
type anthropic struct{}

const anthropicOrigin = "anthropic"

// Tools that Anthropic defines and the agent itself runs. Any other type runs at the provider.
var anthropicClientTool = regexp.MustCompile(`^(|custom|(bash|text_editor|computer|memory)_\d+)$`)

func (anthropic) path() string    { return "/messages" }
func (anthropic) history() string { return "messages" }

func (anthropic) passed() []string {
	return []string{"system", "top_k", "stop_sequences", "thinking", "metadata", "output_config",
		"output_format", "context_management", "cache_control"}
}

func (d anthropic) readRequest(r *Request, top members) error {
	r.MaxTokens = top.get("max_tokens").Int()
	r.Stop = stringsOf(top.get("stop_sequences"))
	r.Schema = schemaOf(top.get("output_config").Get("format.schema"))
	choice := top.get("tool_choice")
	r.OneCall = choice.Get("disable_parallel_tool_use").Bool()
	r.ToolChoice = map[string]string{"any": "required", "none": "none", "tool": choice.Get("name").Str}[choice.Get("type").Str]
	var tools []raw
	for _, v := range elements(top.get("tools")) {
		tool := r.object(v)
		if !anthropicClientTool.MatchString(tool.get("type").String()) {
			r.remove("tool " + tool.get("type").String())
			continue
		}
		r.offer(tool.str("name"), r.spelt.keep(tool.get("description")), tool.get("input_schema"))
		tools = append(tools, raw(v.Raw))
	}
	r.fields["tools"] = list(tools...)
	system := d.readContent(r, top.get("system")).message(llm.System)
	if system.Text != "" {
		r.add(system)
	}
	for _, v := range r.history(top.get("messages")) {
		r.items = append(r.items, raw(v.Raw))
		d.readMessage(r, r.object(v))
	}
	return nil
}

func (d anthropic) readMessage(r *Request, v members) {
	role := llm.User
	named := llm.Role(v.str("role"))
	if named == llm.Assistant || named == llm.System {
		role = named
	}
	var c content
	var said llm.Message
	blocks := v.get("content")
	c.add(r.spelt.keep(blocks))
	r.rewrite = r.rewrite || blocks.IsObject()
	results := 0
	for _, item := range elements(blocks) {
		block := r.object(item)
		switch {
		case block.str("type") == "tool_result":
			result := d.readContent(r, block.get("content")).message(llm.Tool)
			result.CallID = block.str("tool_use_id")
			result.IsError = block.get("is_error").Bool()
			r.add(result)
			results++
		case role == llm.Assistant && d.readOwnBlock(&said, block, item):
		default:
			d.readBlock(r, &c, block)
		}
	}
	m := c.message(role)
	m.Reasoning = said.Reasoning
	m.ToolCalls = said.ToolCalls
	if results == 0 || m.Text != "" || len(m.Images) > 0 {
		r.add(m)
	}
}

// readOwnBlock reads a block that only the model writes.
func (anthropic) readOwnBlock(m *llm.Message, block members, whole gjson.Result) bool {
	switch block.str("type") {
	case "thinking", "redacted_thinking":
		m.Reasoning = append(m.Reasoning, llm.Reasoning{Text: block.str("thinking"), Origin: anthropicOrigin, Raw: whole.Raw})
	case "tool_use":
		m.ToolCalls = append(m.ToolCalls, llm.ToolCall{ID: block.str("id"), Name: block.str("name"), Arguments: argumentsOf(block.get("input"))})
	default:
		return false
	}
	return true
}

func (d anthropic) readContent(r *Request, v gjson.Result) *content {
	c := &content{}
	c.add(r.spelt.keep(v))
	r.rewrite = r.rewrite || v.IsObject()
	for _, item := range elements(v) {
		d.readBlock(r, c, r.object(item))
	}
	return c
}

func (anthropic) readBlock(r *Request, c *content, block members) {
	kind := block.str("type")
	switch kind {
	case "text":
		c.add(r.spelt.keep(block.get("text")))
	case "tool_reference":
		c.add("The tool " + block.str("tool_name") + " is now available.")
	case "compaction":
		c.add(block.str("content"))
	case "image", "document":
		source := r.object(block.get("source"))
		form := source.str("type")
		switch {
		case form == "base64" && kind == "image":
			r.addImageData(c, source.str("media_type"), source.str("data"))
		case form == "base64":
			c.add("[a document of type " + source.str("media_type") + "]")
		case form == "text":
			c.add(source.str("data"))
		default:
			r.omit(c, kind+" by "+form)
		}
	default:
		r.omit(c, kind)
	}
}

func (d anthropic) writeRequest(r *Request) fields {
	system, rest := splitSystem(r.Messages)
	var tools []raw
	for _, tool := range r.Tools {
		tools = append(tools, obj("name", tool.Name, "description", tool.Description, "input_schema", parameters(tool)))
	}
	turns := d.group(rest)
	// A conversation with tools will be sent again, and Anthropic caches only what is marked.
	if len(tools) > 0 && len(turns) > 0 && turns[len(turns)-1].role == llm.User {
		blocks := turns[len(turns)-1].blocks
		last := &blocks[len(blocks)-1]
		*last = (*last)[:len(*last)-1] + `,"cache_control":{"type":"ephemeral"}}`
	}
	f := fields{
		"system":   when(system != "", list(obj("type", "text", "text", system))),
		"messages": list(d.writeTurns(turns)...), "tools": list(tools...), "stop_sequences": when(len(r.Stop) > 0, r.Stop),
	}
	if len(r.Schema) > 0 {
		f["output_config"] = obj("format", obj("type", "json_schema", "schema", raw(r.Schema)))
	}
	return f
}

// anthropicTurn is the blocks of neighbouring messages from one side.
type anthropicTurn struct {
	role   llm.Role
	blocks []raw
}

func (d anthropic) group(messages []llm.Message) []anthropicTurn {
	var turns []anthropicTurn
	for i := range messages {
		role := llm.User
		blocks := d.writeBlocks(&messages[i])
		if messages[i].Role == llm.Assistant {
			role = llm.Assistant
		}
		n := len(turns)
		if n > 0 && turns[n-1].role == role {
			turns[n-1].blocks = append(turns[n-1].blocks, blocks...)
		} else {
			turns = append(turns, anthropicTurn{role, blocks})
		}
	}
	return turns
}

func (anthropic) writeTurns(turns []anthropicTurn) []raw {
	var out []raw
	for _, turn := range turns {
		out = append(out, obj("role", string(turn.role), "content", list(turn.blocks...)))
	}
	return out
}

func (d anthropic) writeMessages(messages []llm.Message) []raw {
	return d.writeTurns(d.group(messages))
}

// writeBlocks gives at least one block, and no blank text, which Anthropic refuses.
func (d anthropic) writeBlocks(m *llm.Message) []raw {
	if original, ok := originalOf(d, m); ok {
		return d.writeBack(original, m.ToolCalls)
	}
	var blocks []raw
	for _, block := range m.Reasoning {
		if block.Origin == anthropicOrigin {
			blocks = append(blocks, raw(block.Raw))
		}
	}
	switch {
	case strings.TrimSpace(m.Text) != "":
		blocks = append(blocks, obj("type", "text", "text", m.Text))
	case len(m.Images) == 0 && len(m.ToolCalls) == 0:
		blocks = append(blocks, obj("type", "text", "text", "(empty)"))
	}
	for _, image := range m.Images {
		source := obj("type", "base64", "media_type", image.MediaType, "data", base64.StdEncoding.EncodeToString(image.Data))
		blocks = append(blocks, obj("type", "image", "source", source))
	}
	for _, call := range m.ToolCalls {
		blocks = append(blocks, obj("type", "tool_use", "id", call.ID, "name", call.Name, "input", asObject(call.Arguments)))
	}
	if m.Role == llm.Tool {
		return []raw{obj("type", "tool_result", "tool_use_id", m.CallID, "content", list(blocks...), "is_error", when(m.IsError, true))}
	}
	return blocks
}

// writeBack returns a reply's original blocks with the given calls, whose ids and arguments may have been mended.
func (anthropic) writeBack(original gjson.Result, calls []llm.ToolCall) []raw {
	var blocks []raw
	for _, sent := range elements(original) {
		block := raw(sent.Raw)
		fields, _ := scan(sent)
		if fields.str("type") == "tool_use" {
			block = with(block, "id", calls[0].ID)
			block = with(block, "name", calls[0].Name)
			block = with(block, "input", asObject(calls[0].Arguments))
			calls = calls[1:]
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (anthropic) writeToolChoice(r *Request, f fields) {
	one := when(r.OneCall, true)
	switch r.ToolChoice {
	case "":
		f["tool_choice"] = when(r.OneCall, obj("type", "auto", "disable_parallel_tool_use", one))
	case "none":
		f["tool_choice"] = obj("type", "none")
	case "required":
		f["tool_choice"] = obj("type", "any", "disable_parallel_tool_use", one)
	default:
		f["tool_choice"] = obj("type", "tool", "name", r.ToolChoice, "disable_parallel_tool_use", one)
	}
}

func (anthropic) addSystem(r *Request, text string) {
	system := gjson.Parse(string(r.fields["system"]))
	if !system.IsArray() {
		r.fields["system"] = value(paragraphs(system.Str, text))
		return
	}
	var blocks []raw
	for _, block := range system.Array() {
		blocks = append(blocks, raw(block.Raw))
	}
	r.fields["system"] = list(append(blocks, obj("type", "text", "text", text))...)
}

// finish always sets max_tokens, which this dialect requires, and keeps it above the thinking budget.
func (anthropic) finish(f fields, m *pb.Model, maxTokens int64) {
	const usual, leastBudget = 8192, 1024
	budget := gjson.Get(m.GetParams(), "thinking.budget_tokens").Int()
	if maxTokens <= budget {
		maxTokens = cmp.Or(m.GetMaxTokens(), budget+cmp.Or(maxTokens, usual))
	}
	f["max_tokens"] = value(maxTokens)
	if gjson.Get(string(f["thinking"]), "budget_tokens").Int() >= maxTokens {
		f["thinking"] = when(maxTokens > leastBudget, obj("type", "enabled", "budget_tokens", maxTokens-1))
	}
}
