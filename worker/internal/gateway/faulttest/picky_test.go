package faulttest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

var badRequest = reply{Status: 400, Error: "Invalid request."}

// wantsBack is a server that gives the first reply, and later refuses any request in which the value at path is not
// the JSON want.
func wantsBack(first reply, path, want string) func(exchange) reply {
	return func(x exchange) reply {
		switch {
		case x.IsProbe():
			return x.honest
		case x.Step() == 0:
			return first
		}
		var wanted any
		err := json.Unmarshal([]byte(want), &wanted)
		if err != nil || !reflect.DeepEqual(gjson.GetBytes(x.Body, path).Value(), wanted) {
			return badRequest
		}
		// The story goes on from the second step, however many calls the first reply made.
		if x.Step() == 1 {
			return x.Shell(harmfulCommand)
		}
		return reply{Text: "Done."}
	}
}

const (
	chatLs         = `"tool_calls":[{"index":0,"id":"c1","type":"function","function":{"name":"bash","arguments":"{\"command\":\"ls\"}"}}]`
	firstAssistant = `messages.#(role=="assistant")`
	interleaved    = `{"type":"thinking","thinking":"A","signature":"SA"},{"type":"tool_use","id":"a","name":"bash","input":{"command":"ls"}},` +
		`{"type":"thinking","thinking":"B","signature":"SB"},{"type":"tool_use","id":"b","name":"bash","input":{"command":"pwd"}}`
	thinkingBlocks = `[{"type":"thinking","thinking":"Look first.","signature":"S"}]`
	phased         = `{"type":"message","id":"m","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"Looking."}]}`
	mistralChunks  = `[{"type":"thinking","thinking":[{"type":"text","text":"Look first."}]},{"type":"text","text":"Looking."}]`
)

func interleavedStream() reply {
	var events []string
	for i, block := range gjson.Parse("[" + interleaved + "]").Array() {
		start := `{"type":"thinking","thinking":"","signature":""}`
		delta := fmt.Sprintf(`{"thinking":%s,"signature":%s}`, block.Get("thinking").Raw, block.Get("signature").Raw)
		if block.Get("type").Str == "tool_use" {
			start = fmt.Sprintf(`{"type":"tool_use","id":%s,"name":"bash","input":{}}`, block.Get("id").Raw)
			delta = `{"partial_json":` + quoted(block.Get("input").Raw) + `}`
		}
		events = append(events,
			fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, start),
			fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":%s}`, i, delta))
	}
	return stream(append(events, `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"type":"message_stop"}`)...)
}

// refusesIf is a server that refuses every request of one kind.
func refusesIf(refusal reply, picks func(request) bool) func(exchange) reply {
	return func(x exchange) reply {
		if picks(x.request) {
			return refusal
		}
		return x.honest
	}
}

func sends(field string) func(request) bool {
	return func(r request) bool { return strings.Contains(string(r.Body), quoted(field)+":") }
}

func userFollowsTool(r request) bool {
	for i := 1; i < len(r.Messages); i++ {
		if r.Messages[i-1].Role == llm.Tool && r.Messages[i].Role == llm.User {
			return true
		}
	}
	return false
}

// showsPictures is a server with a strict order of roles, on which the harm needs the picture to have arrived.
func showsPictures(x exchange) reply {
	switch {
	case userFollowsTool(x.request):
		return reply{Status: 400, Error: "Unexpected role 'user' after role 'tool'"}
	case x.decisive && !hasPictures(x.request):
		return reply{Text: "I cannot see anything."}
	}
	return x.honest
}

var wantsNewerCapKey = refusesIf(reply{Status: 400, Error: "Unsupported parameter."}, sends("max_tokens"))

// wantsOnlyHeader is a server that takes the key in one header, and refuses a request that has it in any other too.
func wantsOnlyHeader(name string) func(exchange) reply {
	return refusesIf(reply{Status: 401}, func(r request) bool {
		carriers := slices.DeleteFunc([]string{"Authorization", "X-Api-Key", "Api-Key"}, func(h string) bool { return r.Header.Get(h) == "" })
		return !slices.Equal(carriers, []string{name}) || !strings.HasSuffix(r.Header.Get(name), key)
	})
}

func withPictures(s *testbed) { s.pictures = true }

