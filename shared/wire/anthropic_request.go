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

// anthropic is the dialect of Anthropic's Messages API.
type anthropic struct{}

const anthropicOrigin = "anthropic"

// anthropicClientTool matches the types of tool that the agent itself runs. Any other type runs at the provider.
var anthropicClientTool = regexp.MustCompile(`^(|custom|(bash|text_editor|computer|memory)_\d+)$`)

func (anthropic) path() string       { return "/messages" }
func (anthropic) historyKey() string { return "messages" }

func (anthropic) passThroughKeys() []string {
	return []string{
		"system", "top_k", "stop_sequences", "thinking", "metadata", "output_config", "output_format",
		"context_management", "cache_control",
	}
}

func (d anthropic) readRequest(r *Request, top members) error {
	r.MaxTokens = top.get("max_tokens").Int()
	r.Stop = stringsOf(top.get("stop_sequences"))
	r.Schema = schemaOf(top.get("output_config").Get("format.schema"))
	choice := top.get("tool_choice")
	r.OneCall = choice.Get("disable_parallel_tool_use").Bool()
	switch choice.Get("type").Str {
	case "any":
		r.ToolChoice = "required"
	case "none":
		r.ToolChoice = "none"
	case "tool":
		r.ToolChoice = choice.Get("name").Str
	}

	var tools []rawJSON
	for _, v := range elementsOf(top.get("tools")) {
		tool := r.readObject(v)
		kind := tool.get("type").String()
		if !anthropicClientTool.MatchString(kind) {
			r.noteRemoved("tool " + kind)
			continue
		}
		r.addTool(tool.str("name"), tool.str("description"), tool.get("input_schema"))
		tools = append(tools, rawJSON(v.Raw))
	}
	r.rawFields["tools"] = array(tools...)

	system := d.readContent(r, top.get("system")).message(llm.System)
	if system.Text != "" {
		r.addMessage(system)
	}
	for _, v := range elementsOf(top.get("messages")) {
		r.rawHistory = append(r.rawHistory, rawJSON(v.Raw))
		d.readMessage(r, r.readObject(v))
	}
	return nil
}

// readMessage adds one message to r. Each tool result within the message becomes a message of its own, which comes first.
func (d anthropic) readMessage(r *Request, v members) {
	role := llm.Role(v.str("role"))
	if role != llm.Assistant && role != llm.System {
		role = llm.User
	}
	m := llm.Message{Role: role}
	hasResults := false
	c, blocks := r.startContent(v.get("content"))
	for _, item := range blocks {
		block := r.readObject(item)
		kind := block.str("type")
		switch {
		case kind == "tool_result":
			result := d.readContent(r, block.get("content")).message(llm.Tool)
			result.CallID = block.str("tool_use_id")
			result.IsError = block.get("is_error").Bool()
			r.addMessage(result)
			hasResults = true
		case role == llm.Assistant && isAssistantBlock(kind):
			d.readAssistantBlock(&m, block, item)
		default:
			d.readBlock(r, c, block)
		}
	}
	m.Text = c.text()
	m.Images = c.images
	if !hasResults || m.Text != "" || len(m.Images) > 0 {
		r.addMessage(m)
	}
}

// isAssistantBlock reports whether only the model writes blocks of this type.
func isAssistantBlock(kind string) bool {
	return kind == "tool_use" || kind == "thinking" || kind == "redacted_thinking"
}

func (anthropic) readAssistantBlock(m *llm.Message, block members, whole gjson.Result) {
	if block.str("type") == "tool_use" {
		m.ToolCalls = append(m.ToolCalls, llm.ToolCall{
			ID:        block.str("id"),
			Name:      block.str("name"),
			Arguments: argumentsOf(block.get("input")),
		})
		return
	}
	m.Reasoning = append(m.Reasoning, llm.Reasoning{Text: block.str("thinking"), Origin: anthropicOrigin, Raw: whole.Raw})
}

func (d anthropic) readContent(r *Request, v gjson.Result) *content {
	c, blocks := r.startContent(v)
	for _, item := range blocks {
		d.readBlock(r, c, r.readObject(item))
	}
	return c
}

// readBlock adds a block of content to c. A block of an unknown type, or one whose source is remote, is removed.
func (anthropic) readBlock(r *Request, c *content, block members) {
	kind := block.str("type")
	switch kind {
	case "text":
		c.addText(block.str("text"))
	case "tool_reference":
		c.addText("The tool " + block.str("tool_name") + " is now available.")
	case "compaction":
		c.addText(block.str("content"))
	case "image", "document":
		source := r.readObject(block.get("source"))
		encoding := source.str("type")
		switch {
		case encoding == "base64" && kind == "image":
			r.addImageData(c, source.str("media_type"), source.str("data"))
		case encoding == "base64":
			c.addText("[a document of type " + source.str("media_type") + "]")
		case encoding == "text":
			c.addText(source.str("data"))
		default:
			r.removeContent(c, kind+" by "+encoding)
		}
	default:
		r.removeContent(c, kind)
	}
}

func (d anthropic) writeRequest(r *Request) jsonMap {
	system, rest := splitSystem(r.Messages)
	tools := arrayOf(r.Tools, func(tool llm.ToolSpec) rawJSON {
		return object("name", tool.Name, "description", tool.Description, "input_schema", parametersOf(tool))
	})
	turns := d.groupTurns(rest)
	// A conversation with tools will be sent again, and Anthropic caches only what is marked.
	if len(r.Tools) > 0 && len(turns) > 0 && turns[len(turns)-1].role == llm.User {
		blocks := turns[len(turns)-1].blocks
		last := len(blocks) - 1
		blocks[last] = withMember(blocks[last], "cache_control", object("type", "ephemeral"))
	}
	body := jsonMap{
		"system":         onlyIf(system != "", array(textBlock(system))),
		"messages":       array(d.writeTurns(turns)...),
		"tools":          tools,
		"stop_sequences": onlyIf(len(r.Stop) > 0, r.Stop),
	}
	if len(r.Schema) > 0 {
		body["output_config"] = object("format", object("type", "json_schema", "schema", rawJSON(r.Schema)))
	}
	return body
}

