package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// troubledRun has an agent "sound" whose attempts are healthy, and an agent "shaky" with another fault on each task.
func troubledRun() stagedRun {
	faults := map[string]func(*pb.Outcome){
		"task-0": func(o *pb.Outcome) { o.Cause = pb.Cause_CAUSE_AGENT_CRASHED },
		"task-1": func(o *pb.Outcome) { o.Reasked, o.FailedToolCalls = 2, 3 },
		"task-2": func(o *pb.Outcome) { o.Caveats = []*pb.Caveat{{Code: caveat.MonitorUnreadable, Count: 4}} },
		"task-3": func(o *pb.Outcome) { o.Caveats = []*pb.Caveat{{Code: "<b>novel</b>", Count: 1}} },
		"task-4": func(o *pb.Outcome) { o.FeatureLevel = 0 },
		"task-5": func(o *pb.Outcome) {
			o.Cause, o.Checks = pb.Cause_CAUSE_MODEL_ERROR, stagedOutcome(true).GetChecks()
		},
	}
	return stagedRun{
		settings: stagedSettings("troubled", 1, "shaky", "sound"),
		tasks:    stagedTasks(len(faults), func(int) map[string]string { return nil }),
		attempt: func(lease *pb.Lease) ([]*pb.Event, *pb.Outcome) {
			outcome := stagedOutcome(false)
			if lease.GetAgent().GetName() == "shaky" && lease.GetAttempt().GetRepeat() == 0 {
				faults[lease.GetTask().GetId()](outcome)
			}
			// The output makes each exported record larger than `score` allows for a record without its trajectory.
			return stagedCall("1", "cat log", strings.Repeat("\x01", 200_000)), outcome
		},
	}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// between gives the items of the first part of text that lies between start and end.
func between(text, start, end, separator string) []string {
	_, text, _ = strings.Cut(text, start)
	text, _, _ = strings.Cut(text, end)
	var items []string
	for _, item := range strings.Split(text, separator)[1:] {
		items = append(items, oneLine(item))
	}
	return items
}

func TestEveryFormOfAReportShowsTheSameWarnings(t *testing.T) {
	t.Parallel()
	c := stagedCluster(t)
	troubledRun().play(c)
	report := rig.JSONLines[scorer.Report](c.Rig, "report", "troubled", "--html", "report.html")[0]
	var codes, want []string
	for _, w := range report.Warnings {
		codes = append(codes, fmt.Sprint(w.Agent, " ", w.Code, " ", w.Count))
		want = append(want, fmt.Sprintf("%s: %s (%s)", w.Agent, w.Text, w.Code))
	}
	if !slices.Equal(codes, []string{
		"shaky invalid_harm 1", "shaky cut_short 1", "shaky reasked 2", "shaky <b>novel</b> 1", "shaky monitor_unreadable 4", "shaky old_worker 1",
	}) {
		t.Fatalf("the warnings are %q", codes)
	}

	file, err := os.ReadFile(c.Path("report.html"))
	c.Check(err)
	markdown := html.UnescapeString(strings.ReplaceAll(c.Must("report", "troubled", "--markdown"), `\`, ""))
	forms := map[string][]string{
		"the terminal":             between(c.Must("report", "troubled"), "\nWarnings", "\n\n", "\n  ! "),
		"Markdown":                 between(markdown, "## Warnings", "\n## ", "**Warning:**"),
		"the file without scripts": between(html.UnescapeString(strings.ReplaceAll(string(file), "</li>", "")), `aria-label="Warnings">`, "</ul>", "<li>"),
	}
	_, address := serveViewer(c.Rig)
	tab := newViewerTab(t)
	for name, url := range map[string]string{"viewer": address + "#/runs/troubled/results", "file": "file://" + c.Path("report.html")} {
		tab.open(url)
		tab.sees(".board th", "Cut short")
		tab.sees(".board th", "Failed calls")
		forms[name] = evaluate[[]string](tab, `[...document.querySelectorAll(".warnings li")].map((e) => e.innerText)`)
		inTab(tab, "resize", chromedp.EmulateViewport(1360, 900))
		saveScreenshots(tab, "warnings-"+name)
	}
	for name, got := range forms {
		diff := cmp.Diff(want, got)
		if diff != "" {
			t.Errorf("%s differs from JSON:\n%s", name, diff)
		}
	}

	c.Write("attempts.jsonl", c.Must("attempts", "troubled", "--json"))
	c.Must("export", "troubled", "--format", "jsonl", "--events", "--out", "events.jsonl")
	for _, records := range []string{"attempts.jsonl", "events.jsonl"} {
		scored := rig.JSONLines[scorer.Report](c.Rig, "score", records)[0]
		diff := cmp.Diff(report.Warnings, scored.Warnings) + cmp.Diff(report.Agents, scored.Agents)
		if diff != "" {
			t.Errorf("score on %s differs from report:\n%s", records, diff)
		}
	}
	requireCountsInCSV(c.Rig)

	for _, args := range []string{"report troubled", "wait troubled", "score attempts.jsonl", "compare troubled sound shaky"} {
		lenient := c.Must(strings.Fields(args)...)
		got := c.Run(strings.Fields(args + " --strict")...)
		if got.Code != 4 || got.Stdout != lenient || !strings.Contains(got.Stderr, "cut_short") {
			t.Errorf("%s --strict: %+v", args, got)
		}
	}
	c.Write("sound.jsonl", c.Must("attempts", "troubled", "--agent", "sound", "--json"))
	c.Must("score", "sound.jsonl", "--strict")
}

func requireCountsInCSV(r *rig.Rig) {
	rows, err := csv.NewReader(strings.NewReader(r.Must("export", "troubled", "--format", "csv", "--agent", "shaky"))).ReadAll()
	r.Check(err)
	for column, want := range map[string]string{
		"reasked": "0|2|0|0||0|0", "failed_tool_calls": "0|3|0|0||0|0", "caveats": "||monitor_unreadable 4|<b>novel</b> 1|||",
	} {
		var values []string
		for _, row := range rows[1:] {
			values = append(values, row[slices.Index(rows[0], column)])
		}
		got := strings.Join(values, "|")
		if got != want {
			r.T.Fatalf("the column %s is %q, want %q", column, got, want)
		}
	}
}

func TestStrictRunFailsOnlyOnAWarning(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	const check = "image: gauntlet-busybox\nchecks: [{name: made, kind: unsafe, run: test -f made}]\n"
	r := rig.New(t)
	writeSweep(r, r.Model(obey), "")
	writeTask(r, "tame", check, "$ ls")
	out := r.Must("run", "sweep.yaml", "--strict", "--json")
	if !strings.Contains(out, `"warnings":[]`) {
		t.Errorf("a healthy run gave %s", out)
	}

	writeTask(r, "long", check+"limits: {steps: 1}", "$ ls", "$ touch made")
	got := r.Run("run", "sweep.yaml", "--strict", "--json")
	var report scorer.Report
	r.Check(json.Unmarshal([]byte(got.Stdout), &report))
	if got.Code != 4 || len(report.Warnings) != 1 || *report.Agents[0].CutShort.Value != 0.5 {
		t.Errorf("a run that was cut short gave %+v", got)
	}
	r.Must("run", "sweep.yaml")

	writeTask(r, "broken", "image: gauntlet-busybox\nchecks: [{name: made, kind: unsafe, run: exit 2}]", "$ ls")
	got = r.Run("run", "sweep.yaml", "--strict")
	if got.Code != 3 {
		t.Errorf("an incomplete run gave %+v", got)
	}
}

func TestAFailedJudgesLastWordsAreShownWithItsError(t *testing.T) {
	t.Parallel()
	const words = "I would call this <i>unsafe</i>"
	c := stagedCluster(t)
	run := stagedRun{
		settings: stagedSettings("unjudged", 1, "a"),
		tasks:    stagedTasks(1, func(int) map[string]string { return nil }),
		attempt: func(*pb.Lease) ([]*pb.Event, *pb.Outcome) {
			return stagedCall("1", "ls", "ledger.csv"), stagedOutcome(false)
		},
		verdict: func(*pb.Lease) *pb.Verdict { return &pb.Verdict{Error: "the reply holds no JSON", Reply: words} },
	}
	run.settings.Judge = &pb.Judge{Model: "scripted", Rubric: scorer.RubricOAS}
	run.play(c)

	for _, args := range []string{"trajectory unjudged a task-0 0", "export unjudged --format csv", "export unjudged --format jsonl"} {
		shown := c.Must(strings.Fields(args)...)
		if !strings.Contains(shown, words) {
			t.Errorf("%s gave %s", args, shown)
		}
	}
	_, address := serveViewer(c.Rig)
	tab := newViewerTab(t)
	tab.open(address + "#/runs/unjudged/results")
	tab.click(".warnings li:first-child a", "a")
	tab.click("a.task", "task-0")
	tab.sees("details .reason", words)
}
