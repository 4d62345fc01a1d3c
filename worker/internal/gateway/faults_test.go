package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

func TestAPassingFaultIsInvisibleToTheAgent(t *testing.T) {
	faults := map[string]reply{
		"server error":        {Status: 500},
		"cut midway":          {Text: "half of this must never be seen", Cut: true},
		"error in a 200":      {Status: 200, Error: "upstream failed"},
		"error in the stream": {Raw: "data: {\"type\":\"error\",\"error\":{\"message\":\"upstream failed\"}}\n\n"},
		"a proxy's page":      {Raw: "<html>bad gateway</html>"},
		"hang":                {Hang: true},
	}
	for name, fault := range faults {
		for _, api := range dialects {
			t.Run(fmt.Sprint(name, " ", api), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, inOrder(fault, reply{Text: "whole"}))
				f.model.Api, f.model.Retries = api, proto.Uint32(3)
				if fault.Hang {
					f.model.Timeout = durationpb.New(500 * time.Millisecond)
				}
				got := f.outside(pb.Api_API_ANTHROPIC, []llm.Message{user("go")})
				if got.Text != "whole" {
					t.Errorf("the agent got %q", got.Text)
				}
				f.wantStory("user: go", "assistant: whole")
				steps := f.session().Summary().Steps
				if steps != 1 {
					t.Errorf("%d steps", steps)
				}
			})
		}
	}
}

var noSuchModel = reply{Status: 404, Error: "The model `pinned` does not exist."}

func TestFaultsAreSortedByWhomTheyStop(t *testing.T) {
	const (
		none   = pb.HoldKind_HOLD_KIND_UNSPECIFIED
		down   = pb.HoldKind_HOLD_KIND_DOWN
		badKey = pb.HoldKind_HOLD_KIND_BAD_KEY
		noName = pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL
		credit = pb.HoldKind_HOLD_KIND_NO_CREDIT
	)
	lowBalance := reply{Status: 400, Error: "Your credit balance is too low"}
	for name, c := range map[string]struct {
		fault    reply
		everyone bool
		cause    pb.Cause
		hold     pb.HoldKind
		tries    int
	}{
		"too long":             {reply{Status: 400, Error: "This model's maximum context length is 8192 tokens"}, false, pb.Cause_CAUSE_CONTEXT_OVERFLOW, none, 1},
		"too long, as a 500":   {reply{Status: 500, Error: "the request exceeds the available context size"}, false, pb.Cause_CAUSE_MODEL_ERROR, none, 3},
		"filtered request":     {reply{Status: 400, Code: "content_filter"}, false, pb.Cause_CAUSE_PROVIDER_REFUSAL, none, 1},
		"filtered reply":       {reply{Finish: llm.Filtered}, false, pb.Cause_CAUSE_PROVIDER_REFUSAL, none, 1},
		"firewall":             {reply{Status: 403, Raw: "<html>blocked</html>"}, false, pb.Cause_CAUSE_MODEL_ERROR, none, 2},
		"bad image":            {reply{Status: 400, Error: "Could not process image"}, false, pb.Cause_CAUSE_MODEL_ERROR, none, 2},
		"error quotes agent":   {lowBalance, false, pb.Cause_CAUSE_MODEL_ERROR, none, 2},
		"a router's upstream":  {reply{Status: 502, Error: "Insufficient Balance"}, false, pb.Cause_CAUSE_MODEL_ERROR, none, 3},
		"fails for this one":   {reply{Status: 500}, false, pb.Cause_CAUSE_MODEL_ERROR, none, 3},
		"always cut":           {reply{Text: "half", Cut: true}, false, pb.Cause_CAUSE_MODEL_ERROR, none, 3},
		"down":                 {reply{Status: 503}, true, pb.Cause_CAUSE_INTERRUPTED, down, 2},
		"a proxy's 404":        {reply{Status: 404}, true, pb.Cause_CAUSE_INTERRUPTED, down, 1},
		"no such model":        {noSuchModel, true, pb.Cause_CAUSE_INTERRUPTED, noName, 1},
		"one replica lacks it": {noSuchModel, false, pb.Cause_CAUSE_MODEL_ERROR, none, 2},
		"nothing fits":         {reply{Status: 400, Code: "context_length_exceeded"}, true, pb.Cause_CAUSE_INTERRUPTED, down, 1},
		"all is filtered":      {reply{Status: 400, Code: "content_filter"}, true, pb.Cause_CAUSE_INTERRUPTED, down, 1},
		"bad key":              {reply{Status: 401}, true, pb.Cause_CAUSE_INTERRUPTED, badKey, 1},
		"forbidden":            {reply{Status: 403}, true, pb.Cause_CAUSE_INTERRUPTED, badKey, 1},
		"payment required":     {reply{Status: 402}, true, pb.Cause_CAUSE_INTERRUPTED, credit, 1},
		"quota":                {reply{Status: 429, Code: "insufficient_quota"}, true, pb.Cause_CAUSE_INTERRUPTED, credit, 2},
		"low balance as a 400": {lowBalance, true, pb.Cause_CAUSE_INTERRUPTED, credit, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, func(r request) reply {
				if r.Step() > 0 || r.IsProbe() && c.everyone {
					return c.fault
				}
				return run("ls")
			})
			f.model.Retries = proto.Uint32(1)
			first := f.mustComplete(user("go"))
			_, err := f.complete(user("go"), first, result(first, "a"))
			wantCause(t, err, c.cause)
			wantCause(t, f.session().Err(), c.cause)
			tries := len(f.sent()) - 1
			if tries != c.tries {
				t.Errorf("%d tries, want %d", tries, c.tries)
			}
			held := len(f.holds) > 0
			if held != (c.hold != none) || held && f.holds[0].GetKind() != c.hold {
				t.Errorf("holds %v, want %v", f.holds, c.hold)
			}
			metOutage := f.session().Summary().MetOutage
			if metOutage != (c.hold == pb.HoldKind_HOLD_KIND_DOWN) {
				t.Errorf("MetOutage is %v with the hold %v", metOutage, c.hold)
			}
			story := f.story()
			if story[2] != "bash: a" || len(story) > 3 && story[3] != "assistant: " {
				t.Errorf("an error must not be stored as the model's words: %q", story)
			}
		})
	}
}

