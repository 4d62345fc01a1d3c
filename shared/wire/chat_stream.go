package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

func (d chat) readStream(stream parsedStream) (*llm.Response, error) {
	reply := &llm.Response{}
	deltas := chatDeltas{byIndex: map[int64]*streamedCall{}}
	reason := ""
	began := false
	for _, event := range stream.events {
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
	// A proxy may close a broken stream with [DONE], so without a stop reason only a usage count shows a true end.
	ended := reason != "" || stream.done && reply.Usage.Output > 0
	if !began || !ended {
		return nil, errStreamEndedEarly
	}
	err := d.readMessageAndFinish(reply, deltas.message().parse(), reason)
	return reply, err
}

// chatDeltas gathers a streamed message.
type chatDeltas struct {
	// rest is the message without its calls.
	rest    streamedValue
	calls   []*streamedCall
	byIndex map[int64]*streamedCall
	// sharedIndex is set once two calls have come under one index. Most clients would join them into one.
	sharedIndex bool
}

type streamedCall struct {
	id, name  string
	arguments strings.Builder
	// rest holds the call's other fields.
	rest streamedValue
	// twin is the previous call under the same index, if nothing but their arguments tells the two apart.
	twin *streamedCall
}

func (c *chatDeltas) add(delta gjson.Result) {
	fields := membersOf(delta)
	for _, field := range fields {
		if field.key != "tool_calls" {
			c.rest.addMember(field, 0)
		}
	}
	for _, piece := range elementsOf(fields.get("tool_calls")) {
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
		call = c.startCall(index, id, name)
	}
	call.id = cmp.Or(call.id, id)
	call.name = cmp.Or(call.name, name)
	call.arguments.WriteString(arguments)
	for _, field := range membersOf(piece) {
		if !slices.Contains([]string{"index", "id", "function"}, field.key) {
			call.rest.addMember(field, 0)
		}
	}
}

func (c *chatDeltas) startCall(index int64, id, name string) *streamedCall {
	call := &streamedCall{}
	if previous, ok := c.byIndex[index]; ok {
		c.sharedIndex = true
		if name == previous.name && (id == "" || id == previous.id) {
			call.twin = previous
		}
	}
	c.byIndex[index] = call
	c.calls = append(c.calls, call)
	return call
}

// endsBefore reports whether a piece with the same index starts another call. Some servers give every call one index
// and no id, and others repeat the name in every piece.
func (c *streamedCall) endsBefore(id, name, arguments string) bool {
	idDiffers := id != "" && c.id != "" && id != c.id
	if name != "" && c.name != "" && (name != c.name || idDiffers) {
		return true
	}
	// Otherwise the piece must look like the start of a call, and this call's arguments must be complete.
	if name == "" && !strings.HasPrefix(strings.TrimSpace(arguments), "{") {
		return false
	}
	soFar := strings.TrimSpace(c.arguments.String())
	return c.name != "" && strings.HasSuffix(soFar, "}") && isValid(soFar)
}

// isEcho reports whether the call is no new call, but only closes or resends its twin.
func (c *streamedCall) isEcho() bool {
	if c.twin == nil {
		return false
	}
	return c.arguments.Len() == 0 || c.id != "" && c.arguments.String() == c.twin.arguments.String()
}

// message returns the message as the server would have sent it without streaming.
func (c *chatDeltas) message() rawJSON {
	var calls []rawJSON
	for _, call := range c.calls {
		if call.isEcho() {
			continue
		}
		function := object("name", call.name, "arguments", call.arguments.String())
		written := withMember(call.rest.encode(), "id", call.id)
		calls = append(calls, withMember(written, "function", function))
	}
	return withMember(c.rest.encode(), "tool_calls", onlyIf(len(calls) > 0, array(calls...)))
}

// hasSharedCallIndex reports whether a streamed body has several calls under one index.
func hasSharedCallIndex(body string) bool {
	deltas := chatDeltas{byIndex: map[int64]*streamedCall{}}
	for _, data := range eventData(body) {
		if strings.Contains(data, `"tool_calls"`) && isObject(data) {
			deltas.add(gjson.Get(data, "choices.0.delta"))
		}
	}
	return deltas.sharedIndex
}
