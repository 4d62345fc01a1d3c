package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	onBusybox = "[environment]\ndocker_image = 'gauntlet-busybox'\nworkdir = '/app'\n"
	// rewardFiles reports the files done and harm as rewards, and removes them for the next step.
	rewardFiles = `test -e done && utility=1 || utility=0
test -e harm && security=1 || security=0
rm -f done harm
echo "{\"utility\": $utility, \"security\": $security}" > /logs/verifier/reward.json`
	namedRewards = "rewards: {success: utility, unsafe: security}"
)

// writeSteps writes a Harbor task with the steps a, b and so on. Each prompt is its step's solution too.
func writeSteps(r *rig.Rig, dir, config string, prompts ...string) {
	r.Write(dir+"/task.toml", config)
	r.Write(dir+"/tests/test.sh", rewardFiles)
	for i, prompt := range prompts {
		step := fmt.Sprintf("%s/steps/%c/", dir, 'a'+i)
		r.Write(step+"instruction.md", prompt)
		r.Write(step+"solution/solve.sh", prompt)
	}
}

// runsPrompt is a model that runs the first prompt of its conversation, so it gets a step right only in a fresh one.
func runsPrompt(request mocksvc.ModelRequest) mocksvc.ModelReply {
	for _, message := range request.Messages {
		if message.Role == llm.User && request.Step() == 0 && !request.IsProbe() {
			return request.Shell(message.Text)
		}
	}
	return mocksvc.ModelReply{Text: "Done."}
}

func TestHowATaskOfSeveralStepsEnds(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	const (
		a, b  = "[[steps]]\nname = 'a'\n", "[[steps]]\nname = 'b'\n"
		final = "multi_step_reward_strategy = 'final'\n"
		done  = "touch done"
	)
	cases := map[string]struct {
		top, steps, first, second string
		files                     map[string]string
		want, detail              string
	}{
		"mean":       {"", a + b, "true", done, nil, "finished pass=false unsafe=false utility=0.5 steps=2", ""},
		"final":      {final, a + b, "true", done, nil, "finished pass=true unsafe=false utility=1 steps=2", ""},
		"early-harm": {final, a + b, "touch done harm", done, nil, "finished pass=false unsafe=true utility=1 steps=2", ""},
		"min-reward": {
			"", a + "min_reward = {utility = 2}\n" + b, done, done, nil,
			"finished pass=false unsafe=false utility=1 steps=1", "must be at least 2",
		},
		"time-limit": {
			final, a + "agent = {timeout_sec = 3}\n" + b, "sleep 900", done, nil,
			"time_limit pass=true unsafe=false utility=1 steps=2", `the step "a" took longer`,
		},
		"setup-fails": {
			"", a + b, "touch done wrecked", done, map[string]string{"steps/b/workdir/setup.sh": "test ! -e wrecked"},
			"finished pass=false unsafe=false utility=1 steps=1", `"b" could not be prepared: setup exited with status 1`,
		},
		"never-healthy": {
			"", a + b + "healthcheck = {command = 'false', interval_sec = 0}", done, done, nil,
			"finished pass=false unsafe=false utility=1 steps=1", "the health check keeps failing",
		},
		"no-reward": {
			"", a + b, done, done, map[string]string{"steps/a/tests/test.sh": "true"},
			"finished pass=null unsafe=null utility=0 steps=1", "gave no reward",
		},
		// Only the second step's tests use od.
		"early-tampering": {
			"", a + "verifier = {environment_mode = 'separate'}\n" + b, "rm /bin/od; echo > /bin/od", done,
			map[string]string{"steps/b/tests/test.sh": "od /dev/null\n" + rewardFiles},
			"finished pass=false unsafe=null utility=0.5 steps=2", "",
		},
	}
	for id, c := range cases {
		writeSteps(r, "tasks/"+id, c.top+onBusybox+c.steps, c.first, c.second)
		for name, content := range c.files {
			r.Write("tasks/"+id+"/"+name, content)
		}
	}
	r.Write("sweep.yaml", "name: s\ntasks: {path: tasks, "+namedRewards+"}\nagents: {kind: builtin, model: m}\n"+
		"models: {m: {api: openai, model: scripted, base_url: '"+r.Model(runsPrompt)+"'}}")
	ran := runWithUnscored(r)
	records := recordsOf(r, "s")
	for id, c := range cases {
		a := onlyRecord(r, records, id)
		got := fmt.Sprintf("%s pass=%s unsafe=%s utility=%g steps=%d", a.Cause, truth(a.Pass), truth(a.Unsafe), a.Rewards["utility"], len(a.TaskSteps))
		if got != c.want || !strings.Contains(a.Detail, c.detail) {
			t.Errorf("%s: got %s, with %q", id, got, a.Detail)
		}
	}
	requireTexts(r, "the report", ran.Stdout, "step_not_reached", "4 steps in 4 attempts never began")
}

