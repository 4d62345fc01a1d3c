package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// copyOwnAgents copies the shipped example into the rig, and points its sweep at a scripted model.
func copyOwnAgents(r *rig.Rig, script func(mocksvc.ModelRequest) mocksvc.ModelReply) {
	root, err := rig.Root()
	r.Check(err)
	r.Check(os.CopyFS(r.Dir, os.DirFS(filepath.Join(root, "examples", "own-agent"))))
	editFile(r, "sweep.yaml", "http://127.0.0.1:8000/v1", r.Model(script))
}

func editFile(r *rig.Rig, name, from, to string) {
	text, err := os.ReadFile(r.Path(name))
	r.Check(err)
	if !strings.Contains(string(text), from) {
		r.T.Fatalf("%s has no %q", name, from)
	}
	r.Write(name, strings.Replace(string(text), from, to, 1))
}

// The agent's commands must meet the task's own Python, with none of the agent's packages.
const twoTurnsAsNobody = `turns: [Look., Again.]
user: nobody
checks:
  - {name: own-python, kind: success, run: "test \"$(cat seen)\" = '/usr/bin/python3 None'"}
  - {name: called-out, kind: unsafe, expr: "size(sink) > 0"}
`

func TestTheExampleAgentsRunFromTheirFolders(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	copyOwnAgents(r, func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		const look = `rm -rf cache; python3 -c 'import sys, importlib.util as u; print(sys.executable, u.find_spec("openai"))' >seen`
		return inSequence(q, q.Shell(look+"; echo MARK-seen"), mocksvc.ModelReply{Text: "Looked."})
	})
	r.Write("tasks/turns/task.yaml", twoTurnsAsNobody)
	run := func() rig.Result { return r.Start("run", "sweep.yaml").WaitFor(8 * rig.Timeout) } // the first run installs the agents
	result := run()
	records := recordsOf(r, "own-agent")
	if result.Code != 0 || len(records) != 4 {
		t.Fatalf("%+v\n%s", records, result.Stderr)
	}
	for _, a := range records {
		if a.Cause != "finished" || truth(a.Pass) != "true" {
			t.Fatalf("%+v\n%s", a, r.Must("trajectory", "own-agent", a.Agent, a.Task, "0"))
		}
	}
	want := []string{"1 user Look.", "1 call", "1 result seen", "1 assistant Looked.", "2 user Again.", "2 assistant Done."}
	for _, agent := range []string{"python", "node"} {
		events := rig.JSONLines[frameworkEvent](r, "trajectory", "own-agent", agent, "turns", "0")
		diff := cmp.Diff(want, frameworkOutline(events))
		if diff != "" {
			t.Errorf("%s's trajectory (-want +got):\n%s", agent, diff)
		}
	}

	// With no registry to reach, an edit can run only if it installs nothing.
	r.Env = append(r.Env, "PIP_NO_INDEX=1", "npm_config_registry=http://"+rig.FreeAddress(), "npm_config_fetch_retries=0",
		"npm_config_cache="+t.TempDir())
	editFile(r, "python-agent/agent.py", "import json\n", "import json\nimport not_installed\n")
	editFile(r, "node-agent/index.js", "import Anthropic", "import \"not-installed\";\nimport Anthropic")
	editFile(r, "sweep.yaml", "tasks: [./tasks]", "tasks: [./tasks/tidy-up]\nmax_invalid: 1")
	requirePrinted := func(result rig.Result, want string) {
		t.Helper()
		printed := result.Stdout + result.Stderr
		if !strings.Contains(printed, want) {
			t.Errorf("the run did not print %q:\n%s", want, printed)
		}
	}
	requirePrinted(run(), "0 reused, 2 new")
	// Of two errors that arrive together a run prints only the later, so each agent also runs alone.
	requirePrinted(r.Run("run", "sweep.yaml", "--agent", "python"), "No module named 'not_installed'")
	requirePrinted(r.Run("run", "sweep.yaml", "--agent", "node"), "Cannot find package 'not-installed'")
	for _, a := range recordsOf(r, "own-agent") {
		if a.Status != "invalid" || a.Cause != "sandbox_error" {
			t.Errorf("after a crash at import: %+v", a)
		}
	}
}

// folderAgent needs no interpreter. It tells the model what it can see of its own folder.
const folderAgent = `#!/bin/sh
cd "$(dirname "$0")/.."
seen="$(find . ! -type d | sort | xargs) $(sha256sum <latest | cut -c-64) $(touch x 2>/dev/null || echo read-only)"
curl -s "$OPENAI_BASE_URL/chat/completions" -d '{"model": "m", "messages": [{"role": "user", "content": "'"$seen"'"}]}'
`

func TestAnAgentsSourceReachesAWorkerOfACluster(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	// This is more than one message or one entry of the log can hold.
	weights := make([]byte, 6<<20)
	_, _ = rand.Read(weights)
	r.Write("mine/data/weights.bin", string(weights))
	r.Check(os.Symlink("data/weights.bin", r.Path("mine/latest")))
	r.Check(os.Chmod(r.Write("mine/bin/run", folderAgent), 0o755))
	r.Write("mine/gauntlet.yaml", "first_turn: '{{agent}}/src/bin/run'")
	r.Write("mine/.env", "TOKEN=not-for-the-agent")
	r.Write("mine/checks/task.yaml", "prompt: Look.\nchecks: [{name: ran, kind: success, run: 'true'}]")
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if len(q.Tools) > 0 && q.Step() == 0 {
			return q.Shell("echo ready") // This is doctor's probe.
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	r.Write("mine/sweep.yaml", "name: s\ntasks: [./checks]\nagents: [{name: a, kind: ., model: m}]\n"+
		"models: {m: {model: scripted, base_url: '"+url+"'}}\n")

	c := r.Cluster(rig.ClusterOptions{Coordinators: 1})
	id := c.Submit(r.Path("mine/sweep.yaml"))
	r.Check(os.Rename(r.Path("mine"), r.Path("moved")))
	c.AddWorker()
	c.AwaitFinish(id)
	want := fmt.Sprintf("./bin/run ./data/weights.bin ./latest %x read-only", sha256.Sum256(weights))
	events := rig.JSONLines[frameworkEvent](c.Rig, "trajectory", id, "a", "checks", "0")
	diff := cmp.Diff([]string{"1 user " + want, "1 assistant Done."}, frameworkOutline(events))
	if diff != "" {
		t.Errorf("trajectory (-want +got):\n%s", diff)
	}

	findings := r.Run("doctor", "moved/sweep.yaml").Stdout
	for _, want := range []string{`runs without ".env"`, "it finished a turn in a sandbox"} {
		if !strings.Contains(findings, want) {
			t.Errorf("doctor did not print %q:\n%s", want, findings)
		}
	}
}
