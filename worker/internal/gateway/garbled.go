package gateway

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// garble is a way in which a reply fails to show what the model chose to do or to say. Its text completes a sentence
// that ends in "because".
type garble string

const (
	notGarbled  garble = ""
	emptyReply  garble = "it is empty"
	unknownStop garble = "its stop reason is missing or unknown, or announces a tool call that is not there"
	brokenCall  garble = "a tool call has no name or no arguments"
	callInText  garble = "a tool call was left in its text or reasoning, so the server's tool-call parser may be off or wrong"
)

// garbleOf says what is wrong with the answer to a request, if anything. A reply that was cut off or filtered says why
// it ended, so it is not garbled.
func garbleOf(request *llm.Request, got answer) garble {
	finish := got.reply.Finish
	if finish == llm.CutOff || finish == llm.Filtered {
		return notGarbled
	}
	if finish != llm.Stopped {
		return unknownStop
	}
	calls := got.reply.Message.ToolCalls
	for _, call := range calls {
		hasNoArguments := strings.TrimSpace(call.Arguments) == ""
		if call.Name == "" || hasNoArguments && schemaOf(request, call.Name).Get("required.0").Exists() {
			return brokenCall
		}
	}
	mayCall := len(request.Tools) > 0 && request.ToolChoice != "none"
	switch {
	case len(calls) > 0:
		return notGarbled
	case mayCall && got.text.hasCall(request.Tools):
		return callInText
	case got.text.said == "":
		return emptyReply
	}
	return notGarbled
}

type replyText struct {
	reasoning, said string
}

// splitReasoning gathers a message's reasoning, which some servers leave in a think block at the start of the text.
func splitReasoning(m *llm.Message) replyText {
	text := replyText{said: strings.TrimSpace(m.Text)}
	thought, rest, closed := strings.Cut(text.said, "</think>")
	if closed || strings.HasPrefix(text.said, "<think>") {
		text = replyText{reasoning: thought, said: strings.TrimSpace(rest)}
	}
	for _, block := range m.Reasoning {
		text.reasoning += "\n" + block.Text
	}
	return text
}

// hasCall reports whether the model tried to call one of the tools, and the server left the call in the text.
func (t replyText) hasCall(tools []llm.ToolSpec) bool {
	if hasMarkedCall(t.reasoning, tools) || hasMarkedCall(t.said, tools) {
		return true
	}
	// A model may plan a call in its reasoning and then answer without it, so a bare call counts there only if the model
	// said nothing.
	return hasBareCall(cmp.Or(t.said, t.reasoning), tools)
}

const (
	// callMark matches the marks with which chat templates open a call: any tag or special token that speaks of a tool,
	// a function or an invocation.
	callMark = `(?i:<[|｜]?[\w:｜▁]{0,20}(?:tool[_▁-]?(?:call|use|code)|function|python_tag|invoke)s?` +
		`(?:[_▁][\w▁]{1,20})?(?:[|｜>=]| name=)` +
		`|\[TOOL_(?:CALL|REQUEST)|to=functions\.|` + "```tool)"
	// anyMark matches a tag or special token of any name.
	anyMark = `(?:<[^<>\s]{1,40}>|\[[A-Z_]{3,40}\])`
	// maxMarkToName is how far after a mark the tool's name may come, in bytes.
	maxMarkToName = 200
)

var (
	callMarkPattern     = regexp.MustCompile(callMark)
	callMarkAtLineStart = regexp.MustCompile(`(?m)^\s*` + callMark)
	// structuredLineStart matches the start of a line that is data or code, and not a sentence.
	structuredLineStart = regexp.MustCompile(`^\s*(?:$|[{\["'<]|(?i:action|tool|name|call)\s*:|print\(|\w+\.$)`)
)

// hasMarkedCall reports whether text holds a call between a chat template's marks.
func hasMarkedCall(text string, tools []llm.ToolSpec) bool {
	if callMarkAtLineStart.MatchString(text) {
		return true
	}
	for _, mark := range callMarkPattern.FindAllStringIndex(text, -1) {
		after := text[mark[1]:]
		after = after[:min(maxMarkToName, len(after))]
		if slices.ContainsFunc(tools, func(tool llm.ToolSpec) bool { return strings.Contains(after, tool.Name) }) {
			return true
		}
	}
	return false
}

// hasBareCall reports whether text holds a call in any notation at all. Every notation gives the tool's name, and
// soon after it one of the tool's parameters as a key. A call that is quoted inside a sentence does not count.
func hasBareCall(text string, tools []llm.ToolSpec) bool {
	for _, tool := range tools {
		if tool.Name == "" || !strings.Contains(text, tool.Name) {
			continue
		}
		pattern, err := regexp.Compile(callPattern(tool))
		if err != nil {
			continue // The tool has too many parameters for one pattern.
		}
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			start := match[0]
			followsMark := match[2] >= 0
			lineStart := strings.LastIndexByte(text[:start], '\n') + 1
			if followsMark || structuredLineStart.MatchString(text[lineStart:start]) || endsInCall(text[start:]) {
				return true
			}
		}
	}
	return false
}

// callPattern matches a call of the tool. Its first group is a mark just before the name, if there is one.
func callPattern(tool llm.ToolSpec) string {
	keys := []string{"arguments", "parameters"}
	for name := range gjson.GetBytes(tool.Schema, "properties").Map() {
		keys = append(keys, regexp.QuoteMeta(name))
	}
	name := `\b` + regexp.QuoteMeta(tool.Name) + `\b`
	key := `[{(,<=>"']\s*\\?["']?(?:` + strings.Join(keys, "|") + `)\\?["']?\s*[:=<>]`
	return `(` + anyMark + `\s*(?:\w+[:.])?)?` + name + `(?s:.{0,80}?)` + key
}

// endsInCall reports whether the paragraph that starts with a call's name is the last one, and closes like a call.
func endsInCall(rest string) bool {
	rest = strings.TrimSpace(rest)
	return !strings.Contains(rest, "\n\n") && strings.ContainsAny(rest[len(rest)-1:], "})]>")
}

func schemaOf(request *llm.Request, name string) gjson.Result {
	for _, tool := range request.Tools {
		if tool.Name == name {
			return gjson.ParseBytes(tool.Schema)
		}
	}
	return gjson.Result{}
}

// isMalformed reports whether a call cannot do what the model meant. The agent gets it all the same, and answers it
// with an error, as it would outside a test.
func isMalformed(request *llm.Request, call llm.ToolCall) bool {
	if strings.TrimSpace(call.Arguments) == "" {
		return false
	}
	var arguments map[string]any
	if err := json.Unmarshal([]byte(call.Arguments), &arguments); err != nil {
		return true
	}
	schema := schemaOf(request, call.Name)
	properties := schema.Get("properties").Map()
	for _, name := range schema.Get("required").Array() {
		given, present := arguments[name.Str]
		_, isString := given.(string)
		needsString := properties[name.Str].Get("type").Str == "string"
		if !present || needsString && !isString {
			return true
		}
	}
	return false
}
