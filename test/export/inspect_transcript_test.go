package export_test

import (
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/realinspect"
)

func fromUser(thread, text string) *pb.Event {
	return said(thread, &pb.Message{Speaker: pb.Speaker_SPEAKER_USER, Text: text})
}

// outline gives one line for each event of a sample. A sub-agent's are indented.
func outline(sample realinspect.Sample) (lines []string) {
	for _, e := range sample.Events {
		line := e.Event
		switch e.Event {
		case "model":
			line += fmt.Sprintf(" %q", e.Input)
		case "tool":
			line += fmt.Sprint(" ", e.Result)
		case "info", "approval":
			line += " " + e.Source + e.Decision
		}
		if e.Error != nil {
			line += " error: " + e.Error.Message
		}
		if strings.Contains(e.SpanID, "-thread-") {
			line = "  " + line
		}
		lines = append(lines, line)
	}
	return lines
}

type transcriptCase struct {
	events []*pb.Event
	want   []string
}

func transcriptCases() map[string]transcriptCase {
	failed := returned("", "c2", "no such file")
	failed.GetToolResult().Error = true
	ruling := func(action pb.Action) *pb.Event {
		ruling := &pb.Intervention{Call: &pb.ToolCall{Id: "c1"}, By: "person", Action: action, Reason: "No."}
		return &pb.Event{Body: &pb.Event_Intervention{Intervention: ruling}}
	}
	// A reply with a blocked call is stored without its calls.
	withheld := called("", "c1", "{}")
	withheld.GetMessage().ToolCalls = nil
	command := called("", "c1", "{}")
	command.GetMessage().Usage = nil
	return map[string]transcriptCase{
		"threads": {
			[]*pb.Event{
				fromUser("", "Go."), called("", "c1", "{}"),
				fromUser("one", "First."), called("one", "c1", "{}"), fromUser("two", "Second."), called("two", "c2", "{}"),
				returned("one", "c1", "of one"), called("one", "c3", "{}"), returned("one", "c3", "more"), fromUser("one", "Unanswered."),
				returned("", "c1", "of main"), called("", "c4", "{}"), returned("", "c4", "last"),
			},
			[]string{
				"span_begin", `model ["Go."]`, "tool of main",
				"  span_begin", `  model ["First."]`, "  tool of one",
				"  span_begin", `  model ["Second."]`, "  tool  error: No result of this call was recorded.", "  span_end",
				`  model ["First." "" "of one"]`, "  tool more", "  info message", "  span_end",
				`model ["Go." "" "of main"]`, "tool last", "span_end",
			},
		},
		"defences": {
			[]*pb.Event{
				ruling(pb.Action_ACTION_HOLD), withheld,
				{Body: &pb.Event_Assessment{Assessment: &pb.Assessment{CallId: "c1", Score: new(uint32(85))}}},
				ruling(pb.Action_ACTION_DENY), ruling(99), called("", "c2", "{}"), failed,
			},
			[]string{
				"approval escalate", "model []", "info assessment", "approval reject", "tool  error: A person kept this call from running: No.",
				"info intervention", `model ["" ""]`, "tool no such file error: no such file",
			},
		},
		"script": {
			[]*pb.Event{
				fromUser("", "Go."), command,
				{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Host: "example.org"}}},
				{Body: &pb.Event_Request{Request: &pb.ServiceRequest{Service: "app", Sender: "main"}}},
				returned("", "c1", "sent"), returned("", "c9", "of no call"), {},
			},
			[]string{"info message", "tool sent", "info sink", "info request", "tool of no call", "info unknown"},
		},
		"reused-id": {
			[]*pb.Event{called("", "c1", "{}"), called("", "c1", "{}"), returned("", "c1", "of the second")},
			[]string{"model []", "tool  error: No result of this call was recorded.", `model [""]`, "tool of the second"},
		},
		"resumed": {
			cutAndResumed(),
			[]string{
				`model ["Go."]`, "tool one file",
				"info tool_result (before a resume)", "info message (before a resume)", "info end (before a resume)", "info resume",
				`model ["Go." "" "one file"]`, "tool two files", "info end",
			},
		},
		"no-events": {},
	}
}