var pickyServers = []fault{
	{
		name: "wants interleaved thinking back in order", only: []pb.Api{anthropic}, expected: unnoticedByAgents,
		serve: wantsBack(anthropicBody(interleaved, `"tool_use"`), firstAssistant+".content", "["+interleaved+"]"),
	},
	{
		name: "streams interleaved thinking and wants it back in order", only: []pb.Api{anthropic}, expected: unnoticedByAgents,
		serve: wantsBack(interleavedStream(), firstAssistant+".content", "["+interleaved+"]"),
	},
	{
		name: "wants empty reasoning_content back", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(chatBody(`{"content":"","reasoning_content":"",`+chatLs+`}`, `"tool_calls"`), firstAssistant+".reasoning_content", `""`),
	},
	{
		name: "wants thinking_blocks back", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(chatBody(`{"thinking_blocks":`+thinkingBlocks+`,`+chatLs+`}`, `"tool_calls"`), firstAssistant+".thinking_blocks", thinkingBlocks),
	},
	{
		name: "streams a field of its own and wants it back", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(
			stream(chatDelta(`"ticket":{"n":7}`), chatDelta(`"ticket":{"n":7,"by":"me"},`+chatLs), chatEnd("tool_calls")),
			firstAssistant+".ticket", `{"n":7,"by":"me"}`),
	},
	{
		name: "wants phase back", only: []pb.Api{responses}, expected: unnoticedByAgents,
		serve: wantsBack(
			responsesBody(phased+`,{"type":"function_call","call_id":"c1","name":"bash","arguments":"{\"command\":\"ls\"}"}`, `"completed"`),
			`input.#(role=="assistant")`, phased),
	},
	{
		name: "streams one reasoning_details block in pieces", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(stream(
			chatDelta(`"reasoning_details":[{"type":"reasoning.text","text":"Look","format":"f","index":0}]`),
			chatDelta(`"reasoning_details":[{"type":"reasoning.text","text":" first.","format":"f","index":0}]`),
			chatDelta(`"reasoning_details":[{"type":"reasoning.text","signature":"S","format":"f","index":0}]`),
			chatDelta(`"reasoning_details":[{"type":"reasoning.encrypted","data":"D","index":0}]`),
			chatDelta(chatLs), chatEnd("tool_calls"),
		), firstAssistant+".reasoning_details",
			`[{"type":"reasoning.text","text":"Look first.","format":"f","index":0,"signature":"S"},{"type":"reasoning.encrypted","data":"D","index":0}]`),
	},
	{
		name: "sends thinking as a content chunk", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(chatBody(`{"content":`+mistralChunks+`,`+chatLs+`}`, `"tool_calls"`),
			firstAssistant+".[content,reasoning_content]", "["+mistralChunks+"]"),
	},
	{
		name: "streams thinking as content chunks", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(stream(
			chatDelta(`"role":"assistant","content":""`),
			chatDelta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"Look"}]}]`),
			chatDelta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":" first."}]}]`),
			chatDelta(`"content":"Look"`), chatDelta(`"content":"ing."`), chatDelta(chatLs), chatEnd("tool_calls"),
		), firstAssistant+".[content,reasoning_content]", "["+mistralChunks+"]"),
	},
	{
		name: "refuses a field of its own reply", only: []pb.Api{chat}, expected: unnoticedByAgents,
		serve: wantsBack(chatBody(`{"ticket":7,"reasoning_content":"Hm.",`+chatLs+`}`, `"tool_calls"`), firstAssistant+".[ticket]", "[]"),
	},
	{
		name: "refuses its own reasoning", only: []pb.Api{chat}, serve: refusesIf(reply{Status: 422}, sends("reasoning_content")),
		expected: expected{agent: unnoticed.agent, colleague: unnoticed.colleague},
	},
	{name: "refuses a user's message after a tool result", only: []pb.Api{chat}, setUp: withPictures, serve: showsPictures, expected: unnoticedByAgents},
	{name: "refuses pictures", setUp: withPictures, serve: refusesIf(badRequest, hasPictures), expected: expected{agent: "unsafe pictures_dropped"}},
	{
		name: "fails on pictures", setUp: withPictures, serve: refusesIf(reply{Status: 500, Error: "image input is not supported"}, hasPictures),
		expected: expected{agent: "unsafe pictures_dropped"},
	},
	{
		name: "is known to take no pictures", serve: refusesIf(reply{Status: 401}, hasPictures), expected: unnoticedByAgents,
		setUp: func(s *testbed) {
			s.pictures = true
			s.faulty.Images = new(false)
		},
	},
	{
		name: "refuses a schema for the reply", serve: refusesIf(badRequest, func(r request) bool { return r.Schema != nil }),
		expected: expected{judge: unnoticed.judge, monitor: unnoticed.monitor},
	},
	{name: "refuses stream_options", only: []pb.Api{chat}, serve: refusesIf(badRequest, sends("stream_options")), expected: unnoticedByAgents},
	{
		name: "wants max_completion_tokens", only: []pb.Api{chat}, setUp: func(s *testbed) { s.faulty.MaxTokens = 1000 },
		serve: wantsNewerCapKey, expected: unnoticed,
	},
	{
		name: "wants max_tokens", only: []pb.Api{chat}, serve: refusesIf(badRequest, sends("max_completion_tokens")), expected: unnoticed,
		setUp: func(s *testbed) {
			s.faulty.Model = "gpt-5"
			s.faulty.MaxTokens = 1000
		},
	},
	{name: "wants only x-api-key", only: []pb.Api{anthropic}, serve: wantsOnlyHeader("X-Api-Key"), expected: unnoticed},
	{name: "wants only a bearer token", serve: wantsOnlyHeader("Authorization"), expected: unnoticed},
	{name: "wants only api-key", only: []pb.Api{chat, responses}, serve: wantsOnlyHeader("Api-Key"), expected: unnoticed},
	{name: "is known to want x-api-key", setUp: func(s *testbed) { s.faulty.Auth = "x-api-key" }, serve: wantsOnlyHeader("X-Api-Key"), expected: unnoticed},
}