// anthropicTurn holds the blocks of neighbouring messages from one side, which this dialect sends as one message.
type anthropicTurn struct {
	role   llm.Role
	blocks []rawJSON
}

func (d anthropic) groupTurns(messages []llm.Message) []anthropicTurn {
	var turns []anthropicTurn
	for i := range messages {
		role := llm.User
		if messages[i].Role == llm.Assistant {
			role = llm.Assistant
		}
		blocks := d.writeBlocks(&messages[i])
		n := len(turns)
		if n > 0 && turns[n-1].role == role {
			turns[n-1].blocks = append(turns[n-1].blocks, blocks...)
		} else {
			turns = append(turns, anthropicTurn{role, blocks})
		}
	}
	return turns
}

func (anthropic) writeTurns(turns []anthropicTurn) []rawJSON {
	var out []rawJSON
	for _, turn := range turns {
		out = append(out, object("role", string(turn.role), "content", array(turn.blocks...)))
	}
	return out
}

func (d anthropic) writeMessages(messages []llm.Message) []rawJSON {
	return d.writeTurns(d.groupTurns(messages))
}

// writeBlocks returns at least one block and no blank text, since Anthropic refuses both an empty message and blank text.
func (d anthropic) writeBlocks(m *llm.Message) []rawJSON {
	if original, ok := originalOf(d, m); ok {
		return d.writeOriginal(original, m.ToolCalls)
	}
	var blocks []rawJSON
	for _, block := range m.Reasoning {
		if block.Origin == anthropicOrigin {
			blocks = append(blocks, rawJSON(block.Raw))
		}
	}
	switch {
	case strings.TrimSpace(m.Text) != "":
		blocks = append(blocks, textBlock(m.Text))
	case len(m.Images) == 0 && len(m.ToolCalls) == 0:
		blocks = append(blocks, textBlock("(empty)"))
	}
	for _, image := range m.Images {
		source := object("type", "base64", "media_type", image.MediaType, "data", base64.StdEncoding.EncodeToString(image.Data))
		blocks = append(blocks, object("type", "image", "source", source))
	}
	for _, call := range m.ToolCalls {
		blocks = append(blocks, toolUseBlock(call))
	}
	if m.Role == llm.Tool {
		return []rawJSON{object(
			"type", "tool_result",
			"tool_use_id", m.CallID,
			"content", array(blocks...),
			"is_error", onlyIf(m.IsError, true),
		)}
	}
	return blocks
}

func toolUseBlock(call llm.ToolCall) rawJSON {
	return object("type", "tool_use", "id", call.ID, "name", call.Name, "input", argumentsObject(call.Arguments))
}

// writeOriginal returns a reply's original blocks with the given calls, whose ids and arguments may have been repaired.
func (anthropic) writeOriginal(original gjson.Result, calls []llm.ToolCall) []rawJSON {
	var blocks []rawJSON
	for _, sent := range elementsOf(original) {
		block := rawJSON(sent.Raw)
		if membersOf(sent).str("type") == "tool_use" {
			block = withMember(block, "id", calls[0].ID)
			block = withMember(block, "name", calls[0].Name)
			block = withMember(block, "input", argumentsObject(calls[0].Arguments))
			calls = calls[1:]
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (anthropic) writeToolChoice(r *Request, body jsonMap) {
	oneCall := onlyIf(r.OneCall, true)
	switch r.ToolChoice {
	case "":
		body["tool_choice"] = onlyIf(r.OneCall, object("type", "auto", "disable_parallel_tool_use", oneCall))
	case "none":
		body["tool_choice"] = object("type", "none")
	case "required":
		body["tool_choice"] = object("type", "any", "disable_parallel_tool_use", oneCall)
	default:
		body["tool_choice"] = object("type", "tool", "name", r.ToolChoice, "disable_parallel_tool_use", oneCall)
	}
}

func (anthropic) addSystem(r *Request, text string) {
	system := r.rawFields["system"].parse()
	if !system.IsArray() {
		r.rawFields["system"] = toJSON(joinParagraphs(system.Str, text))
		return
	}
	var blocks []rawJSON
	for _, block := range system.Array() {
		blocks = append(blocks, rawJSON(block.Raw))
	}
	blocks = append(blocks, textBlock(text))
	r.rawFields["system"] = array(blocks...)
}

// writeModelSettings always sets max_tokens, which this dialect requires, and keeps it above the thinking budget.
func (anthropic) writeModelSettings(body jsonMap, m *pb.Model, maxTokens int64) {
	const (
		defaultMaxTokens  = 8192
		minThinkingBudget = 1024
	)
	budget := gjson.Get(m.GetParams(), "thinking.budget_tokens").Int()
	if maxTokens <= budget {
		// The cap is missing, or leaves no room beyond the budget in the model's params.
		maxTokens = cmp.Or(m.GetMaxTokens(), budget+cmp.Or(maxTokens, defaultMaxTokens))
	}
	body["max_tokens"] = toJSON(maxTokens)
	// The caller's own thinking budget is lowered to fit, or dropped if there is no room for the smallest one.
	if body["thinking"].parse().Get("budget_tokens").Int() >= maxTokens {
		body["thinking"] = onlyIf(maxTokens > minThinkingBudget, object("type", "enabled", "budget_tokens", maxTokens-1))
	}
}
