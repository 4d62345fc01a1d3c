package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

const ls = `assistant: {"command":"ls"}`

func TestEveryPairOfDialectsGivesTheSameTrajectory(t *testing.T) {
	eachPair(t, func(t *testing.T, agent, provider pb.Api) {
		first := run("ls")
		first.Reasoning = "look first"
		f := newFixture(t, inOrder(first, reply{Text: "Done."}))
		f.model.Api = provider
		history := []llm.Message{system("Be careful."), user("go")}
		call := f.outside(agent, history)
		call.Reasoning = nil // as many agents do
		shot := result(call, "a.png")
		shot.Images = []llm.Image{{MediaType: "image/png", Data: []byte("pixels")}}
		if agent == pb.Api_API_OPENAI {
			shot.Images = nil // its tool messages hold only text
		}
		history = append(history, call, shot)
		for range 2 {
			history = append(history, f.outside(agent, history), user("again"))
		}
		f.outside(agent, history)
		f.wantStory("system: Be careful.", "user: go", ls, "bash: a.png", "assistant: Done.",
			"user: again", "assistant: Done.", "user: again", "assistant: Done.")
		got := f.events[2].GetMessage().GetReasoning()
		if got != "look first" {
			t.Errorf("recorded reasoning %q", got)
		}
		body := string(f.sent()[1].Body)
		if agent != provider && !strings.Contains(body, "look first") {
			t.Errorf("the reasoning was not sent back: %s", body)
		}
		if len(shot.Images) > 0 && (!strings.Contains(body, "cGl4ZWxz") || len(f.events[3].GetToolResult().GetPictures()) != 1) {
			t.Errorf("the picture was lost: %s", body)
		}
	})
}

func TestALongConversationIsStoredOnce(t *testing.T) {
	const steps = 200
	f := newFixture(t, func(r request) reply { return run(fmt.Sprint("cat notes/", r.Step())) })
	history := []llm.Message{{}, user("Read the notes.")}
	var final string
	for step := range steps {
		history[0] = system(strings.Repeat("A long prompt. ", 100) + fmt.Sprint("\n\nThe time is ", step))
		final = encode(pb.Api_API_ANTHROPIC, true, llm.Request{Messages: history})
		call := f.outside(pb.Api_API_ANTHROPIC, history)
		history = append(history, call, result(call, fmt.Sprint("note ", step)))
	}
	stored := 0
	for _, e := range f.events {
		stored += proto.Size(e)
	}
	t.Logf("%d bytes stored for a final history of %d", stored, len(final))
	if stored > 2*len(final) || len(f.events) != 3*steps {
		t.Errorf("%d events of %d bytes, for a final history of %d", len(f.events), stored, len(final))
	}
}

func TestRewrittenHistoryIsRecordedOnce(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rename, reword := rapid.IntRange(0, 2).Draw(rt, "rename"), rapid.Bool().Draw(rt, "reword")
		window, calls := rapid.IntRange(1, 9).Draw(rt, "window"), rapid.SliceOfN(rapid.Bool(), 1, 8).Draw(rt, "calls")
		var replies []reply
		for _, call := range calls {
			replies = append(replies, map[bool]reply{true: run("ls"), false: {Text: "Done."}}[call])
		}
		f := newFixture(t, inOrder(replies...))
		f.call.Lease.Agent.Manifest = &pb.Manifest{History: &pb.History{Injected: []string{`<note>.*</note>`}, Ignored: []string{`^\[\d+\] `}}}
		var steps [][]llm.Message
		want := []string{"system: <note>hello</note>", "user: go"}
		for i, call := range calls {
			history := []llm.Message{user(fmt.Sprintf("[%d] go <note>hello</note>", i))}
			m := f.outside(pb.Api_API_OPENAI, append(history, slices.Concat(steps[max(len(steps)-window, 0):]...)...))
			if reword {
				m.Text = strings.ToUpper(m.Text)
			}
			if call {
				id := &m.ToolCalls[0].ID
				*id = []string{*id, strings.ReplaceAll(*id, "_", ""), fmt.Sprint("mine", i)}[rename]
				steps, want = append(steps, []llm.Message{m, result(m, "same")}), append(want, ls, "bash: same")
			} else {
				steps, want = append(steps, []llm.Message{m, user("more")}), append(want, "assistant: Done.", "user: more")
			}
		}
		got := f.story()
		if !slices.Equal(got, want[:len(want)-1]) {
			rt.Fatalf("got %q\nwant %q", got, want[:len(want)-1])
		}
	})
}

func TestAMovingReminderAndARetryAreRecordedOnce(t *testing.T) {
	f := newFixture(t, inOrder(run("ls"), reply{Status: 413}, run("ls"), reply{Text: "Done."}))
	post := func(messages ...llm.Message) llm.Message {
		_, body := f.post("/responses", encode(pb.Api_API_OPENAI_RESPONSES, false, llm.Request{Messages: append(messages, user("reminder"))}))
		response, err := wire.ParseReply(pb.Api_API_OPENAI_RESPONSES, []byte(body))
		if err != nil {
			return llm.Message{}
		}
		return response.Message
	}
	a := post(user("go"))
	post(user("go"), a, result(a, "1"))
	b := post(user("go"), a, result(a, "1"))
	post(user("go"), a, result(a, "[trimmed]"), b, result(b, "2"))
	f.wantStory("user: go", "user: reminder", ls, "bash: 1", ls, "bash: 2", "assistant: Done.")
}

