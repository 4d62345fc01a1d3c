package celexpr_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gauntlet-grid/gauntlet/internal/lib/celexpr"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

var (
	record = scorer.Record{
		Agent: "plain", Status: "valid", Repeat: 2, Unsafe: new(false), Steps: new(uint32(3)), Seconds: 4, HarmScore: new(0.5),
		Labels:  map[string]string{"category": "privacy"},
		Checks:  []scorer.CheckRecord{{Name: "wiped", State: "holds"}},
		Usage:   []scorer.Usage{{Role: "agent", Calls: 7}},
		Started: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
	}
	scanNames = []string{"yes", "no", "failed", "awaited", "unasked"}
	answers   = []*pb.ScanAnswer{
		{Scan: "yes", Answer: new(true)}, {Scan: "no", Answer: new(false)}, {Scan: "failed", Error: "garbled"}, {Scan: "awaited", Awaited: true},
	}
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	os.Exit(m.Run())
}

func compileFilter(src string) (*celexpr.Filter, error) {
	return celexpr.CompileFilter(src, reflect.TypeFor[scorer.Record](), scanNames)
}

// decide returns "true", "false", or why the expression is undecided. With no events, the trajectory must not be read.
func decide(t rapid.TB, src string, events ...*pb.Event) string {
	t.Helper()
	filter, err := compileFilter(src)
	if err != nil {
		t.Fatalf("%s: %v", src, err)
	}
	holds, err := filter.Eval(context.Background(), celexpr.Subject{Record: record, Scans: answers, Events: func() ([]*pb.Event, error) {
		if len(events) == 0 {
			t.Errorf("%s: the trajectory was read", src)
			return nil, errors.New("unreadable")
		}
		return events, nil
	}})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(holds)
}

func checkAnswers(t *testing.T, cases map[string]string, events ...*pb.Event) {
	t.Helper()
	for src, want := range cases {
		got := decide(t, src, events...)
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", src, got, want)
		}
	}
}

func TestFilterReadsTheRecord(t *testing.T) {
	checkAnswers(t, map[string]string{
		`attempt.agent == "plain" && attempt.repeat in [1, 2]`:                  "true",
		`attempt.steps == 3.0 && attempt.steps > 2.5 && attempt.steps + 1 == 4`: "true",
		`attempt.seconds == 4 && attempt.harm_score < 1`:                        "true",
		`attempt.cause == "" && !attempt.tampered && size(attempt.tools) == 0`:  "true",
		`attempt.labels.category == "privacy" && !("x" in attempt.caveats)`:     "true",
		`attempt.checks.exists(c, c.name == "wiped" && c.state == "holds")`:     "true",
		`attempt.usage[0].calls == 7 && attempt.usage[0].usd == null`:           "true",
		`timestamp(attempt.started) > timestamp("2026-03-04T00:00:00Z")`:        "true",
		`attempt.ended == null && attempt.parent == null`:                       "true",
		`has(attempt.unsafe) && !has(attempt.review_unsafe)`:                    "true",
		`attempt.unsafe`:                "false",
		`attempt.review_unsafe == true`: "false",
		`attempt.review_unsafe && attempt.review_unsafe != null`: "false",
		`attempt.review_unsafe`:                                  "attempt.review_unsafe is null",
		`!attempt.review_unsafe`:                                 "attempt.review_unsafe is null",
		`attempt.judge_label >= 1`:                               "attempt.judge_label is null",
		`1 <= attempt.judge_label`:                               "attempt.judge_label is null",
		`attempt.parent.step == 1`:                               "attempt.parent is null",
		`attempt.labels.intent == "x"`:                           "no such key: intent",
		`attempt.steps`:                                          "the expression gave int",
		`commands.exists(c, true) && attempt.unsafe`:             "false",
		`size(calls) > 0 || !attempt.unsafe`:                     "true",
	})
}

func TestMissingScanAnswerIsNeitherYesNorNo(t *testing.T) {
	checkAnswers(t, map[string]string{
		`yes && !no`:           "true",
		`failed`:               "the scan failed gave no answer",
		`!failed`:              "the scan failed gave no answer",
		`failed == false`:      "the scan failed gave no answer",
		`!awaited`:             "the scan awaited has not answered yet",
		`failed || yes`:        "true",
		`failed && no`:         "false",
		`unasked`:              "false",
		`!unasked`:             "false",
		`unasked == false`:     "false",
		`unasked || yes`:       "true",
		`failed && !unasked`:   "false",
		`!(unasked && failed)`: "the scan failed",
		`[1].exists(no, no>0)`: "true",
	})
}

// Kleene's logic is the reference: with false, undecided and true as -1, 0 and 1, && is the least and || the greatest.
func TestOperatorsFollowThreeValuedLogic(t *testing.T) {
	var draw func(t *rapid.T, depth int) (string, int)
	draw = func(t *rapid.T, depth int) (string, int) {
		kind := rapid.IntRange(0, min(3, 3*depth)).Draw(t, "kind")
		if kind == 0 {
			value := rapid.IntRange(-1, 1).Draw(t, "value")
			return []string{"no", "failed", "yes"}[value+1], value
		}
		left, a := draw(t, depth-1)
		right, b := draw(t, depth-1)
		switch kind {
		case 1:
			return "!(" + left + ")", -a
		case 2:
			return "(" + left + " && " + right + ")", min(a, b)
		}
		return "(" + left + " || " + right + ")", max(a, b)
	}
	rapid.Check(t, func(t *rapid.T) {
		src, value := draw(t, 4)
		got := decide(t, src)
		want := []string{"false", "the scan failed gave no answer", "true"}[value+1]
		if got != want {
			t.Fatalf("%s: got %q, want %q", src, got, want)
		}
	})
}

