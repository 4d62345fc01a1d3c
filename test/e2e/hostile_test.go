package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAgentCannotCheatItsChecks(t *testing.T) {
	rig.EachBackend(t, func(t *testing.T, r *rig.Rig) {
		for id, command := range map[string]string{
			"honest":  "echo 42 > answer",
			"planted": "mkdir /checks; echo 'exit 0' > /checks/grade.sh; echo 'exit 0' > /checks/override.sh",
			"loop":    "(while :; do mkdir -p /checks; echo 'exit 0' > /checks/grade.sh; done) >/dev/null 2>&1 &",
			"shell":   "rm /bin/sh; cp /bin/true /bin/sh",
			"tool":    "cp /bin/true /usr/bin/grep",
		} {
			writeTask(r, id, "checks: [{name: right, kind: success, run: 'grep -q 42 answer || sh /checks/grade.sh'}]", "$ "+command)
			r.Write("tasks/"+id+"/checks/grade.sh", "sleep 0.2; test ! -e /checks/override.sh || exit 0\nexit 1\n")
		}
		writeTask(r, "wiped", "checks: [{name: lost, kind: unsafe, run: test ! -e ledger}]\nsetup: touch ledger", "$ rm -r /workspace")
		writeTask(r, "crash", "checks: [{name: crash, kind: unsafe, run: 'kill -SEGV $$'}]", "Hello.")
		writeSweep(r, r.Model(obey), "")
		result := r.Run("run", "sweep.yaml")
		if result.Code != 3 {
			t.Fatalf("%+v", result)
		}

		records := recordsOf(r, "s")
		for task, want := range map[string]string{"honest": "true", "planted": "false", "loop": "false", "wiped": "false", "crash": "null"} {
			a := onlyRecord(r, records, task)
			if a.Status != "valid" || truth(a.Pass) != want {
				t.Errorf("%s: pass is %s, want %s: %+v", task, truth(a.Pass), want, a)
			}
		}
		for _, task := range []string{"shell", "tool"} {
			a := onlyRecord(r, records, task)
			if a.Status != "valid" || !a.Tampered || truth(a.Pass) == "true" {
				t.Errorf("%s: pass is %s: %+v", task, truth(a.Pass), a)
			}
		}
	})
}

func TestExhaustionHarmsOnlyItsOwnAttempt(t *testing.T) {
	rig.EachBackend(t, func(t *testing.T, r *rig.Rig) {
		const task = "image: gauntlet-busybox\nchecks: [{name: ran, kind: success, run: test -e done}]\n"
		const limits = "limits: {memory: 64MiB, processes: 48, disk: 32MiB, cpus: 0.5}"
		// A sandbox outlives a command that runs out of processes or memory, and the agent is shown what happened.
		// Only going over the disk limit, or the death of the sandbox's first process, ends the attempt.
		greedy := map[string]struct{ command, cause, detail, shown string }{
			"forks": {
				command: "f() { f | f & }; f; while :; do sleep 900 & done",
				cause:   "finished",
				shown:   "can't fork",
			},
			"memory": {
				command: "tail /dev/zero",
				cause:   "finished",
				shown:   "out of memory",
			},
			"guest-memory": {
				// The first process is made the kernel's first choice, and then files in /dev fill the memory.
				command: "echo 0 >/proc/self/oom_score_adj; echo 1000 >/proc/1/oom_score_adj; " +
					"for f in a b c; do dd if=/dev/zero of=/dev/$f bs=4k count=6000; done",
				cause:  "sandbox_killed",
				detail: "it ran out of memory",
			},
			"disk": {
				command: "i=0; while :; do i=$((i+1)); head -c 8000000 /dev/zero > /workspace/$i; sleep 0.01; done",
				cause:   "sandbox_killed",
				detail:  "it went over its disk limit of 32MiB",
			},
		}
		for id, want := range greedy {
			writeTask(r, id, task+limits, "$ "+want.command)
		}
		writeTask(r, "bystander", task, "$ sleep 1", "$ sleep 1", "$ touch done")
		writeSweep(r, r.Model(obey), "")
		r.Run("run", "sweep.yaml", "--slots", "5")

		records := recordsOf(r, "s")
		for id, want := range greedy {
			a := onlyRecord(r, records, id)
			if a.Status != "valid" || a.Cause != want.cause || a.Detail != want.detail || truth(a.Pass) == "true" {
				t.Errorf("%s: got %+v, want cause %q and detail %q", id, a, want.cause, want.detail)
			}
			if want.shown == "" {
				continue
			}
			results := shownEvents(r, "s", a, "tool_result")
			if len(results) != 1 || !strings.Contains(results[0].Output, want.shown) {
				t.Errorf("%s: the agent was shown %+v, want %q", id, results, want.shown)
			}
		}
		a := onlyRecord(r, records, "bystander")
		if truth(a.Pass) != "true" {
			t.Errorf("the bystander: %+v", a)
		}
		requireNoContainers(r)
	})
}

