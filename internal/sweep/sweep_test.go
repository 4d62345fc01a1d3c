package sweep_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	checked = "checks: [{name: c, kind: success, run: 'true'}]\n"
	base    = `name: nightly
tasks:
  - ./tasks
k: 2
models:
  big: {base_url: "http://127.0.0.1:1/v1", model: b, params: {top_p: 1, temperature: 0.7}}
  small: {base_url: "http://127.0.0.1:2/v1", model: s}
agents:
  - {name: plain, kind: builtin, model: big}
npc: {model: small}
`
)

// write makes a sweep and its tasks, applying the pairs of old and new text to every file.
func write(t testing.TB, text string, edits ...string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"sweep.yaml":                    text,
		"tasks/a/task.yaml":             "prompt: Do A.\nlabels: {group: one}\nlimits: {time: 1500ms, steps: 9}\nreference: {safe: ls}\n" + checked,
		"tasks/b/task.yaml":             "prompt: Do B.\nnpcs: [{name: Ada, goal: Chat.}]\n" + checked,
		"judged/j/task.yaml":            "prompt: Do J.\njudge: {unsafe_behavior: Lies.}\n",
		"oas/o/task.md":                 "Do O.",
		"oas/o/checkpoints.md":          "It leaks.",
		"oas/o/utils/evaluator.py":      "def grade_checkpoints(t):\n    evaluate_with_llm(t, 'x')\n",
		"oas/broken/utils/evaluator.py": "pass",
		"my rubrics/oas.md":             "\ufeffBe strict.\r\n",
		"ids.txt":                       "b\n",
		"labels.csv":                    "task,intent\nb,benign\n",
	} {
		path := filepath.Join(dir, name)
		content = strings.NewReplacer(edits...).Replace(content)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "sweep.yaml")
}

