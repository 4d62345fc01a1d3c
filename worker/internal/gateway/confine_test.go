package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// Each body asks for things that must not reach the provider. All of them are marked FORBIDDEN, or are in hosted.
var forbidden = map[pb.Api][]string{
	pb.Api_API_OPENAI: {
		`{"model":"FORBIDDEN","model":"FORBIDDEN","Model":"FORBIDDEN","mod\u0065l":"FORBIDDEN","models":["FORBIDDEN"],"n":99,
		  "web_search_options":{"x":"FORBIDDEN"},"plugins":[{"id":"FORBIDDEN"}],"api_base":"FORBIDDEN","max_tokens":99999,
		  "tools":[{"type":"web_search"},{"type":"function","function":{"name":"bash"},"googleSearch":"FORBIDDEN"}],
		  "tool_choice":{"type":"web_search"},"messages":[{"role":"user","content":"hi"}]}`,
		`{"tools":[{"type":"function","function":{"name":"bash"}}],"messages":[{"role":"user","content":[
		  {"type":"image_url","image_url":{"url":"http://host.invalid/FORBIDDEN"}},{"video_url":"FORBIDDEN"}]}]}`,
		`{"tools":[{"type":"function","function":{"name":"bash"}}],"messages":[{"role":"user","content":"hi","content":[{"image_url":"FORBIDDEN"}]}]}`,
		`{"tools":[{"type":"function","function":{"name":"bash"}}],"messages":[{"role":"user","content":[{"type":"text","text":"hi","image_url":"FORBIDDEN"}]}]}`,
	},
	pb.Api_API_OPENAI_RESPONSES: {
		`{"model":"FORBIDDEN","prompt":{"id":"FORBIDDEN"},"background":true,"service_tier":"FORBIDDEN","max_output_tokens":99999,"input":"hi",
		  "tools":[{"type":"web_search"},{"type":"mcp","server_url":"FORBIDDEN"},{"type":"function","name":"bash"},
		  {"type":"namespace","name":"n","tools":[{"type":"web_search"}]}],"tool_choice":{"type":"web_search"}}`,
		`{"tools":[{"type":"function","name":"bash"}],"input":[{"role":"user","content":[{"type":"input_file","file_url":"FORBIDDEN"},
		  {"type":"input_image","image_url":"FORBIDDEN"}]},{"type":"additional_tools","tools":[{"type":"web_search"}]}]}`,
		`{"tools":[{"type":"function","name":"bash","type":"web_search"}],"input":"hi"}`,
	},
	pb.Api_API_ANTHROPIC: {
		`{"model":"FORBIDDEN","mcp_servers":[{"url":"FORBIDDEN"}],"container":"FORBIDDEN","max_tokens":99999,
		  "tools":[{"type":"web_search_20250305","name":"web_search"},{"type":"bash_code_execution_1","name":"FORBIDDEN"},{"name":"bash"}],
		  "tool_choice":{"type":"tool","name":"web_search"},"messages":[{"role":"user","content":"hi"}]}`,
		`{"tools":[{"name":"bash"}],"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[
		  {"type":"document","source":{"type":"url","url":"FORBIDDEN"}}]}]}]}`,
		`{"tools":[{"name":"bash","Type":"web_search_20250305"}],"messages":[{"role":"user","content":"hi"}]}`,
	},
}

func TestAnAgentCannotChooseTheModelOrReachOutThroughTheProvider(t *testing.T) {
	eachPair(t, func(t *testing.T, agent, provider pb.Api) {
		f := newFixture(t, inOrder(reply{Text: "ok"}))
		f.model.Api, f.model.MaxTokens = provider, 100
		for i, body := range forbidden[agent] {
			status, answer := f.post(wire.Path(agent), body, "Authorization", "FORBIDDEN", "X-Route", "FORBIDDEN")
			if status != http.StatusOK {
				t.Fatalf("body %d: %d %s", i, status, answer)
			}
			got := f.sent()[i]
			all := fmt.Sprint(string(got.Body), got.Header)
			for _, word := range []string{"FORBIDDEN", "web_search", "background", `"n"`} {
				if strings.Contains(all, word) {
					t.Errorf("body %d: %s reached the provider: %s", i, word, all)
				}
			}
			if got.Model != "pinned" || got.MaxTokens != 100 || len(got.Tools) != 1 || got.Tools[0].Name != "bash" {
				t.Errorf("body %d: the provider got %s", i, got.Body)
			}
		}
		if !strings.Contains(fmt.Sprint(f.events), "removed from a request: tool web_search") {
			t.Error("the removal was not recorded")
		}
	})
}

func TestParallelCallsCannotPassALimit(t *testing.T) {
	for cause, limits := range map[pb.Cause]*pb.Limits{
		pb.Cause_CAUSE_STEP_LIMIT: {Steps: 3}, pb.Cause_CAUSE_TOKEN_LIMIT: {Tokens: 250}, pb.Cause_CAUSE_COST_LIMIT: {Usd: 2.5},
	} {
		f := newFixture(t, inOrder(reply{Text: "ok", Usage: &llm.Usage{Input: 100}}))
		f.call.Limits, f.model.Price = limits, &pb.Price{Input: 10000}
		var calls sync.WaitGroup
		for range 30 {
			calls.Go(func() { f.post("/responses", `{"input":"hi"}`) })
		}
		calls.Wait()
		wantCause(t, f.session().Err(), cause)
		n := len(f.sent())
		if n > 3 || n < 3 && limits.GetSteps() == 0 {
			t.Errorf("%v: %d calls reached the provider", cause, n)
		}
	}
}

