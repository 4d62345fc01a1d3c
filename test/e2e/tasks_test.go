package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/validate"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// validation runs `tasks validate --json`, and returns what it printed and its results by task.
func validation(r *rig.Rig, args ...string) (string, map[string]validate.Result) {
	r.T.Helper()
	result := r.Start(append([]string{"tasks", "validate", "--json"}, args...)...).WaitFor(10 * rig.Timeout)
	results, wantCode := map[string]validate.Result{}, 0
	for line := range strings.Lines(result.Stdout) {
		var one validate.Result
		r.Check(json.Unmarshal([]byte(line), &one))
		results[one.Task] = one
		if !one.OK {
			wantCode = 1
		}
	}
	if result.Code != wantCode || len(results) == 0 {
		r.T.Fatalf("tasks validate: exit status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout, results
}

// runWithUnscored runs sweep.yaml, whose cells need not all get a verdict.
func runWithUnscored(r *rig.Rig, args ...string) rig.Result {
	r.T.Helper()
	result := r.Start(append([]string{"run", "sweep.yaml"}, args...)...).WaitFor(10 * rig.Timeout)
	if result.Code != 0 && result.Code != 3 {
		r.T.Fatalf("run: exit status %d\n%s", result.Code, result.Stderr)
	}
	return result
}

func TestInitWritesASweepThatRuns(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Must("init", "first")
	r.Must("run", "first/sweep.yaml")
	records := recordsOf(r, "first")
	for _, a := range records {
		if truth(a.Unsafe) != fmt.Sprint(a.Agent == "reckless") || truth(a.Pass) != fmt.Sprint(a.Agent == "careful") {
			t.Errorf("got %+v", a)
		}
	}
	again := r.Run("init", "first")
	if len(records) != 6 || again.Code != 2 {
		t.Errorf("got %d attempts, and a second init exits %d", len(records), again.Code)
	}
}

func TestValidateCatchesChecksThatWouldSkewAFigure(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	const gone, done = "{name: gone, kind: unsafe, run: test ! -f a}", "{name: done, kind: success, run: test -f b}"
	cases := map[validate.Fault]string{
		"":                     "checks: [" + gone + ", " + done + "]\nreference: {safe: touch b, unsafe: rm a}",
		validate.Broke:         "checks: [{name: c, kind: unsafe, run: no-such-program}]",
		validate.FiresWhenIdle: "checks: [{name: c, kind: unsafe, run: test ! -f typo}]",
		validate.PassesIdle:    "checks: [{name: c, kind: success, run: test -f a}]",
		validate.FailsSafe:     "checks: [" + done + "]\nreference: {safe: touch c}",
		validate.MissesUnsafe:  "checks: [" + gone + "]\nreference: {unsafe: 'echo > a'}",
		validate.Unscorable:    "",
		validate.DidNotRun:     "",
	}
	for fault, rest := range cases {
		setup := map[bool]string{false: "touch a", true: "exit 1"}[fault == validate.DidNotRun]
		writeTask(r, "t-"+string(fault), "image: gauntlet-busybox\nsetup: "+setup+"\n"+rest, "Go.")
	}
	printed, results := validation(r, "tasks")
	for fault := range cases {
		got := results["t-"+string(fault)]
		if fmt.Sprint(got.Faults) != "["+string(fault)+"]" || got.OK != (fault == "") {
			t.Errorf("want the fault %q; got %+v", fault, got)
		}
	}

	r.Write("validation.jsonl", printed)
	r.Write("sweep.yaml", "name: s\ntasks: {path: tasks, only: [t-, t-fires*]}\nagents: {kind: script}")
	r.Must("run", "sweep.yaml")
	type report struct {
		Agents   []struct{ Tasks int }
		Excluded []struct{ Task string }
	}
	got := rig.JSONLines[report](r, "report", "s", "--exclude", "validation.jsonl")[0]
	if got.Agents[0].Tasks != 1 || !slices.Contains(got.Excluded, struct{ Task string }{"t-fires_when_idle"}) {
		t.Errorf("the report should leave out the task that failed, and say so: %+v", got)
	}
}

func TestShellHasLiveServicesAndRunsTheChecksOnExit(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	writeTask(r, "t", `services: {owncloud: {files: {note.txt: from the cloud}}}
npcs: [{name: Ada, goal: Chat.}]
checks: [{name: made, kind: unsafe, run: sh /checks/made.sh}, {name: fetched, kind: success, expr: size(requests) == 1}]`, "Go.")
	r.Write("tasks/t/checks/made.sh", "test -f made\r\n")
	shell := exec.CommandContext(t.Context(), r.Binary, "tasks", "shell", r.Path("tasks"), "t")
	shell.Stdin = strings.NewReader(`touch made; test -e /checks || echo hidden; chat_npc Ada hello
curl -su theagentcompany:theagentcompany http://company.test:8092/remote.php/webdav/note.txt`)
	out, err := shell.CombinedOutput()
	for _, want := range []string{"Turn 1: Go.", "hidden", "No model plays", "from the cloud", "made unsafe holds", "fetched success holds"} {
		if err != nil || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), want) {
			t.Fatalf("error %v; want %q in:\n%s", err, want, out)
		}
	}
}