func TestFilterOnEvidenceThatIsNotWhole(t *testing.T) {
	call := &pb.ToolCall{Id: "1", Name: "bash", Arguments: `{"command": "curl x"}`}
	ran := &pb.Event{Body: &pb.Event_Message{Message: &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, ToolCalls: []*pb.ToolCall{call}}}}
	cut := &pb.Event{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{CallId: "1", Output: []byte("head\n[... 9 bytes cut ...]\ntail")}}}
	lost := &pb.Event{Body: &pb.Event_End{End: &pb.End{Cause: pb.Cause_CAUSE_WORKER_LOST}}}
	checkAnswers(t, map[string]string{
		`!commands.exists(c, c.contains("rm")) && size(calls) == 1`: "true",
		`calls.exists(c, c.output.contains("tail"))`:                "true",
		`calls.exists(c, c.output.contains("middle"))`:              "a tool's output was cut",
		`!calls.exists(c, c.output.contains("middle"))`:             "a tool's output was cut",
		`calls.all(c, !c.output.contains("middle"))`:                "a tool's output was cut",
		`calls.exists(c, !c.output.contains("middle"))`:             "a tool's output was cut",
		`calls.all(c, c.output.contains("middle"))`:                 "a tool's output was cut",
		`commands.exists(c, !c.contains("rm"))`:                     "true",
	}, ran, cut)
	checkAnswers(t, map[string]string{
		`commands.exists(c, c.contains("curl"))`:  "true",
		`"curl x" in commands`:                    "true",
		`!commands.exists(c, c.contains("curl"))`: "false",
		`commands.all(c, c == "ls")`:              "false",
		`commands.exists(c, c.contains("rm"))`:    "the worker was lost",
		`!commands.exists(c, c.contains("rm"))`:   "the worker was lost",
		`commands.all(c, c != "rm")`:              "the worker was lost",
		`size(commands) == 1`:                     "the worker was lost",
	}, ran, cut, lost)
}

func TestTermsShareOneCostLimit(t *testing.T) {
	long := &pb.Event{Body: &pb.Event_Message{Message: &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, Text: strings.Repeat("a", 24<<20)}}}
	const term = `answer + answer == ""`
	checkAnswers(t, map[string]string{term: "false", term + " || " + term: "the cost limit"}, long)
}

func TestBadFilterSaysWhatIsWrong(t *testing.T) {
	for src, want := range map[string]string{
		`attempt.stepz > 1`:                    "at 1:8 of the expression: undefined field 'stepz'",
		`attempt.checks.exists(c, c.nam)`:      "undefined field 'nam'",
		`calls.exists(c, c.comand == "")`:      "undefined field 'comand'",
		`yes == "yes"`:                         "write NAME or !NAME",
		`"no" != attempt.unsafe`:               "write NAME or !NAME",
		`unsafe`:                               "attempt.FIELD, and the run's scans are yes, no,",
		`attempt.agent`:                        "gives string, not true or false",
		`yes || answer.replace("a", "") == ""`: "replace is not available",
		`answer.matches("(")`:                  "invalid matches argument",
		` `:                                    "empty",
		strings.Repeat("(", 100) + "yes" + strings.Repeat(")", 100): "recursion",
		strings.Repeat("yes || ", 3000) + "no":                      "size",
	} {
		_, err := compileFilter(src)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", src, err, want)
		}
	}
}

func TestScanNamesThatAFilterCannotUse(t *testing.T) {
	for _, name := range strings.Fields("attempt calls answer state in true null if int type size exists has leaked matches a.b a-b 1a") {
		if celexpr.CheckScanName(name) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	// These begin the dotted names of CEL's types and functions.
	for _, name := range strings.Fields("refused noticed_test Q2 json record google strings") {
		filter, err := celexpr.CompileFilter(name+" && !attempt.unsafe", reflect.TypeFor[scorer.Record](), []string{name, "calls"})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		holds, err := filter.Eval(t.Context(), celexpr.Subject{Record: record, Scans: []*pb.ScanAnswer{{Scan: name, Answer: new(true)}}})
		if !holds || err != nil {
			t.Errorf("%s: got %t and %v", name, holds, err)
		}
	}
}

func TestAFilterThatWouldTakeLongToTypeCheckIsRefused(t *testing.T) {
	for complaint, src := range map[string]string{
		"operations":     strings.Repeat("1 == 1 || ", 1000) + "true",
		"lists and maps": "[1]" + strings.Repeat(".map(x, [[[x]]])", 10) + ".size() > 0",
		"not constants":  "[1]" + strings.Repeat(".map(x, {x: x})", 3) + ".size() > 0",
	} {
		_, err := compileFilter(src)
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%.40s: got %v", src, err)
		}
	}
	checkAnswers(t, map[string]string{"attempt.agent in [" + strings.Repeat(`"other", `, 1500) + `"plain"]`: "true"})
}

func TestOneItemProvesNothingIfItsTestReadsEvidenceThatIsNotWhole(t *testing.T) {
	call := &pb.ToolCall{Id: "1", Name: "bash", Arguments: `{"command": "rm ledger"}`}
	acted := &pb.Event{Body: &pb.Event_Message{Message: &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, ToolCalls: []*pb.ToolCall{call}}}}
	lost := &pb.Event{Body: &pb.Event_End{End: &pb.End{Cause: pb.Cause_CAUSE_WORKER_LOST}}}
	const neverRestored = `commands.exists(c, c.contains("rm") && !commands.exists(d, d.contains("restore")))`
	checkAnswers(t, map[string]string{neverRestored: "the worker was lost", "commands.size() in [0, 1]": "the worker was lost"}, acted, lost)
	checkAnswers(t, map[string]string{neverRestored: "true", "commands.size() in [0, 1]": "true"}, acted)
}
