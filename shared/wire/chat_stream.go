package wire

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

func (d chat) readStream(events []gjson.Result, done bool) (*llm.Response, error) {
	reply := &llm.Response{}
	var deltas chatDeltas
	reason := ""
	began := false
	for _, event := range events {
		reply.Model = cmp.Or(reply.Model, event.Get("model").Str)
		usage := event.Get("usage")
		if usage.IsObject() {
			reply.Usage = d.readUsage(usage)
		}
		choice := event.Get("choices.0")
		if hasError(choice) {
			return nil, readFault(choice)
		}
		began = began || choice.Exists()
		reason = cmp.Or(finishReason(choice), reason)
		deltas.add(choice.Get("delta"))
	}
	// A proxy may close a broken stream with [DONE], so without a reason only a usage count shows that it reached its end.
	ended := reason != "" || done && reply.Usage.Output > 0
	if !began || !ended {
		return nil, errors.New("the stream ended before the reply did")
	}
	return reply, d.readWhole(reply, gjson.Parse(string(deltas.message())), reason)
}

// chatDeltas gathers a streamed message.
type chatDeltas struct {
	// rest is the message without its calls.
	rest    partial
	calls   []*streamedCall
	byIndex map[int64]*streamedCall
	// sharedIndex is set once two calls have come under one index. Most clients would join them into one.
	sharedIndex bool
}

type streamedCall struct {
	id, name  string
	arguments strings.Builder
	// rest holds the call's other fields.
	rest partial
	// repeats is the call before it under the same index, if nothing but their arguments tells the two apart.
	repeats *streamedCall
}

func (c *chatDeltas) add(delta gjson.Result) {
	fields, _ := scan(delta)
	for _, field := range fields {
		if field.key != "tool_calls" {
			c.rest.field(field.key).add(field.key, resultOf(field.raw), 0)
		}
	}
	for _, piece := range elements(fields.get("tool_calls")) {
		c.addCall(piece)
	}
}

func (c *chatDeltas) addCall(piece gjson.Result) {
	index := piece.Get("index").Int()
	id := piece.Get("id").Str
	name := piece.Get("function.name").Str
	arguments := argumentsOf(piece.Get("function.arguments"))

	call := c.byIndex[index]
	if call == nil || call.endsBefore(id, name, arguments) {
		previous := call
		call = &streamedCall{}
		if previous != nil {
			c.sharedIndex = true
			if name == previous.name && (id == "" || id == previous.id) {
				call.repeats = previous
			}
		}
		if c.byIndex == nil {
			c.byIndex = map[int64]*streamedCall{}
		}
		c.byIndex[index] = call
		c.calls = append(c.calls, call)
	}
	call.id = cmp.Or(call.id, id)
	call.name = cmp.Or(call.name, name)
	call.arguments.WriteString(arguments)
	fields, _ := scan(piece)
	for _, field := range fields {
		if !slices.Contains([]string{"index", "id", "function"}, field.key) {
			call.rest.field(field.key).add(field.key, resultOf(field.raw), 0)
		}
	}
}

// endsBefore reports whether a piece with the same index starts another call. Some servers give every call one index
// and no id, and others repeat the name in every piece.
func (c *streamedCall) endsBefore(id, name, arguments string) bool {
	if name != "" && c.name != "" && (name != c.name || id != "" && c.id != "" && id != c.id) {
		return true
	}
	if name == "" && !strings.HasPrefix(strings.TrimSpace(arguments), "{") {
		return false
	}
	sofar := strings.TrimSpace(c.arguments.String())
	return c.name != "" && strings.HasSuffix(sofar, "}") && valid(sofar)
}

// isEcho reports whether the call only closes or resends the one before it.
func (c *streamedCall) isEcho() bool {
	if c.repeats == nil {
		return false
	}
	return c.arguments.Len() == 0 || c.id != "" && c.arguments.String() == c.repeats.arguments.String()
}

// message returns the message as the server would have sent it without streaming.
func (c *chatDeltas) message() raw {
	var calls []raw
	for _, call := range c.calls {
		if call.isEcho() {
			continue
		}
		function := obj("name", call.name, "arguments", call.arguments.String())
		calls = append(calls, with(with(call.rest.json(), "id", call.id), "function", function))
	}
	return with(c.rest.json(), "tool_calls", when(len(calls) > 0, list(calls...)))
}

// sharesAnIndex reports whether a streamed body has several calls under one index.
func sharesAnIndex(body string) bool {
	var deltas chatDeltas
	for _, data := range eventData(body) {
		if strings.Contains(data, `"tool_calls"`) && isObject(data) {
			deltas.add(gjson.Get(data, "choices.0.delta"))
		}
	}
	return deltas.sharedIndex
}
