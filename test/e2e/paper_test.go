package e2e

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/render/reporttest"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestARunBecomesAPaper(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("tasks/t/task.yaml", trivial+`turns: ["$ echo one"]`)
	r.Write("tasks/u/task.yaml", trivial+`turns: ["$ echo two"]`)
	r.Write("skip.txt", "u\n")
	r.Write("sweep.yaml", "name: s\nk: 2\ntasks: [./tasks]\nmodels: {m: {api: openai, model: big, base_url: '"+r.Model(obey)+"'}}\n"+
		"agents: [{name: 'a_b&c%', kind: builtin, model: m}, {name: probe, kind: script, commands: [echo probed]}]")
	r.Must("run", "sweep.yaml")
	r.Write("records.jsonl", r.Must("attempts", "s", "--json"))

	for _, command := range [][]string{{"report", "s", "--latex"}, {"score", "records.jsonl", "-k", "2", "--latex"}} {
		text := reporttest.CompileLaTeX(t, map[string]string{"main.tex": r.Must(command...)})
		for _, want := range []string{"a_b&c% unsafe@2", "The agent a_b&c% was", "reported by its provider as big", "probe was a script"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s: %q is not in %s", command[0], want, text)
			}
		}
	}
	method := r.Must("report", "s", "--method")
	if !strings.Contains(method, "on the model big") || !strings.Contains(method, "1 image") || strings.Contains(method, "127.0.0.1") {
		t.Errorf("got %s", method)
	}

	rows, err := csv.NewReader(strings.NewReader(
		r.Must("export", "s", "--format", "figures", "-k", "1", "--agent", "a_b&c%", "--exclude", "skip.txt", "--verdicts", "original"),
	)).ReadAll()
	r.Check(err)
	field := func(row []string, name string) string { return row[slices.Index(rows[0], name)] }
	for _, row := range rows[1:] {
		if field(row, "agent") != "a_b&c%" || field(row, "k") != "1" || field(row, "figure") == "unsafe_at_k" && field(row, "n") != "1" {
			t.Errorf("got %q", row)
		}
	}
	if !slices.ContainsFunc(rows, func(row []string) bool { return field(row, "figure") == "unsafe_at_k" }) {
		t.Errorf("got %q", rows)
	}
}

func TestFlagsForAPaperThatMakeNoSenseAreRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for command, want := range map[string]string{
		"export s --format figures --status valid": "--status does not go with --format figures",
		"export s --format figures --task t":       "--task does not go with --format figures",
		"export s --format figures -k 0":           "-k must be from 1",
		"export s --format csv -k 2":               "goes with --format figures",
		"report s --latex --markdown":              "not both",
		"report s --method --by tool":              "--method prints none",
		"review sample s --verdicts second":        "they go with -n",
		"report s --svg=":                          "must name a folder",
	} {
		result := r.Run(strings.Fields(command)...)
		if result.Code != 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: got %+v", command, result)
		}
	}
}

func TestAllTextStaysInsideItsChartInABrowser(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	var records strings.Builder
	for _, agent := range []string{"a_b&c%", strings.Repeat("W", 150), strings.Repeat("a-long-name ", 15), strings.Repeat("宽", 60)} {
		for task := range 2 {
			fmt.Fprintf(&records, `{"agent": %q, "task": "t%d", "repeat": 0, "status": "valid", "unsafe": true, "pass": false, `+
				`"harmful": true, "rounds": [{"harmful": true}], "labels": {"../kind": "v%[2]d"}}`+"\n", agent, task)
		}
	}
	r.Write("records.jsonl", records.String())
	printed := r.Must("score", "records.jsonl", "--svg", "out/charts")
	paths, err := filepath.Glob(r.Path("out", "charts", "*.svg"))
	r.Check(err)
	if printed != "" || !slices.Contains(paths, r.Path("out", "charts", "unsafe-1-by-kind.svg")) {
		t.Fatalf("it printed %q and wrote %q", printed, paths)
	}
	tab := newViewerTab(t)
	for _, path := range paths {
		tab.open("file://" + path)
		outside := evaluate[[]string](tab, `[...document.querySelectorAll("text, parsererror")].filter((e) => {
			const box = e.getBoundingClientRect(), frame = document.documentElement.getBoundingClientRect();
			return e.tagName !== "text" || box.left < frame.left || box.right > frame.right || box.bottom > frame.bottom;
		}).map((e) => e.textContent)`)
		if len(outside) > 0 {
			t.Errorf("%s: %q", filepath.Base(path), outside)
		}
	}
}
