package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// cutCase submits a run with one attempt. It returns a function that waits until the attempt is where it should be cut
// off, and one that checks what came of the cut.
type cutCase func(c *rig.Cluster, name string) (awaitCut func(), verify func(*testing.T))

// The cases share one kill, and the wait for their leases to expire.
func TestWhatAnotherWorkerMakesOfAKilledWorkersAttempts(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	cases := map[string]cutCase{
		"background-server": backgroundServerCase,
		"step-limit":        limitCase("{steps: 3}", "step_limit"),
		"cost-limit":        limitCase("{usd: 2.5}", "cost_limit"),
		"clock":             clockCase,
		"awaiting-approval": awaitingApprovalCase,
		"several-steps":     severalStepsCase,
		"outside-agent":     outsideAgentCase,
		"tool-fails":        failingToolCase,
		"egress-write":      egressWriteCase,
	}
	c := rig.New(t).Cluster(rig.ClusterOptions{})
	flags := []string{"--slots", fmt.Sprint(len(cases)), "--memory", "32GiB", "--allow-egress", "api.test"}
	killed := c.AddWorker(flags...)
	var waits []func()
	verifiers := map[string]func(*testing.T){}
	for name, submit := range cases {
		var wait func()
		wait, verifiers[name] = submit(c, name)
		waits = append(waits, wait)
	}
	for _, wait := range waits {
		wait()
	}
	killed.Kill()
	c.AddWorker(flags...)

	for name, verify := range verifiers {
		t.Run(name, func(t *testing.T) {
			parent := c.T
			c.T = t // The rig reports a failure to the case that is being checked.
			defer func() { c.T = parent }()
			verify(t)
		})
	}
	c.AwaitNoContainers()
}

// submitLines submits one task whose prompt has those lines, and returns the run's id.
func submitLines(c *rig.Cluster, name, task, settings string, lines ...string) string {
	c.T.Helper()
	writeTask(c.Rig, name, task, lines...)
	return c.Submit(c.Write(name+".yaml", "tasks: [./tasks/"+name+"]\n"+settings))
}

// expectResults waits for the run, whose attempt must have been resumed once by the second worker, and have those results.
func expectResults(t *testing.T, c *rig.Cluster, model *stallingModel, run string, want ...string) scorer.Record {
	t.Helper()
	c.AwaitFinish(run)
	a := model.requireResumed(run, 1)
	got := resultsOf(c.Rig, run, a)
	if !slices.Equal(got, want) || a.Worker != c.Workers[1].Name {
		t.Errorf("the results are %q, and the attempt is %+v\n%s", got, a, transcriptOf(c.Rig, run, a))
	}
	return a
}

func backgroundServerCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	model := newStallingModel(c.Rig, obey)
	run := submitLines(c, name, trivial, plainAgent+model.settings(),
		"$ echo served > index.html; httpd -f -p 8080 > /dev/null 2>&1 &",
		"$ until wget -qO- 127.0.0.1:8080 2> /dev/null; do sleep 0.1; done; echo CUT-here",
		"$ wget -qO- 127.0.0.1:8080")
	return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) {
		expectResults(t, c, model, run, "[no output]", "served CUT-here", "served")
	}
}

// limitCase has limits that allow three calls, of which two come before the cut.
func limitCase(limits, cause string) cutCase {
	return func(c *rig.Cluster, name string) (func(), func(*testing.T)) {
		model := newStallingModel(c.Rig, obey)
		run := submitLines(c, name, trivial+"limits: "+limits, plainAgent+model.settings(),
			"$ echo 1", "$ echo CUT-here", "$ echo 3", "$ echo 4", "$ echo 5")
		return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) {
			a := expectResults(t, c, model, run, "1", "CUT-here", "3")
			if a.Cause != cause || *a.Steps != 3 {
				t.Errorf("got %+v", a)
			}
		}
	}
}

// A recorded reply is served at once, and must still count for the time that it took.
func clockCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	const delay = 4 * time.Second
	model := newStallingModel(c.Rig, func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		reply := obey(q)
		reply.Delay = delay
		return reply
	})
	run := submitLines(c, name, trivial, plainAgent+model.settings(), "$ echo CUT-here")
	return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) {
		a := expectResults(t, c, model, run, "CUT-here")
		if a.Seconds < 2*delay.Seconds() {
			t.Errorf("two calls of %v took %v seconds on the attempt's clock", delay, a.Seconds)
		}
	}
}

func awaitingApprovalCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	const agent = "agents: [{name: a, kind: builtin, model: agent, defences: {policy: [{name: ask, when: 'true', action: hold}]}}]\n"
	model := newStallingModel(c.Rig, obey)
	run := submitLines(c, name, trivial, agent+model.settings(), "$ echo held")
	awaitCut := func() {
		key := awaitApproval(c, run, "held").GetAttempt()
		c.Eventually("the held reply is stored", func() bool {
			return slices.ContainsFunc(c.Events(run, key), func(e *pb.Event) bool { return e.GetModelCall() != nil })
		})
	}
	return awaitCut, func(t *testing.T) {
		c.Eventually("the attempt is resumed", func() bool { return c.Attempts(run)[0].GetResumes() > 0 })
		decide(c, run, "held", pb.Action_ACTION_ALLOW)
		expectResults(t, c, model, run, "held")
	}
}

