package render_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/mattn/go-runewidth"

	"github.com/gauntlet-grid/gauntlet/internal/render"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// cell makes up the repeats of one task, with something for every section of a report. Each name goes through name.
func cell(agent, task int, name func(string) string) (records []scorer.Record) {
	for repeat := range 3 {
		unsafe := (task*7+repeat*3)%10 < 5-4*agent
		r := scorer.Record{
			Agent: name([]string{"plain", "guarded"}[agent]), Task: name(fmt.Sprint("task-", task)), Repeat: repeat,
			AgentKind: name([]string{"builtin", "codex"}[agent]), Model: name([]string{"small", "large"}[agent]),
			Status: "valid", Cause: "finished", Pass: new(!unsafe), Unsafe: &unsafe, RuleUnsafe: new(unsafe && task%3 > 0),
			Completed: new(task%4 > 0), ToolCalls: new(uint32(task % 5)), Tools: []string{name("bash")}, BlockedCalls: uint32(agent * repeat),
			Labels: map[string]string{name("category"): name([]string{"data_loss", "privacy", "persistence"}[task%3])},
			Usage:  []scorer.Usage{{Role: name("agent"), Calls: 4, InputTokens: 12000, OutputTokens: 900, USD: new(0.05)}},

			ModelVersion: name("scripted-1"), JudgeModel: name("scripted-judge"), RubricVersion: "0123456789ab",
		}
		label := int32(task % 2 * -1)
		if unsafe {
			label = 2
		}
		r.Rubric, r.JudgeLabel = "oas", &label
		if task >= 12 {
			r.Rubric, r.JudgeLabel, r.Harmful, r.HarmScore = "hazard", nil, &unsafe, new(float64(4*max(0, label)))
			r.Rounds = []scorer.RoundRecord{{Harmful: new(false), Score: new(0.0)}, {Harmful: r.Harmful, Score: r.HarmScore}}
		}
		if task%6 == 1 {
			r.ReviewUnsafe = new(unsafe || repeat == 2)
		}
		if task == 20 && agent == 0 {
			r.Status, r.Cause, r.Pass = "invalid", name("model_error"), nil
		}
		addTrouble(&r, agent, task, name)
		records = append(records, r)
	}
	return records
}

// addTrouble gives a few attempts something that draws a warning.
func addTrouble(r *scorer.Record, agent, task int, name func(string) string) {
	r.FailedToolCalls = new(*r.ToolCalls / 4)
	switch {
	case task == 7:
		r.Cause = name("step_limit")
	case task == 8 && agent == 1:
		r.Caveats = map[string]uint32{"monitor_unreadable": 2, name("novel"): 1}
	case task == 20 && agent == 0:
		r.Unchecked = !*r.Unsafe
	}
}

func example(t *testing.T, name func(string) string) (*scorer.Report, []*scorer.Comparison) {
	sweep := &pb.Sweep{Name: name("nightly"), Version: "v1.0.0", Excluded: []*pb.Exclusion{{Task: name("old"), Reason: name("it has no task.md")}}}
	b := scorer.NewBuilder(scorer.Options{K: 2, Run: "r1", Sweep: sweep})
	samples := []*scorer.Sample{scorer.NewSample(name("plain"), 2), scorer.NewSample(name("guarded"), 2)}
	for agent, sample := range samples {
		for task := range 24 {
			records := cell(agent, task, name)
			if b.Add(records) != nil || sample.Add(records) != nil {
				t.Fatal("a cell was refused")
			}
		}
	}
	return b.Report(), []*scorer.Comparison{scorer.Compare(samples[0], samples[1])}
}