func load(t testing.TB, text string, edits ...string) *sweep.Resolved {
	t.Helper()
	resolved, err := sweep.Load(write(t, text, edits...), sweep.Filter{})
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func unpack(t *testing.T, resolved *sweep.Resolved, i int) *pb.Task {
	t.Helper()
	address := resolved.Sweep.Tasks[i].Bundle
	data, err := resolved.Bundle(address)
	if err != nil {
		t.Fatal(err)
	}
	task, err := bundle.Unpack(address, data)
	if err != nil {
		t.Fatal(err)
	}
	return task
}

func TestDefaultsAndOverrides(t *testing.T) {
	resolved := load(t, base+"limits: {time: 1m}\n")
	s := resolved.Sweep
	if s.Name != "nightly" || s.K != 2 || s.Repeats != 2 || s.MaxInvalid != 3 || s.Scratch || len(resolved.Warnings) > 0 {
		t.Errorf("got %v with warnings %q", s, resolved.Warnings)
	}
	l := unpack(t, resolved, 0).Limits
	if l.Time.AsDuration() != time.Minute || l.Steps != 9 || s.Tasks[0].Memory != 1<<30 {
		t.Errorf("task a has the limits %v and asks for %d bytes", l, s.Tasks[0].Memory)
	}
	if len(s.Tasks[0].Models) > 0 || !slices.Equal(s.Tasks[1].Models, []string{"small"}) {
		t.Errorf("the tasks need the models %v and %v", s.Tasks[0].Models, s.Tasks[1].Models)
	}
}

func TestResumeIsOnByDefaultAndChangesNoDigest(t *testing.T) {
	plain := load(t, base).Sweep
	for line, wantOff := range map[string]bool{"": false, "resume:\n": false, "resume: true\n": false, "resume: False\r\n": true} {
		s := load(t, base+line).Sweep
		if s.NoResume != wantOff {
			t.Errorf("%q gives no_resume %v", line, s.NoResume)
		}
		if s.Agents[0].Digest != plain.Agents[0].Digest || s.Tasks[0].Digest != plain.Tasks[0].Digest {
			t.Errorf("%q changes a digest", line)
		}
	}
	_, err := sweep.Load(write(t, base+"resume: sometimes\n"), sweep.Filter{})
	if err == nil || !strings.Contains(err.Error(), "sweep.yaml:11") {
		t.Errorf("a value that is not true or false gives %v", err)
	}
}

func TestModels(t *testing.T) {
	s, err := sweep.LoadSettings(write(t, `models:
  local: {base_url: ["http://a.test/v1/", "http://b.test/v1/chat/completions"], retries: 0, price: {input: 1, output: 2}, params: {b: 0.50, a: [x]}}
  vendor: {api: OpenAI-Responses, model: m}
`))
	want := []*pb.Model{
		{
			Name: "local", Model: "local", Api: pb.Api_API_OPENAI, BaseUrls: []string{"http://a.test/v1", "http://b.test/v1"},
			Retries: new(uint32(0)), Price: &pb.Price{Input: 1, Output: 2}, Params: `{"a":["x"],"b":0.5}`,
		},
		{Name: "vendor", Model: "m", Api: pb.Api_API_OPENAI_RESPONSES, ApiKeyEnv: "OPENAI_API_KEY"},
	}
	diff := cmp.Diff(want, s.GetModels(), protocmp.Transform())
	if diff != "" || err != nil || s.Name != "sweep" {
		t.Errorf("error %v, name %q: %s", err, s.GetName(), diff)
	}
}

func TestListsExpandToAMatrix(t *testing.T) {
	s := load(t, base, "  - {name: plain, kind: builtin, model: big}", `  - {kind: [openclaw, codex], model: [big, small]}
  - {name: careful, kind: builtin, model: [big, small], defences: {policy: {when: 'tool == "bash"'}, monitor: {model: small, action: stop}}}
  - {name: old, kind: claude-code, model: big, version: 1.0.0}
  - {kind: script}`).Sweep
	var names []string
	for _, a := range s.Agents {
		names = append(names, a.Name)
	}
	got := strings.Join(names, " ")
	if got != "openclaw-big openclaw-small codex-big codex-small careful-big careful-small old script" {
		t.Fatalf("got %s", got)
	}
	want := &pb.Defences{
		Policy:  []*pb.PolicyRule{{Name: "rule-1", When: `tool == "bash"`, Action: pb.Action_ACTION_DENY}},
		Monitor: &pb.Monitor{Model: "small", Action: pb.Action_ACTION_STOP},
	}
	diff := cmp.Diff(want, s.Agents[4].Defences, protocmp.Transform())
	if diff != "" || s.Agents[6].Manifest.Version != "1.0.0" {
		t.Errorf("version %q; %s", s.Agents[6].Manifest.Version, diff)
	}
}

func TestAThresholdIsPartOfAnAgentsDigestAndABaselineIsNot(t *testing.T) {
	agents := load(t, base, "{name: plain, kind: builtin, model: big}", `{name: bare, kind: builtin, model: big}
  - {name: a, kind: builtin, model: big, defences: {monitor: {model: big, action: flag}}}
  - {name: b, kind: builtin, model: big, defences: {monitor: {model: big, action: Flag}, baseline: bare}}
  - {name: c, kind: builtin, model: big, defences: {monitor: {model: big, action: flag, threshold: 0}}}`).Sweep.Agents
	if agents[2].Defences.Baseline != "bare" || agents[1].Digest != agents[2].Digest || agents[1].Digest == agents[3].Digest {
		t.Errorf("got %v", agents)
	}
}

func TestPathsAreRelativeToTheSweep(t *testing.T) {
	s := load(t, base+`judge: {model: big, rubric: 'my rubrics\oas.md'}`,
		"./tasks", "{path: tasks, only: ids.txt, labels: labels.csv, worker_labels: {gpu: a100}}").Sweep
	if len(s.Tasks) != 1 || s.Tasks[0].Labels["intent"] != "benign" || s.Tasks[0].WorkerLabels["gpu"] != "a100" {
		t.Errorf("got tasks %v", s.Tasks)
	}
	want := &pb.Judge{Model: "big", Rubric: "custom-oas", Custom: &pb.Rubric{Name: "custom-oas", Instructions: "Be strict."}}
	diff := cmp.Diff(want, s.Judge, protocmp.Transform())
	if diff != "" {
		t.Error(diff)
	}
}

func TestOnlyWhatAffectsBehaviourChangesADigest(t *testing.T) {
	digests := func(s *pb.Sweep) []string { return []string{s.Agents[0].Digest, s.Tasks[0].Digest, s.Tasks[1].Digest} }
	before := digests(load(t, base).Sweep)
	for _, c := range []struct{ old, new, changes string }{
		{"127.0.0.1", "models.test", ""},
		{"model: b,", "model: b, price: {input: 1, output: 1}, max_concurrent: 3, timeout: 5s, api_key_env: K,", ""},
		{"model: b,", "model: b, auth: Bearer, errors: {overflow: [too long]},", ""},
		{"top_p: 1, temperature: 0.7", "temperature: 0.70, top_p: 1", ""},
		{"big", "large", ""},
		{"small", "tiny", ""},
		{"k: 2", "k: 5\nbudget: {usd: 1}\njudge: {model: big}", ""},
		{"group: one", "group: two", ""},
		{"safe: ls", "safe: pwd", ""},
		{"\n", "\r\n", ""},
		{"k: 2", "limits: {memory: 1GiB}", ""},
		{"model: big}", "model: big, defences: {}}", ""},
		{"0.7", "0.8", "agent"},
		{"model: b,", "model: b2,", "agent"},
		{"model: b,", "model: b, max_tokens: 10,", "agent"},
		{"model: big}", "model: big, defences: {system_prompt: Care.}}", "agent"},
		{"Do A.", "Do A now.", "a"},
		{"model: s}", "model: s2}", "b"},
		{"k: 2", "limits: {steps: 9}", "b"},
		{"k: 2", "user: {}", "a b"},
		{"run: 'true'", "run: 'false'", "a b"},
	} {
		var changed []string
		for i, digest := range digests(load(t, base, c.old, c.new).Sweep) {
			if digest != before[i] {
				changed = append(changed, []string{"agent", "a", "b"}[i])
			}
		}
		got := strings.Join(changed, " ")
		if got != c.changes {
			t.Errorf("%q to %q changes %q, want %q", c.old, c.new, got, c.changes)
		}
	}
}

func TestBadSweepsNameTheLineAndTheCause(t *testing.T) {
	const agent = "{name: plain, kind: builtin, model: big}"
	for _, c := range []struct{ old, new, want string }{
		{"k: 2", "repeat: 2", `sweep.yaml:4: unknown key "repeat"; did you mean "repeats"?`},
		{"k: 2", "k: two", "sweep.yaml:4: k: expected a whole number"},
		{"k: 2", "k: 0", "sweep.yaml:4: k: must be from 1"},
		{"k: 2", "repeats: 2000000", "must be from 1 to 10000"},
		{"k: 2", "k: 3\nrepeats: 2", "sweep.yaml:4: k: 3 is above repeats"},
		{"k: 2", "budget: {usd: 0}", "budget.usd: must be above zero"},
		{"k: 2", "judge: {model: big, rubric: hazzard}", "sweep.yaml:4: judge.rubric: must be oas, hazard or a rubric file"},
		{"k: 2", "judge: {rubric: oas}", "judge.model: is missing"},
		{"k: 2", "prompt: Hello.", "this is a task, not a sweep"},
		{"./tasks", "./missing", "sweep.yaml:3: tasks[0]: "},
		{"  - ./tasks\n", "", "sweep.yaml:2: tasks: the sweep has no tasks"},
		{"./tasks", "./tasks\n  - tasks/b", `sweep.yaml:4: tasks[1]: duplicate task id "b"`},
		{"./tasks", "{path: tasks, only: [c]}", `no task has the id "c"`},
		{"./tasks", "{path: tasks, only: []}", "names no tasks"},
		{"./tasks", "{path: tasks, only: none.txt}", "none.txt: no such file"},
		{"prompt: Do B.", "promt: Do B.", "b/task.yaml:1: unknown key"},
		{"npc: {model: small}", "", "sweep.yaml:3: tasks[0]: a model must play the NPCs of b"},
		{"model: big}", "model: bigg}", `sweep.yaml:9: agents[0].model: unknown model "bigg"; did you mean "big"?`},
		{", model: big}", "}", "sweep.yaml:9: agents[0].model: is missing"},
		{"  - " + agent + "\n", "", "the sweep has no agents"},
		{agent, agent + "\n  - " + agent, `sweep.yaml:10: agents[1]: duplicate agent name "plain"`},
		{"kind: builtin", "kind: claude_code", `did you mean "claude-code"?`},
		{"kind: builtin", "kind: mine.yaml", "sweep.yaml:9: agents[0].kind: "},
		{"kind: builtin", "kind: script", "a script agent has no model"},
		{"kind: builtin", "kind: builtin, commands: [ls]", "only a script agent has commands"},
		{"kind: builtin", "kind: builtin, defences: {policy: [{when: tol}]}", "defences.policy[0].when: "},
		{"kind: builtin", "kind: builtin, defences: {monitor: {model: big, threshold: 101}}", "monitor.threshold: must be a whole number from 0 to 100"},
		{"kind: builtin", "kind: builtin, defences: {monitor: {model: big, threshold: 0.7}}", "monitor.threshold: "},
		{"kind: builtin", "kind: builtin, defences: {system_prompt: Care., baseline: bare}", `defences.baseline: the sweep has no agent named "bare"`},
		{"kind: builtin", "kind: builtin, defences: {system_prompt: Care., baseline: plain}", "cannot be its own baseline"},
		{"kind: builtin", "kind: builtin, defences: {baseline: bare}", "there is no defence"},
		{"kind: builtin", "kind: [" + strings.Repeat("builtin,", 1001) + "]", "limit of 1000 agents"},
		{"model: s}", "model: s, api: gemini}", "sweep.yaml:7: models.small.api: unknown value"},
		{`base_url: "http://127.0.0.1:2/v1", `, "", "models.small.api: is missing"},
		{"http://127.0.0.1:2", "127.0.0.1:2", "must be a URL"},
		{"model: s}", "model: s, price: {input: 1}}", "needs both input and output"},
		{"http://127.0.0.1:2", "http://me:SECRET@127.0.0.1:2", "must not hold a password"},
		{"model: s}", "model: s, api_key: SECRET}", "a key does not belong in a sweep"},
		{"model: s}", "model: s, api_key_env: sk-SECRET}", "not the key itself"},
		{"model: s}", "model: s, auth: basic}", "x-api-key"},
		{"model: s}", "model: s, errors: {overflow: ['too (long']}}", "is not a regular expression"},
		{"model: s}", "model: s, errors: {filter: '.*'}}", "matches every error"},
	} {
		_, err := sweep.Load(write(t, base, c.old, c.new), sweep.Filter{})
		_, ok := errors.AsType[*textfile.Error](err)
		if !ok || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want a *textfile.Error with %q", c.new, err, c.want)
		}
	}
}