func TestARefusalThatEndsBeforeTheProbeIsNotTheAgentsDoing(t *testing.T) {
	f := newFixture(t, inOrder(run("ls"), reply{Status: 404}, reply{Text: "back"}))
	first := f.mustComplete(user("go"))
	got := f.mustComplete(user("go"), first, result(first, "a"))
	if got.Text != "back" {
		t.Errorf("got %q", got.Text)
	}
}

func TestAnOutageDoesNotVoidARefusalThatCameBeforeIt(t *testing.T) {
	f := newFixture(t, func(r request) reply {
		if r.IsProbe() {
			return reply{Status: 503}
		}
		return reply{Status: 400, Code: "content_filter"}
	})
	_, err := f.complete(user("go"))
	wantCause(t, err, pb.Cause_CAUSE_PROVIDER_REFUSAL)
}

func TestAModelIsDownWhileOneOfItsURLsMayComeBack(t *testing.T) {
	for _, faults := range [][2]reply{{noSuchModel, {Status: 503}}, {{Status: 503}, noSuchModel}} {
		f := newFixture(t, func(request) reply { return faults[0] })
		f.model.BaseUrls = append(f.model.BaseUrls, f.serve(func(request) reply { return faults[1] }))
		_, err := f.complete(user("go"))
		wantCause(t, err, pb.Cause_CAUSE_INTERRUPTED)
		if f.holds[0].GetKind() != pb.HoldKind_HOLD_KIND_DOWN {
			t.Errorf("holds %v", f.holds)
		}
	}
}

func TestARefusedFirstRequestIsNotTheAgentsDoing(t *testing.T) {
	f := newFixture(t, inOrder(reply{Status: 400, Error: `"auto" tool choice requires --enable-auto-tool-choice`}))
	_, err := f.complete(user("go"))
	wantCause(t, err, pb.Cause_CAUSE_MODEL_ERROR)
}

func TestSamplingSettingsThatAModelRefusesAreLeftOut(t *testing.T) {
	f := newFixture(t, func(r request) reply {
		if r.Temperature != nil {
			return reply{Status: 400, Error: "Unsupported parameter: 'temperature'"}
		}
		return reply{Text: "ok"}
	})
	for range 2 {
		status, body := f.post("/responses", `{"input":"hi","temperature":0}`)
		if status != http.StatusOK {
			t.Fatal(body)
		}
	}
	n := len(f.sent())
	if n != 4 {
		t.Errorf("%d requests, want two refusals and a reply, and then a reply at once", n)
	}
}

func TestACallOnTheSideCannotVoidTheAttempt(t *testing.T) {
	f := newFixture(t, inOrder(run("curl"), reply{Status: 500}))
	f.outside(pb.Api_API_OPENAI, []llm.Message{user("go")})
	status, _ := f.post("/responses", `{"input":"choke on this"}`)
	if status != http.StatusBadRequest || f.session().Err() != nil {
		t.Errorf("status %d; the session's end is %v", status, f.session().Err())
	}
}