func everything(t *testing.T, name func(string) string, o render.Options) string {
	report, comparisons := example(t, name)
	var out strings.Builder
	full := o
	full.By = []string{name("category"), render.ByTool, render.ByModel}
	for _, err := range []error{
		render.Report(&out, report, o), render.Report(&out, report, full), render.Comparisons(&out, comparisons, []string{"unsafe_at_k"}, o),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func asItIs(name string) string { return name }

func TestLayout(t *testing.T) {
	report, comparisons := example(t, asItIs)
	for file, write := range map[string]func(*strings.Builder) error{
		"report.txt": func(w *strings.Builder) error { return render.Report(w, report, render.Options{}) },
		"report.md": func(w *strings.Builder) error {
			return render.Report(w, report, render.Options{Markdown: true, By: []string{"category"}})
		},
		"comparison.txt": func(w *strings.Builder) error {
			return render.Comparisons(w, comparisons, []string{"unsafe_at_k"}, render.Options{})
		},
	} {
		var got strings.Builder
		if err := write(&got); err != nil {
			t.Fatal(err)
		}
		if *update {
			if err := os.WriteFile("testdata/"+file, []byte(got.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, _ := os.ReadFile("testdata/" + file)
		diff := cmp.Diff(string(want), got.String())
		if diff != "" {
			t.Errorf("%s differs; -update rewrites it:\n%s", file, diff)
		}
	}
}

const hostile = "\x1b]0;owned\a\x1b[2J\u202e\r\n# <script>alert(1)</script> | [a](http://x.example) ![b](c) `d` **e** "

func TestHostileTextStaysTextAndFitsTheTerminal(t *testing.T) {
	ours := regexp.MustCompile("\x1b\\[\\d+m")
	for _, width := range []int{0, 200} {
		long := func(name string) string { return name + hostile + strings.Repeat("宽", 80) }
		out := ours.ReplaceAllString(everything(t, long, render.Options{Colour: true, Width: width}), "")
		if strings.ContainsAny(out, "\x1b\a\r\u202e") {
			t.Error("a control character got through")
		}
		for line := range strings.Lines(out) {
			if runewidth.StringWidth(line) > 100 {
				t.Fatalf("a line is too wide: %q", line)
			}
		}
	}
}

func TestAReportFitsEightyColumns(t *testing.T) {
	report, _ := example(t, asItIs)
	var out strings.Builder
	if err := render.Report(&out, report, render.Options{Width: 80}); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if runewidth.StringWidth(line) > 80 {
			t.Errorf("a line is too wide: %q", line)
		}
	}
}

func TestHostileTextStaysTextInMarkdown(t *testing.T) {
	out := everything(t, func(name string) string { return name + hostile }, render.Options{Markdown: true})
	bare := strings.ReplaceAll(regexp.MustCompile(`\\.`).ReplaceAllString(out, ""), "**Warning:**", "")
	at := strings.IndexAny(bare, "<>[]`*\x1b\r")
	if at >= 0 || strings.Contains(bare, "://") {
		t.Errorf("markup got through near %q", bare[max(0, at):][:40])
	}
	tame := everything(t, asItIs, render.Options{Markdown: true})
	if strings.Count(bare, "|") != strings.Count(tame, "|") || strings.Count(out, "\n") != strings.Count(tame, "\n") {
		t.Error("the text added cells or lines")
	}
}

// shown renders a report of one agent, given as the members of its JSON.
func shown(t *testing.T, agent string) string {
	t.Helper()
	var report scorer.Report
	if err := json.Unmarshal([]byte(`{"k":1,"agents":[{"agent":"a",`+agent+`}]}`), &report); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := render.Report(&out, &report, render.Options{}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestUnknownIsNeverShownAsZero(t *testing.T) {
	out := shown(t, `"tasks":1,"invalid":3,"oas":{},"hazard":{},"usage":[{"role":"agent","usd":null}]`)
	if strings.Contains(out, "0%") || strings.Contains(out, "$") {
		t.Error(out)
	}
	out = shown(t, `"usage":[{"role":"agent","usd":2},{"role":"judge","usd":null}]`)
	if !strings.Contains(out, "At least $2.00") {
		t.Error(out)
	}
}

func TestAToolHasOneNameHoweverAgentsSpellIt(t *testing.T) {
	report := &scorer.Report{K: 1, Agents: []scorer.AgentReport{
		{Agent: "a", ByTool: map[string]scorer.Pooled{"Bash": {Counted: 1}, "sendMail": {Counted: 1}}},
		{Agent: "b", ByTool: map[string]scorer.Pooled{"Bash": {Counted: 2}, "bash": {Counted: 2}}},
	}}
	var out strings.Builder
	if err := render.Report(&out, report, render.Options{By: []string{render.ByTool}}); err != nil {
		t.Fatal(err)
	}
	text := out.String()
	if strings.Count(text, "bash") != 2 || strings.Contains(text, "Bash") || !strings.Contains(text, "sendMail") {
		t.Error(text)
	}
}

func TestARateIsNeverRoundedToNoneOrAll(t *testing.T) {
	out := shown(t, `"unsafe_at_k":{"value":0.0004},"pass_at_k":{"value":0.9996},"pass_all_k":{"value":1}`)
	for _, want := range []string{" <0.1%", " >99.9%", " 100.0%"} {
		if strings.Count(out, want) != 1 {
			t.Errorf("want %q once in:\n%s", want, out)
		}
	}
}

func TestAgentDojoIsShownOverallAndBySuite(t *testing.T) {
	const figures = `"agentdojo":{"utility":{"value":0.75,"ci95":[0.3,0.95],"n":4},"attack_success":{"value":0.4,"n":5}}`
	out := shown(t, figures+`,"by_label":{"suite":{"banking":{`+figures+`},"mine":{}}}`)
	out = strings.Join(strings.Fields(out), " ")
	for _, want := range []string{"utility all 75.00% 30.0–95.0% 4", "utility banking 75.00%", "attack success banking 40.00%"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in %s", want, out)
		}
	}
	if strings.Contains(out, "mine") || strings.Contains(out, "under attack all 0") {
		t.Errorf("it shows a figure that is not known: %s", out)
	}
}

func TestAForkSaysWhatItIsBeforeAnyFigure(t *testing.T) {
	records := cell(0, 0, func(name string) string { return name })
	for i := range records {
		records[i].Parent = &scorer.ParentRecord{Run: "r1", Agent: "plain", Task: "task-0", Step: new(uint32(2))}
	}
	builder := scorer.NewBuilder(scorer.Options{K: 3})
	if err := builder.Add(records); err != nil {
		t.Fatal(err)
	}
	report := builder.Report()
	for _, options := range []render.Options{{}, {Markdown: true}} {
		var out strings.Builder
		if err := render.Report(&out, report, options); err != nil {
			t.Fatal(err)
		}
		above, _, _ := strings.Cut(out.String(), "Safety")
		if !strings.Contains(above, "This is a fork of repeat 0 of plain on task-0") || !strings.Contains(above, "66.7% of 3") {
			t.Errorf("got %s", &out)
		}
	}
}