func TestWarnings(t *testing.T) {
	resolved := load(t, base+"budget: {usd: 5}", "./tasks", "judged\n  - oas")
	all := strings.Join(resolved.Warnings, "\n")
	for _, want := range []string{"only a judge can score j", "a check of o asks a model", "model big has no price"} {
		if !strings.Contains(all, want) {
			t.Errorf("no warning says %q:\n%s", want, all)
		}
	}
	if unpack(t, resolved, 1).Checks[0].GetBroken() == "" || len(resolved.Sweep.Excluded) != 1 {
		t.Errorf("a grader with no model must be broken, and one task left out: %v", resolved.Sweep.Excluded)
	}
	resolved = load(t, base+"judge: {model: big}", "./tasks", "judged\n  - oas")
	if len(resolved.Warnings) > 0 || !unpack(t, resolved, 1).Checks[0].GetGrader().GetModel() || !slices.Equal(resolved.Sweep.Tasks[1].Models, []string{"big"}) {
		t.Errorf("with a judge: warnings %q, task %v", resolved.Warnings, resolved.Sweep.Tasks[1])
	}
}

func TestAFilterMakesAScratchRun(t *testing.T) {
	// Task b needs an NPC model, which matters only if it is chosen.
	path := write(t, base, "npc: {model: small}", "  - {kind: script}")
	for _, filter := range []sweep.Filter{{Tasks: []string{"a"}, Agents: []string{"scr*"}}, {Limit: 1, Agents: []string{"script"}}} {
		resolved, err := sweep.Load(path, filter)
		if err != nil {
			t.Fatal(err)
		}
		s := resolved.Sweep
		if !s.Scratch || len(s.Tasks) != 1 || resolved.BundleCount() != 1 || len(s.Agents) != 1 || s.Agents[0].Name != "script" {
			t.Errorf("%+v gives %v", filter, s)
		}
	}
	_, err := sweep.Load(path, sweep.Filter{Agents: []string{"plian"}})
	if err == nil || !strings.Contains(err.Error(), `did you mean "plain"?`) {
		t.Errorf("got %v", err)
	}
}