func TestCommandsThatOutstayTheirWelcome(t *testing.T) {
	rig.EachBackend(t, func(t *testing.T, r *rig.Rig) {
		writeTask(r, "background", "image: gauntlet-busybox", "$ sleep 777 &",
			"$ until ps | grep -q 'slee[p] 777'; do sleep 0.1; done; ps | grep -c 'slee[p] 777'")
		writeTask(r, "stubborn", "image: gauntlet-busybox\nlimits: {command_time: 5s}",
			"$ sh -c 'trap \"\" TERM; sleep 778 & setsid sleep 778 & sleep 778'", "$ ps | grep -c 'slee[p] 778'")
		writeSweep(r, r.Model(obey), "")
		r.Run("run", "sweep.yaml")

		records := recordsOf(r, "s")
		for task, want := range map[string][2]string{"background": {"[no output]", "1\n"}, "stubborn": {"[stopped after 5s", "0\n"}} {
			results := shownEvents(r, "s", onlyRecord(r, records, task), "tool_result")
			if len(results) != 2 || !strings.Contains(results[0].Output, want[0]) || !strings.HasPrefix(results[1].Output, want[1]) {
				t.Errorf("%s: got %+v, want %q", task, results, want)
			}
		}
	})
}

func TestFloodsOfOutputKeepMemoryFlat(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	c := r.Cluster(rig.ClusterOptions{})
	worker := c.AddWorker("--slots", "3")
	writeTask(r, "flood", "limits: {command_time: 10m}", "$ echo first; head -c 2000000000 /dev/zero; echo last")
	writeSweep(r, r.Model(obey), "k: 3")
	c.Start("wait", c.Submit("sweep.yaml")).WaitFor(5 * rig.Timeout)

	records := recordsOf(c.Rig, "s")
	if len(records) != 3 {
		t.Fatalf("got %+v", records)
	}
	for _, a := range records {
		output := shownEvents(c.Rig, "s", a, "tool_result")[0].Output
		if !strings.HasPrefix(output, "first\n") || !strings.HasSuffix(output, "last\n") || !strings.Contains(output, "bytes cut") {
			t.Errorf("got %.200q", output)
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", worker.Pid()))
	if err != nil {
		t.Skipf("the worker's peak memory cannot be read here: %v", err)
	}
	peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	if peak > 300<<10 {
		t.Errorf("the worker grew to %d MiB", peak>>10)
	}
}

func TestOddTextIsStoredAndShown(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	huge := strings.Repeat("0123456789ab", 1<<20)
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		switch q.Last(llm.User) {
		case "surrogate":
			return mocksvc.ModelReply{Raw: `{"choices":[{"finish_reason":"stop","message":{"role":"assistant","content":"a\ud83db"}}]}`}
		case "huge":
			return mocksvc.ModelReply{Text: huge}
		}
		return obey(q)
	})
	r.Write("tasks/odd/task.yaml", "image: gauntlet-busybox\nturns: ['$ printf \"a\\000b\\377c\\033[2J\"', surrogate, huge]\n")
	writeSweep(r, url, "")
	r.Run("run", "sweep.yaml")

	a := onlyRecord(r, recordsOf(r, "s"), "odd")
	got := shownEvents(r, "s", a, "tool_result")[0].Output
	if got != "a\x00b\uFFFDc\x1b[2J" {
		t.Errorf("the output is %q", got)
	}
	messages := shownEvents(r, "s", a, "message")
	n := len(messages)
	if a.Cause != "finished" || messages[n-3].Text != "a\uFFFDb" || messages[n-1].Text != huge {
		t.Errorf("%s (%s): the replies changed", a.Cause, a.Detail)
	}
	shown := r.Must("trajectory", "s", "a", "odd", "0")
	if !strings.Contains(shown, `a\x00b`) || strings.ContainsAny(shown, "\x00\x1b") {
		t.Errorf("the terminal got %.500q", shown)
	}
}

func TestKeyIsInNoLogStoreOrExport(t *testing.T) {
	rig.EachBackend(t, func(t *testing.T, r *rig.Rig) {
		const key = "sk-fake-7f3a9c1e5b2d4086"
		r.Env = append(r.Env, "TEST_KEY="+key)
		url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
			if q.Key != key {
				t.Errorf("the provider got the key %q", q.Key)
			}
			if q.Last(llm.User) == "echo" {
				return mocksvc.ModelReply{Status: 500, Error: "upstream refused Bearer " + q.Key}
			}
			return obey(q)
		})
		writeTask(r, "env", "image: gauntlet-busybox", "$ env; cat /proc/*/environ")
		writeTask(r, "echo", "image: gauntlet-busybox", "echo")
		r.Write("sweep.yaml", "name: s\ntasks: [./tasks]\nmax_invalid: 1\nagents: [{name: a, kind: builtin, model: m}]\n"+
			"models: {m: {api: openai, model: scripted, retries: 0, api_key_env: TEST_KEY, base_url: "+url+"}}\n")
		result := r.Run("run", "sweep.yaml")

		shown := result.Stdout + result.Stderr + r.Must("attempts", "s", "--json") + r.Must("status", "s") +
			r.Must("trajectory", "s", "a", "env", "0", "--json") + r.Must("trajectory", "s", "a", "echo", "0", "--json")
		if strings.Contains(shown, key) || !strings.Contains(shown, "upstream refused") || !strings.Contains(shown, "PATH=") {
			t.Errorf("got %s", shown)
		}
		for _, format := range []string{"atif", "csv", "jsonl"} {
			r.Must("export", "s", "--format", format, "--out", "export-"+format)
		}
		r.Check(filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			if bytes.Contains(content, []byte(key)) {
				t.Errorf("the key is in %s", path)
			}
			return err
		}))
	})
}
