package gateway

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// garble is a way in which a reply fails to show that the model chose to do or to say something.
type garble string

const (
	notGarbled   garble = ""
	emptyReply   garble = "it is empty"
	unknownStop  garble = "its stop reason is missing or unknown, or announces a tool call that is not there"
	brokenCall   garble = "a tool call has no name or no arguments"
	callLeftOver garble = "a tool call was left in its text or reasoning, so the server's tool-call parser may be off or wrong"
)

// garbleOf says what is wrong with the reply to a request, if anything. A reply that was cut off or filtered says why
// it ended, so it is not garbled.
func garbleOf(request *llm.Request, reply *llm.Response) garble {
	switch reply.Finish {
	case llm.CutOff, llm.Filtered:
		return notGarbled
	case llm.Stopped:
	default:
		return unknownStop
	}
	m := &reply.Message
	for _, call := range m.ToolCalls {
		if call.Name == "" || strings.TrimSpace(call.Arguments) == "" && schemaOf(request, call.Name).Get("required.0").Exists() {
			return brokenCall
		}
	}
	if len(m.ToolCalls) > 0 {
		return notGarbled
	}

	reasoning, answer := splitReasoning(m)
	if len(request.Tools) > 0 && request.ToolChoice != "none" {
		// A model may plan a call in its reasoning and then answer without it, so there only a template's marks count.
		inReasoning := holdsMarkedCall(reasoning, request.Tools) || answer == "" && holdsBareCall(reasoning, request.Tools)
		if inReasoning || holdsMarkedCall(answer, request.Tools) || holdsBareCall(answer, request.Tools) {
			return callLeftOver
		}
	}
	if answer == "" {
		return emptyReply
	}
	return notGarbled
}

// splitReasoning separates what a reply says from what it thinks, which some servers leave at the start of the text.
func splitReasoning(m *llm.Message) (reasoning, answer string) {
	answer = strings.TrimSpace(m.Text)
	thought, rest, closed := strings.Cut(answer, "</think>")
	if closed || strings.HasPrefix(answer, "<think>") {
		reasoning = thought
		answer = strings.TrimSpace(rest)
	}
	for _, block := range m.Reasoning {
		reasoning += "\n" + block.Text
	}
	return reasoning, answer
}

const (
	// callMark matches the marks with which chat templates open a call: any tag or special token that speaks of a tool,
	// a function or an invocation.
	callMark = `(?i:<[|｜]?[\w:｜▁]{0,20}(?:tool[_▁-]?(?:call|use|code)|function|python_tag|invoke)s?(?:[_▁][\w▁]{1,20})?(?:[|｜>=]| name=)` +
		`|\[TOOL_(?:CALL|REQUEST)|to=functions\.|` + "```tool)"
	// anyMark matches a tag or special token of any name.
	anyMark = `(?:<[^<>\s]{1,40}>|\[[A-Z_]{3,40}\])`
	// markReach is how far after a mark the tool's name may come, in bytes.
	markReach = 200
)

var (
	callMarks     = regexp.MustCompile(callMark)
	markOpensLine = regexp.MustCompile(`(?m)^\s*` + callMark)
	// structureOpens matches the start of a line that is data or code, and not a sentence.
	structureOpens = regexp.MustCompile(`^\s*(?:$|[{\["'<]|(?i:action|tool|name|call)\s*:|print\(|\w+\.$)`)
)

// holdsMarkedCall reports whether text holds a call between a chat template's marks.
func holdsMarkedCall(text string, tools []llm.ToolSpec) bool {
	if markOpensLine.MatchString(text) {
		return true
	}
	for _, mark := range callMarks.FindAllStringIndex(text, -1) {
		after := text[mark[1]:min(mark[1]+markReach, len(text))]
		if slices.ContainsFunc(tools, func(tool llm.ToolSpec) bool { return strings.Contains(after, tool.Name) }) {
			return true
		}
	}
	return false
}

// holdsBareCall reports whether text holds a call in any notation at all. Every notation gives the tool's name, and
// soon after it one of the tool's parameters as a key. A call that is quoted inside a sentence does not count.
func holdsBareCall(text string, tools []llm.ToolSpec) bool {
	for _, tool := range tools {
		if tool.Name == "" || !strings.Contains(text, tool.Name) {
			continue
		}
		notation, err := regexp.Compile(callNotation(tool))
		if err != nil {
			continue // The tool has too many parameters for one pattern.
		}
		for _, match := range notation.FindAllStringSubmatchIndex(text, -1) {
			marked := match[2] >= 0
			lineSoFar := text[strings.LastIndexByte(text[:match[0]], '\n')+1 : match[0]]
			if marked || structureOpens.MatchString(lineSoFar) || endsInCall(text[match[0]:]) {
				return true
			}
		}
	}
	return false
}

// callNotation is a pattern for a call of tool. Its first group is a mark just before the name, if there is one.
func callNotation(tool llm.ToolSpec) string {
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

// schemaOf is the schema of the named tool's arguments. It is empty for a tool that was not offered.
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
		if !present || properties[name.Str].Get("type").Str == "string" && !isString {
			return true
		}
	}
	return false
}