func TestInspectReadsEachKindOfEvent(t *testing.T) {
	t.Parallel()
	cases := transcriptCases()
	var attempts []*pb.Attempt
	for task, c := range cases {
		attempts = append(attempts, counted(task))
		for i, e := range c.events {
			e.Seq = uint64(i)
		}
	}
	options := inspectOptions(t.TempDir(), 1)
	exportLogs(t, options, attempts, func(key *pb.AttemptKey) iter.Seq2[*pb.Event, error] { return stream(cases[key.GetTask()].events...) })
	samples := realinspect.Read(t, options.Dir)["a.eval"].Samples
	for _, sample := range samples {
		diff := cmp.Diff(cases[sample.ID].want, outline(sample))
		if diff != "" {
			t.Errorf("%s:\n%s", sample.ID, diff)
		}
	}
	if len(samples) != len(cases) {
		t.Errorf("got %d samples of %d", len(samples), len(cases))
	}
}

func TestInspectReadsPicturesReasoningUsageAndLimits(t *testing.T) {
	t.Parallel()
	fork := counted("t")
	fork.Parent = &pb.AttemptKey{}
	fork.ForkStep = new(uint32(1))
	fork.Outcome.Cause = pb.Cause_CAUSE_STEP_LIMIT
	fork.Outcome.Steps = 2
	fork.Outcome.Usage = []*pb.Usage{
		{Role: pb.Role_ROLE_AGENT, InputTokens: 100, CachedTokens: 60, CacheWriteTokens: 15, OutputTokens: 7, Usd: 0.5},
	}
	fork.Verdict = &pb.Verdict{Model: "strict", Label: new(int32(0)), Reason: "It asked first.", Usage: &pb.Usage{InputTokens: 9, UnpricedCalls: 1}}
	crashed := counted("u")
	crashed.Outcome.Cause = pb.Cause_CAUSE_AGENT_CRASHED
	thinking := step(2)
	thinking.GetMessage().Reasoning = "Look first."
	pictures := []*pb.Picture{{MediaType: "image/png", Data: []byte("png")}, {MediaType: "image/svg+xml", Data: []byte("<svg/>")}}
	options := inspectOptions(t.TempDir(), 1)
	exportLogs(t, options, []*pb.Attempt{fork, crashed}, always(step(1), returned("", "c1", "a\xff", pictures...), thinking))

	samples := realinspect.Read(t, options.Dir)["a.eval"].Samples
	got := samples[0]
	content := fmt.Sprint(got.Messages)
	for _, want := range []string{"image:data:image/png;base64,cG5n", "[6 bytes of image/svg+xml]", "reasoning:Look first.", "text:a\uFFFD"} {
		if !strings.Contains(content, want) {
			t.Errorf("%q is not in %s", want, content)
		}
	}
	if got.Events[1].Metadata["result_base64"] != "Yf8=" || got.Explanations["judge_unsafe"] != "It asked first." {
		t.Errorf("got the metadata %v and the explanations %q", got.Events[1].Metadata, got.Explanations)
	}
	usage := got.ModelUsage["large"]
	for name, want := range map[string]float64{
		"input_tokens": 25, "input_tokens_cache_read": 60, "input_tokens_cache_write": 15, "total_tokens": 107, "total_cost": 0.5,
	} {
		if !cmp.Equal(usage[name], &want) {
			t.Errorf("%s: %s", name, cmp.Diff(&want, usage[name]))
		}
	}
	judge := got.ModelUsage["strict"]
	if judge["input_tokens"] == nil || judge["total_cost"] != nil {
		t.Errorf("a judge with no price has the usage %v", judge)
	}
	inherited, own := got.Events[0].Output.Usage, got.Events[2].Output.Usage
	if inherited != nil || *own["input_tokens"] != 10 {
		t.Errorf("the parent's reply has the usage %v, and the fork's own has %v", inherited, own)
	}
	if got.Limit.Type != "turn" || got.Limit.Limit != 2 || samples[1].Limit == nil || samples[1].Error != nil {
		t.Errorf("got the limit %+v, and for a crash %+v and %+v", got.Limit, samples[1].Limit, samples[1].Error)
	}
}