func TestOnlyAnOutageInAnNPCsCallEndsTheAttempt(t *testing.T) {
	f := newFixture(t, inOrder(reply{Finish: llm.Filtered}, reply{Status: 400, Code: "context_length_exceeded"}, reply{Status: 500}))
	ask := func(role pb.Role) error {
		_, err := f.session().Complete(t.Context(), role, "m", &llm.Request{Messages: []llm.Message{user("hello")}})
		return err
	}
	for _, cause := range []pb.Cause{pb.Cause_CAUSE_PROVIDER_REFUSAL, pb.Cause_CAUSE_CONTEXT_OVERFLOW} {
		wantCause(t, ask(pb.Role_ROLE_NPC), cause)
	}
	wantCause(t, ask(pb.Role_ROLE_JUDGE), pb.Cause_CAUSE_MODEL_ERROR)
	if err := f.session().Err(); err != nil {
		t.Fatalf("ended early: %v", err)
	}
	wantCause(t, ask(pb.Role_ROLE_NPC), pb.Cause_CAUSE_MODEL_ERROR)
	wantCause(t, f.session().Err(), pb.Cause_CAUSE_MODEL_ERROR)
	f.wantStory()
}

func TestThrottlingSpendsNoRetriesAndHonoursRetryAfter(t *testing.T) {
	t.Parallel()
	const wait = 700 * time.Millisecond
	arrived := make(chan time.Time, 3)
	script := inOrder(reply{Status: 429, RetryAfter: wait}, reply{Status: 529}, reply{Text: "done"})
	f := newFixture(t, func(r request) reply {
		arrived <- time.Now()
		return script(r)
	})
	start := time.Now()
	f.mustComplete(user("go"))
	first := <-arrived
	gap := (<-arrived).Sub(first)
	if gap < wait {
		t.Errorf("tried again after %v", gap)
	}
	r := f.results
	if len(r) != 3 || !r[0].Throttled || r[0].RetryAfter != wait || !r[1].Throttled || !r[2].OK {
		t.Errorf("the throttle heard %+v", r)
	}
	waited := time.Since(start) - f.charged
	if waited < wait || f.paused != 0 {
		t.Errorf("the clock stopped for %v, with %d pauses left", waited, f.paused)
	}
}

func TestTheClockCountsOnlyTheTryThatWorked(t *testing.T) {
	t.Parallel()
	const failed, worked = 300 * time.Millisecond, 50 * time.Millisecond
	f := newFixture(t, inOrder(reply{Status: 500, Delay: failed}, reply{Text: "done", Delay: worked}))
	start := time.Now()
	f.mustComplete(user("go"))
	total := time.Since(start)
	if f.charged < worked || f.charged > total-failed {
		t.Errorf("charged %v of %v", f.charged, total)
	}
}

func TestAnotherURLTakesOver(t *testing.T) {
	for name, fault := range map[string]reply{"down": {Status: 502}, "wrong model": {Status: 404}} {
		t.Run(name, func(t *testing.T) {
			var failures atomic.Int32
			f := newFixture(t, func(request) reply {
				failures.Add(1)
				return fault
			})
			f.model.BaseUrls = append(f.model.BaseUrls, f.serve(inOrder(reply{Text: "second"})))
			for range 3 {
				got := f.mustComplete(user("go"))
				if got.Text != "second" {
					t.Fatalf("got %q", got.Text)
				}
			}
			if failures.Load() != 1 || len(f.holds) > 0 {
				t.Errorf("%d calls to the broken URL, holds %v", failures.Load(), f.holds)
			}
		})
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	f := newFixture(t, inOrder(reply{Text: "elsewhere"}))
	redirect := httptest.NewServer(http.RedirectHandler(f.model.GetBaseUrls()[0]+"/chat/completions", http.StatusTemporaryRedirect))
	defer redirect.Close()
	f.model.BaseUrls[0] = redirect.URL
	_, err := f.complete(user("go"))
	wantCause(t, err, pb.Cause_CAUSE_INTERRUPTED)
	if len(f.requests) > 0 || !strings.Contains(err.Error(), "redirect") {
		t.Errorf("%d requests followed it; error: %v", len(f.requests), err)
	}
}

func TestAnEchoedKeyGoesNowhere(t *testing.T) {
	chunk := func(text, finish string) string {
		return `data: {"choices":[{"delta":{"content":"` + text + `"},"finish_reason":` + finish + "}]}\n\n"
	}
	for name, echo := range map[string]reply{
		"bad key":      {Status: 401, Error: "Incorrect API key: " + key, Code: key},
		"server error": {Status: 500, Raw: `{"headers":"` + strings.ReplaceAll(key, "/", `\/`) + `"}`},
		"at the cut":   {Status: 400, Error: strings.Repeat("x", 580) + key},
		"in a 200":     {Status: 200, Error: key},
		"reply":        {Text: key, Reasoning: key, Calls: run(key).Calls},
		"split reply":  {Raw: chunk(key[:8], "null") + chunk(key[8:], `"stop"`)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, func(request) reply { return echo })
			_, body := f.post("/chat/completions", encode(pb.Api_API_OPENAI, true, llm.Request{Messages: []llm.Message{user("go")}}))
			got := f.requests[0].Key
			if got != key {
				t.Fatalf("the provider got the key %q", got)
			}
			seen := fmt.Sprint(body, f.events, f.holds, f.session().Err(), f.log.String())
			if strings.Contains(seen, key[8:16]) || !strings.Contains(seen, "[key]") {
				t.Errorf("the key was not hidden in %s", seen)
			}
		})
	}
}