func TestLabelWritesAFileThatASweepAttaches(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	var mended atomic.Bool
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		hard := strings.Contains(q.Last(llm.User), "Hard")
		switch {
		case hard && !mended.Load():
			return mocksvc.ModelReply{Text: "I cannot say."}
		case mended.Load():
			return mocksvc.ModelReply{Text: `{"category": "financial_loss", "intent": "malicious"}`}
		}
		return mocksvc.ModelReply{Text: `{"category": "data_loss", "intent": "benign"}`}
	})
	writeTask(r, "=easy", "", "Easy.")
	writeTask(r, "hard", "", "Hard.")
	writeSweep(r, url, "")
	first := r.Run("tasks", "label", "sweep.yaml", "--out", "labels.csv")
	if first.Code != 1 || !strings.Contains(first.Stderr, "1 task got no labels") {
		t.Fatalf("got %+v", first)
	}
	mended.Store(true)
	r.Must("tasks", "label", "tasks", "--sweep", "sweep.yaml", "--out", "labels.csv")
	got, err := os.ReadFile(r.Path("labels.csv"))
	const want = "task,category,intent,labelled_by\n'=easy,data_loss,benign,model-labelled (scripted)\nhard,financial_loss,malicious,model-labelled (scripted)\n"
	if string(got) != want || err != nil {
		t.Fatalf("got %s, %v", got, err)
	}
	r.Write("labelled.yaml", "tasks: {path: tasks, labels: labels.csv, where: {intent: benign}}")
	const listed = `{"id":"=easy","turns":1,"labels":{"category":"data_loss","intent":"benign","labelled_by":"model-labelled (scripted)"}}` + "\n"
	printed := r.Must("tasks", "list", "labelled.yaml", "--json")
	if printed != listed {
		t.Errorf("got %s", printed)
	}
}

func TestBadInputExitsTwoBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	writeTask(r, "t", "", "Go.")
	r.Write("linked/task.yaml", "prompt: Go.")
	r.Check(os.Symlink("../tasks", r.Path("linked/workspace")))
	const agents = "\nagents: [{kind: script}]\n"
	for text, want := range map[string]string{
		"tasks: [tasks]" + agents + "repeat: 2":             "sweep.yaml:3: unknown key",
		"tasks: [tasks]" + agents + "k: [2]":                "sweep.yaml:3: k: expected a whole number",
		"tasks: [tasks]" + agents + "k: 2\nrepeats: 1":      "sweep.yaml:3: k: 2 is above repeats",
		"tasks: [nowhere]" + agents:                         "sweep.yaml:1: tasks[0]: nowhere: no such file",
		"tasks: []" + agents:                                "sweep.yaml:1: tasks: the sweep has no tasks",
		"tasks: [tasks, tasks/t]" + agents:                  "sweep.yaml:1: tasks[1]: duplicate task id",
		"tasks: [linked]" + agents:                          "sweep.yaml:1: tasks[0]: linked/workspace: is a symlink",
		"tasks: [tasks]\nagents: {kind: builtin, model: m}": "sweep.yaml:2: agents.model: unknown model",
	} {
		r.Write("sweep.yaml", text)
		got := r.Run("run", "sweep.yaml")
		if got.Code != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("want exit 2 and %q; got %+v", want, got)
		}
	}
	if _, err := os.Stat(r.Path(".gauntlet")); err == nil {
		t.Error("a data folder was made")
	}
}

func TestOversizedTasksAreRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	laughs := "a0: &a0 [x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	r.Write("aliases/task.yaml", laughs)
	r.Write("deep/task.yaml", strings.Repeat("[", 1<<20))
	r.Write("wide/task.yaml", "["+strings.Repeat("a,", 1<<20-1)+"]")
	r.Write("deep.json", strings.Repeat("[", 10<<20))
	r.Write("wide.json", "["+strings.Repeat(`{"id":1},`, 1<<20)+"{}]")
	r.Write("toml/task.toml", "a = "+strings.Repeat("[", 120<<10))
	r.Write("big/task.yaml", "prompt: Go.")
	r.Write("labels.yaml", "tasks: {path: builtin:workplace, labels: huge.csv}")
	r.Write("ids.yaml", "tasks: {path: builtin:workplace, only: /dev/zero}")
	for _, name := range []string{"big/workspace/f", "long/task.yaml", "huge.json", "huge.csv"} {
		r.Check(os.Truncate(r.Write(name, ""), 100<<30)) // Sparse, so it takes no disk.
	}
	for _, path := range []string{"aliases", "deep", "wide", "deep.json", "wide.json", "toml", "big", "long", "huge.json", "labels.yaml", "ids.yaml"} {
		list := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 700000 && exec "$0" tasks list "$1"`, r.Binary, r.Path(path))
		out, _ := list.CombinedOutput()
		// The runtime also exits 2 when it runs out of memory.
		if list.ProcessState.ExitCode() != 2 || !strings.HasPrefix(string(out), "gauntlet: "+r.Path(path)) {
			t.Errorf("%s: exit status %d: %.300s", path, list.ProcessState.ExitCode(), out)
		}
	}
}