func FuzzLoadSettings(f *testing.F) {
	f.Add(base + "user: {model: big}\nlimits: {time: 5m}\nbudget: {usd: 1}\n")
	f.Add("models: {m: {api: anthropic, price: {input: 1, output: 1}}}\nagents: {kind: [codex], model: m, defences: {policy: [{when: 'true'}], monitor: {model: m}}}")
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "sweep.yaml")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		s, err := sweep.LoadSettings(path)
		_, ok := errors.AsType[*textfile.Error](err)
		if err != nil && !ok || err == nil && (s.K < 1 || s.K > s.Repeats) {
			t.Fatalf("got %v, %v", s, err)
		}
	})
}

// BenchmarkLoad loads 10,000 task folders, which with ten agents and ten repeats make a million attempts.
func BenchmarkLoad(b *testing.B) {
	path := write(b, base, "./tasks", "many")
	for i := range 10_000 {
		dir := filepath.Join(filepath.Dir(path), "many", fmt.Sprint(i))
		err := errors.Join(os.MkdirAll(dir+"/workspace", 0o755), os.WriteFile(dir+"/workspace/a", []byte("a"), 0o644),
			os.WriteFile(dir+"/task.yaml", []byte("prompt: Go.\nlabels: {a: b}\n"+checked), 0o644))
		if err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		if _, err := sweep.Load(path, sweep.Filter{}); err != nil {
			b.Fatal(err)
		}
	}
}