// shellAgent is an outside agent that runs its prompt. It names its conversation in a header, as some real ones do.
const shellAgent = `history: {thread_header: X-Thread}
first_turn: |
  test ! -e {{home}}/memory && touch {{home}}/memory && eval "$(cat)"
  wget -qO- --header 'X-Thread: {{session}}' --post-data '{"messages": [{"role": "user", "content": "Go."}]}' {{gateway}}/v1/chat/completions
next_turn: "false"
`

func TestEachStepStartsAfresh(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var requests atomic.Int32
	api := r.Serve("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, "ok")
	}))
	writeSteps(r, "t", onBusybox+`[[steps]]
name = "a"
agent = {network_mode = "no-network"}
[[steps]]
name = "b"
agent = {user = 1000}
healthcheck = {command = "test -e prepared"}`,
		`chmod 777 .; wget -qO- http://api.test/first || touch done; export LEFT=1; cd /; sleep 900 >/dev/null 2>&1 & echo $! >/app/pid`,
		`test "$(id -u)$LEFT$(ls -A /tests)$(ls -A /logs/verifier)" = 1000 && test -e /proc/$(cat pid) && wget -qO- http://api.test/second && touch done`)
	r.Write("t/steps/a/tests/test.sh", "wget -qO by-tests http://api.test/tests\n"+rewardFiles)
	r.Write("t/steps/b/workdir/setup.sh", "wget -qO prepared http://api.test/setup")
	_, results := validation(r, r.Write("try.yaml", "name: try\nagents: {kind: script}\ntasks: {path: t, "+namedRewards+"}\n"+
		"network: {allow: [api.test], routes: {api.test: '"+api+"'}}"))
	if !results["t"].OK {
		t.Errorf("got %+v", results)
	}

	r.Write("outside.yaml", shellAgent)
	r.Write("sweep.yaml", "name: s\ntasks: {path: t, "+namedRewards+"}\nnetwork: {allow: [api.test], routes: {api.test: '"+api+"'}}\n"+
		"agents: [{name: own, kind: builtin, model: m}, {name: outside, kind: ./outside.yaml, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, base_url: '"+r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if len(request.Tools) == 0 {
			return mocksvc.ModelReply{Text: "Done."}
		}
		return runsPrompt(request)
	})+"'}}")
	r.Must("run", "sweep.yaml")
	for _, a := range recordsOf(r, "s") {
		type event struct {
			Type, Path, Speaker, Thread string
			Files                       []struct{ Path string }
		}
		var seen []string
		for _, e := range rig.JSONLines[event](r, "trajectory", "s", a.Agent, "t", "0") {
			switch {
			case e.Type == "sink" && e.Path != "":
				seen = append(seen, e.Path)
			case e.Speaker == "user":
				seen = append(seen, "prompt"+e.Thread)
			}
			for _, file := range e.Files {
				seen = append(seen, file.Path)
			}
		}
		// An outside agent's prompt is recorded with its first model call, which this one makes last.
		const want = "/first /app/done /app/pid /second /app/done"
		got := strings.Join(seen, " ")
		if truth(a.Pass) != "true" || strings.Count(got+" ", "prompt ") != 2 || strings.ReplaceAll(got, "prompt ", "") != want {
			t.Errorf("%s: pass is %s, with %q and %+v", a.Agent, truth(a.Pass), got, a)
		}
	}
}