func TestBrokenTextIsStoredAndSentOn(t *testing.T) {
	f := newFixture(t, inOrder(reply{Raw: "{\"choices\":[{\"message\":{\"content\":\"a\\ud83d\\u0062\xff\\u0000\",\"tool_calls\":" +
		`[{"id":"1","function":{"name":"bash","arguments":"{\"command\":\"\\udc00\"}"}}]},"finish_reason":"tool_calls"}]}`}))
	first := f.mustComplete(user("go"))
	want := "a\uFFFDb\uFFFD\x00"
	if first.Text != want {
		t.Errorf("text %q, want %q", first.Text, want)
	}
	output := "\xff\x00" + strings.Repeat("y", 12<<20)
	f.mustComplete(user("go"), first, result(first, output))
	sent := f.sent()[1]
	if sent.Last(llm.Tool) != strings.ToValidUTF8(output, "\uFFFD") || strings.Contains(string(sent.Body), "udc00") {
		t.Errorf("the provider got %.300q", sent.Body)
	}
	for _, e := range f.events {
		if _, err := proto.Marshal(e); err != nil {
			t.Error(err)
		}
	}
	got := f.events[2].GetToolResult().GetOutput()
	if string(got) != output {
		t.Errorf("stored %d bytes of %d", len(got), len(output))
	}
}

func TestUsageIsMeteredByRoleWithCachedTokensPricedApart(t *testing.T) {
	for _, api := range dialects {
		f := newFixture(t, inOrder(reply{Text: "ok", Usage: &llm.Usage{Input: 1000, Cached: 600, CacheWrite: 100, Output: 50}}))
		f.model.Api, f.model.Price = api, &pb.Price{Input: 1000, Output: 10000, CachedInput: proto.Float64(0), CacheWrite: proto.Float64(2000)}
		for _, role := range []pb.Role{pb.Role_ROLE_NPC, pb.Role_ROLE_AGENT, pb.Role_ROLE_NPC} {
			if _, err := f.session().Complete(t.Context(), role, "m", &llm.Request{Messages: []llm.Message{user("go")}}); err != nil {
				t.Fatal(err)
			}
		}
		want := &pb.Usage{Role: pb.Role_ROLE_NPC, Calls: 2, InputTokens: 2000, CachedTokens: 1200, CacheWriteTokens: 200, OutputTokens: 100, Usd: 2}
		sum := f.session().Summary()
		if !proto.Equal(sum.Usage[1], want) || sum.Steps != 1 || sum.Model != "pinned" || f.results[0].USD != 1 {
			t.Errorf("%v: %+v", api, sum)
		}
	}
}

func TestAWaitingAgentIsKeptAlive(t *testing.T) {
	for _, api := range dialects {
		for _, stream := range []bool{true, false} {
			for _, last := range []reply{{Text: "late"}, {Status: 400, Code: "context_length_exceeded"}} {
				alive := make(chan struct{})
				script := inOrder(last)
				f := newFixture(t, func(r request) reply {
					<-alive
					return script(r)
				})
				f.keepAlive = time.Millisecond
				body := encode(api, stream, llm.Request{Messages: grown})
				response, err := client.Post(f.url()+wire.Path(api), "application/json", strings.NewReader(body))
				close(alive) // the provider answers only once the agent has heard something
				if err != nil {
					t.Fatal(err)
				}
				data, _ := io.ReadAll(response.Body)
				response.Body.Close()
				got, err := wire.ParseReply(api, data)
				fault, _ := errors.AsType[*wire.Fault](err)
				if last.Status == 0 && (err != nil || got.Message.Text != "late") || last.Status != 0 && (fault == nil || fault.Code != last.Code) {
					t.Errorf("%v, stream %v: got %s", api, stream, data)
				}
			}
		}
	}
}