func TestLimitsHoldWhenTheProviderCountsNothingOrRefuses(t *testing.T) {
	f := newFixture(t, inOrder(reply{Text: "ok", Usage: &llm.Usage{}}))
	f.call.Limits = &pb.Limits{Tokens: 50}
	f.mustComplete(user(strings.Repeat("word", 100)))
	_, err := f.complete(user("more"))
	wantCause(t, err, pb.Cause_CAUSE_TOKEN_LIMIT)

	f = newFixture(t, inOrder(reply{Status: 400, Code: "context_length_exceeded"}))
	f.call.Limits = &pb.Limits{Steps: 2}
	for range 3 {
		f.post("/responses", encode(pb.Api_API_OPENAI_RESPONSES, false, llm.Request{Messages: grown}))
	}
	wantCause(t, f.session().Err(), pb.Cause_CAUSE_STEP_LIMIT)
}

func TestStopAgentCallsEndsTheAgentsCallsAndLeavesTheGraders(t *testing.T) {
	arrived := make(chan struct{})
	f := newFixture(t, func(r request) reply {
		if r.Last(llm.User) == "hang" {
			close(arrived)
			return reply{Hang: true}
		}
		return reply{Text: "ok"}
	})
	inFlight := make(chan int)
	go func() {
		status, _ := f.post("/responses", `{"input":"hang"}`)
		inFlight <- status
	}()
	<-arrived
	f.session().StopAgentCalls()
	late, _ := f.post("/responses", `{"input":"late"}`)
	early := <-inFlight
	if early != http.StatusBadRequest || late != http.StatusBadRequest || len(f.sent()) != 1 {
		t.Errorf("statuses %d and %d, %d calls", early, late, len(f.sent()))
	}
	ask := func(role pb.Role) error {
		_, err := f.session().Complete(t.Context(), role, "m", &llm.Request{Messages: []llm.Message{user("hi")}})
		return err
	}
	if ask(pb.Role_ROLE_NPC) == nil || ask(pb.Role_ROLE_AGENT) == nil || ask(pb.Role_ROLE_GRADER) != nil || f.session().Err() != nil {
		t.Error("after StopAgentCalls only a grader may call, and the attempt keeps its cause")
	}
	f.session().Close()
	if ask(pb.Role_ROLE_GRADER) == nil {
		t.Error("a grader called after Close")
	}
	f.wantStory("user: hang")
}

func TestBadRequestsAreRefusedAtTheGateway(t *testing.T) {
	f := newFixture(t, inOrder(reply{Text: "ok"}))
	for _, c := range []struct {
		path, body string
		status     int
		says       string
	}{
		{"/messages", `{"messages":`, 400, "not a JSON object"},
		{"/messages", `{"messages":[]}`, 400, "at least one message"},
		{"/messages", `{"messages":` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + `}`, 400, "not a JSON object"},
		{"/responses", `{"input":"` + strings.Repeat("x", 32<<20) + `"}`, 400, "larger than 32 MiB"},
		{"/responses", `{"input":"hi","previous_response_id":"resp_1"}`, 400, "whole history"},
		{"/chat/completions", `{"messages":[{"content":[` + strings.Repeat("{},", 100_000) + `{}]}]}`, 400, "more than 100000"},
		{"/files", `{}`, 404, "only model calls"},
		{"/messages/batches", `{}`, 404, "only model calls"},
	} {
		status, body := f.post(c.path, c.body)
		if status != c.status || !strings.Contains(body, c.says) {
			t.Errorf("%s %.40s: %d %s", c.path, c.body, status, body)
		}
	}
	_, counted := f.post("/messages/count_tokens?beta=true", `{"messages":[{"role":"user","content":"`+strings.Repeat("word", 100)+`"}]}`)
	n := gjson.Get(counted, "input_tokens").Int()
	if n < 100 || n > 110 || len(f.requests) > 0 {
		t.Errorf("count_tokens gave %s, and %d requests reached the provider", counted, len(f.requests))
	}
}

func TestAMatchingDialectPassesThrough(t *testing.T) {
	const answer = `{"id":"theirs","content":[{"type":"text","text":"hi","citations":[]}],"stop_reason":"end_turn","usage":{"input_tokens":1},"novel":1}`
	const messages = `[{"role":"user","content":[{"type":"text","text":"hi","cache_control":{"type":"ephemeral","ttl":"1h"}}]}]`
	f := newFixture(t, inOrder(reply{Raw: answer}))
	f.model.Api, f.model.Params = pb.Api_API_ANTHROPIC, `{"output_config":{"effort":"low"},"temperature":null}`
	_, got := f.post("/messages", `{"max_tokens":5,"temperature":1,"thinking":{"type":"adaptive"},"output_config":{"effort":"max","x":1},"messages":`+
		messages+`}`, "Anthropic-Beta", "one,two")
	want := `{"max_tokens":5,"messages":` + messages + `,"model":"pinned","output_config":{"effort":"low","x":1},"thinking":{"type":"adaptive"}}`
	sent := f.sent()[0]
	if string(sent.Body) != want || sent.Header.Get("Anthropic-Beta") != "one,two" || got != answer {
		t.Errorf("the provider got %s\nthe agent got %s", sent.Body, got)
	}
}