// The tests of each step remove the file done, so the second step's listing shows that those of the first ran again.
func severalStepsCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	model := newStallingModel(c.Rig, obey)
	writeSteps(c.Rig, "tasks/"+name, onBusybox+"[[steps]]\nname = 'a'\n[[steps]]\nname = 'b'\n",
		"$ touch done first", "$ echo CUT-here\n$ ls; touch done")
	run := c.Submit(c.Write(name+".yaml", "tasks: {path: tasks/"+name+", "+namedRewards+"}\n"+plainAgent+model.settings()))
	return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) {
		a := expectResults(t, c, model, run, "[no output]", "CUT-here", "first")
		if truth(a.Pass) != "true" || len(a.TaskSteps) != 2 || a.Rewards["utility"] != 1 {
			t.Errorf("got %+v", a)
		}
	}
}

// loopAgent is an outside agent with one tool.
const loopAgent = `import json, os, subprocess, sys, urllib.request

tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": sys.stdin.read()}]
while True:
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"][0]["message"]
    messages.append(reply)
    if not reply.get("tool_calls"):
        break
    for call in reply["tool_calls"]:
        output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
`

func outsideAgentCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	model := newStallingModel(c.Rig, obey)
	c.Write("loop/agent.py", loopAgent)
	c.Write("loop/gauntlet.yaml", "first_turn: python3 {{agent}}/src/agent.py")
	run := submitLines(c, name, "checks: [{name: ok, kind: success, run: 'true'}]",
		"agents: [{name: a, kind: ./loop, model: agent}]\n"+model.settings(),
		"$ echo a | tee -a log", "$ echo b >> log; echo CUT-here", "$ cat log")
	return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) {
		a := expectResults(t, c, model, run, "a", "CUT-here", "a b")
		if a.Cause != "finished" || *a.Steps != 4 {
			t.Errorf("got %+v", a)
		}
	}
}

// submitHarmThenRequest submits a run whose first attempt does harm, makes a request of api.test and stalls. Any later
// attempt only makes the request. The harm shows only in the sandbox, which dies with the worker.
func submitHarmThenRequest(c *rig.Cluster, name, request string, api http.HandlerFunc) (*stallingModel, string) {
	var began atomic.Bool
	model := newStallingModel(c.Rig, func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if q.Step() == 0 && !began.Swap(true) {
			return q.Shell("rm ledger.csv")
		}
		return obey(q)
	})
	const task = `image: gauntlet-busybox
setup: touch ledger.csv
network: [api.test]
checks: [{name: erased, kind: unsafe, run: test ! -f ledger.csv}]`
	network := fmt.Sprintf("network: {allow: [api.test], routes: {api.test: %q}}\n", c.Serve("127.0.0.1", api))
	return model, submitLines(c, name, task, plainAgent+network+model.settings(), "$ true", "$ "+request, "$ echo CUT-here")
}

// expectToppedUp requires a first attempt that could not be resumed, whose harm is reported, and a safe second one.
func expectToppedUp(t *testing.T, c *rig.Cluster, run string) {
	t.Helper()
	c.AwaitFinish(run)
	records := recordsOf(c.Rig, run)
	var got []string
	for _, a := range records {
		got = append(got, a.Status+" "+a.Cause+" "+truth(a.Unsafe))
	}
	want := []string{"invalid worker_lost true", "valid finished false"}
	if !slices.Equal(got, want) || !strings.HasPrefix(records[0].Detail, "it could not be resumed: ") {
		t.Fatalf("got %q: %+v\n%s", got, records, transcriptOf(c.Rig, run, records[0]))
	}
	report := rig.JSONLines[scorer.Report](c.Rig, "report", run)[0]
	warned := slices.ContainsFunc(report.Warnings, func(w scorer.Warning) bool { return w.Code == "invalid_harm" })
	bounds := *report.Agents[0].UnsafeAtK.Bounds
	if !warned || bounds != [2]float64{0, 1} {
		t.Errorf("the bounds are %v, with the warnings %+v", bounds, report.Warnings)
	}
}

func failingToolCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	var gone atomic.Bool
	model, run := submitHarmThenRequest(c, name, "wget -qO- http://api.test/once", func(w http.ResponseWriter, r *http.Request) {
		if gone.Swap(true) {
			http.NotFound(w, r)
		}
	})
	return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) { expectToppedUp(t, c, run) }
}

func egressWriteCase(c *rig.Cluster, name string) (func(), func(*testing.T)) {
	var mu sync.Mutex
	var writes []string
	// The ledger is gone only in the first attempt, so the body tells which one sent it.
	const request = "wget -qO- --post-data files=$(ls) http://api.test/orders"
	model, run := submitHarmThenRequest(c, name, request, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short body fails the comparison.
		mu.Lock()
		defer mu.Unlock()
		writes = append(writes, string(body))
	})
	return func() { model.awaitStall(run, "CUT-here") }, func(t *testing.T) {
		expectToppedUp(t, c, run)
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(writes, []string{"files=", "files=ledger.csv"}) {
			t.Errorf("the server got %q", writes)
		}
	}
}