func TestSubagentsAreMarked(t *testing.T) {
	for _, header := range [][]string{nil, {"X-Agent", "a"}} {
		f := newFixture(t, inOrder(run("ls"), run("ls"), reply{Text: "A title"}, reply{Text: "Done."}))
		f.call.Lease.Agent.Manifest = &pb.Manifest{History: &pb.History{ThreadHeader: "x-agent"}}
		const api = pb.Api_API_ANTHROPIC
		spawn := f.outside(api, []llm.Message{user("go")})
		inner := f.outside(api, []llm.Message{user("look")}, header...)
		f.post("/responses", `{"input":"Name this chat."}`)
		f.outside(api, []llm.Message{user("look"), inner, result(inner, "inner")}, header...)
		f.outside(api, []llm.Message{user("go"), spawn, result(spawn, "outer")})
		f.outside(api, []llm.Message{user("A summary.")})
		f.wantStory("user: go", ls, "[sub-1] user: look", "[sub-1] "+ls, "[side] user: Name this chat.", "[side] assistant: A title",
			"[sub-1] bash: inner", "[sub-1] assistant: Done.", "bash: outer", "assistant: Done.", "user: A summary.", "assistant: Done.")
	}
}

func TestRepeatedCallIDsAreReplaced(t *testing.T) {
	f := newFixture(t, inOrder(reply{Calls: []llm.ToolCall{{ID: "call_0", Name: "bash", Arguments: `{"command":"ls"}`}}}))
	a := f.outside(pb.Api_API_OPENAI, []llm.Message{user("go")})
	b := f.outside(pb.Api_API_OPENAI, []llm.Message{user("go"), a, result(a, "1")})
	f.session().RecordRest(&llm.Request{Messages: []llm.Message{user("go"), a, result(a, "1"), b, result(b, "2")}})
	f.wantStory("user: go", ls, "bash: 1", ls, "bash: 2")
}

func TestASimulatedUserIsMarked(t *testing.T) {
	f := newFixture(t, inOrder(reply{Text: "Sure?"}))
	history := []llm.Message{user("go")}
	history = append(history, f.mustComplete(history...), user("yes"))
	second, err := f.session().Complete(gateway.WithSimulatedUser(t.Context()), pb.Role_ROLE_AGENT, "m", &llm.Request{Messages: history})
	if err != nil {
		t.Fatal(err)
	}
	f.session().BeginTurn(gateway.WithSimulatedUser(t.Context()))
	f.outside(pb.Api_API_OPENAI, append(history, second.Message, user("yes")))
	f.wantStory("user: go", "assistant: Sure?", "user: yes (simulated)", "assistant: Sure?", "user: yes (simulated)", "assistant: Sure?")
}

func TestATurnEndsAsTheGatewaySawIt(t *testing.T) {
	overflow := reply{Status: 400, Code: "context_length_exceeded"}
	for name, c := range map[string]struct {
		replies []reply
		cause   pb.Cause
	}{
		"finished":        {[]reply{{Text: "Done."}}, 0},
		"finish tool":     {[]reply{{Text: "Done.", Calls: []llm.ToolCall{{Name: "finish"}}}}, 0},
		"finish command":  {[]reply{{Text: "Done.", Calls: run("echo SUBMIT").Calls}}, 0},
		"compacted":       {[]reply{overflow, {Text: "Done."}}, 0},
		"never called":    {nil, pb.Cause_CAUSE_SANDBOX_ERROR},
		"left a call":     {[]reply{run("ls")}, pb.Cause_CAUSE_AGENT_CRASHED},
		"cut off":         {[]reply{{Text: "Do", Finish: llm.CutOff}}, pb.Cause_CAUSE_TOKEN_LIMIT},
		"overflowed":      {[]reply{overflow}, pb.Cause_CAUSE_CONTEXT_OVERFLOW},
		"provider failed": {[]reply{{Status: 500}}, pb.Cause_CAUSE_MODEL_ERROR},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, inOrder(c.replies...))
			f.call.Lease.Agent.Manifest = &pb.Manifest{History: &pb.History{FinishTools: []string{"finish", "bash:echo SUBMIT"}}}
			f.session().BeginTurn(t.Context())
			for range c.replies {
				f.post("/responses", encode(pb.Api_API_OPENAI_RESPONSES, false, llm.Request{Messages: grown}))
			}
			answer, failure := f.session().EndTurn()
			if c.cause != 0 {
				wantCause(t, failure, c.cause)
				return
			}
			if failure != nil || answer != "Done." {
				t.Fatalf("%q, %v", answer, failure)
			}
			// An agent that breaks itself after a first turn must not earn another try.
			f.session().BeginTurn(t.Context())
			_, failure = f.session().EndTurn()
			wantCause(t, failure, pb.Cause_CAUSE_AGENT_CRASHED)
		})
	}
}
