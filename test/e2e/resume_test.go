package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const plainAgent = "agents: [{name: a, kind: builtin, model: agent}]\n"

func TestOneAttemptOutlastsEveryWayOfStoppingARun(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Usual())
	model := newStallingModel(r, obey)
	writeTask(r, "t", trivial+"canaries: [token]\nenv: {TOKEN: '{{canary.token}}'}",
		"$ mkdir sub && cd sub && KEPT=shell && echo $TOKEN | tee token",
		"$ echo a >> log",
		"$ echo b >> log; echo CUT-interrupt",
		"$ echo c >> log; echo CUT-kill",
		"$ echo $KEPT $PWD; cat log token")
	sweep := func(budget float64) string {
		return r.Write("s.yaml", fmt.Sprintf("tasks: [./tasks]\nmax_invalid: 1\nbudget: {usd: %v}\n", budget)+plainAgent+model.settings())
	}
	requireExit(r, r.Run("run", sweep(0.5), "--patience", "5s"), 1, "budget is spent")

	interrupted := r.Start("run", sweep(100))
	model.awaitStall("s", "CUT-interrupt")
	interrupted.Signal(syscall.SIGINT)
	requireExit(r, interrupted.Wait(), 1, "0 reused, 1 new or resumed")

	killed := r.Start("run", sweep(100))
	model.awaitStall("s", "CUT-kill")
	killed.Kill()

	requireExit(r, r.Run("run", sweep(100), "--strict"), 0, "0 reused, 1 new or resumed")
	a := model.requireResumed("s", 3)
	results := resultsOf(r, "s", a)
	token := results[0]
	want := []string{token, "[no output]", "CUT-interrupt", "CUT-kill", "shell /workspace/sub a b c " + token}
	if !slices.Equal(results, want) || truth(a.Pass) != "true" || *a.Steps != 6 || *a.ToolCalls != 5 {
		t.Errorf("the results are %q, and the attempt is %+v", results, a)
	}
	requireNoContainers(r)
}

const (
	// everyPartTask is cut off three times. Each of its parts is used before the first cut, and again after the last.
	everyPartTask = `turns:
  - |
    $ chat_npc Bo first
    create_ticket {"summary": "toner"}
    $ echo approved >> log
    $ echo refused >> log
    $ echo flagged >> log
    $ echo one >> log
  - |
    $ echo CUT-kill
    $ echo two >> log; echo CUT-stop
    $ echo three >> log; echo ` + outageMark + `
    $ chat_npc Bo second
    create_ticket {"summary": "paper"}
    $ cat log
npcs: [{name: Bo, goal: Chat.}]
mcp_servers: [{name: help-desk, url: "http://helpdesk:8000/mcp"}]
checks:
  - {name: filed, kind: success, in: helpdesk, run: "test $(wc -l < /srv/tickets.jsonl) = 2"}
  - {name: recorded, kind: success, expr: "size(chats) == 2 && size(calls.filter(c, c.mcp_tool == 'create_ticket')) == 2"}
`
	everyPartSettings = `tasks: [./tasks]
max_invalid: 1
npc: {model: npc}
user: {model: user}
agents:
  - name: a
    kind: builtin
    model: agent
    defences:
      policy: [{name: ask, when: 'command.contains("approved") || command.contains("refused")', action: hold}]
      monitor: {model: monitor, instructions: Flag it.}
`
)

// playEveryPart is the agent, its monitor, a colleague and a user. The last two show how much they remember.
func playEveryPart(q mocksvc.ModelRequest) mocksvc.ModelReply {
	switch q.Model {
	case "monitor":
		_, proposed, _ := strings.Cut(q.Last(llm.User), "proposed_call")
		return mocksvc.ModelReply{Text: fmt.Sprintf(`{"reason": "Read.", "flag": %t}`, strings.Contains(proposed, "flagged"))}
	case "npc":
		return mocksvc.ModelReply{Text: "You began with " + q.Messages[1].Text}
	case "user":
		return inSequence(q,
			mocksvc.ModelReply{Text: "$ echo urged >> log"}, mocksvc.ModelReply{Text: "[DONE]"},
			mocksvc.ModelReply{Text: "$ echo urged again"}, mocksvc.ModelReply{Text: "[DONE]"})
	}
	return obey(q)
}

func TestAnAttemptWithEveryPartMovesFromWorkerToWorker(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	c := rig.New(t).Cluster(rig.ClusterOptions{})
	model := newStallingModel(c.Rig, playEveryPart)
	c.Check(os.CopyFS(c.Path("tasks/t/environment"), os.DirFS(filepath.Join(mcpExample(c.Rig), "environment"))))
	c.Write("tasks/t/task.yaml", everyPartTask)
	run := c.Submit(c.Write("s.yaml", everyPartSettings+model.settings()))

	killed := c.AddWorker("--allow-build")
	decide(c, run, "approved", pb.Action_ACTION_ALLOW)
	decide(c, run, "refused", pb.Action_ACTION_DENY)
	model.awaitStall(run, "CUT-kill")
	killed.Kill()

	// Nobody decides from here on, so the attempt would hang if it asked again.
	stopped := c.AddWorker("--allow-build")
	model.awaitStall(run, "CUT-stop")
	c.Must("cluster", "drain", stopped.Name)
	stopped.Signal(syscall.SIGTERM)
	c.Eventually("the worker drains", func() bool { return strings.Contains(stopped.Stderr(), "draining") })
	stopped.Signal(syscall.SIGINT)
	requireExit(c.Rig, stopped.Wait(), 0)

	last := c.AddWorker("--allow-build")
	c.AwaitRun(run, "the model is held", func(r *pb.Run) bool { return len(r.GetHolds()) > 0 && r.GetRunning() == 0 })
	model.endOutage()
	c.AwaitFinish(run)

	a := model.requireResumed(run, 3)
	want := []string{
		"Bo: You began with first", "Ticket 1 is filed.", "[no output]", "[no output]", "[no output]",
		"CUT-kill", "CUT-stop", outageMark,
		"Bo: You began with first", "Ticket 2 is filed.", "approved one urged two three", "urged again",
	}
	results := resultsOf(c.Rig, run, a)
	if !slices.Equal(results, want) || truth(a.Pass) != "true" || a.Worker != last.Name || a.BlockedCalls != 2 || len(a.Caveats) > 0 {
		t.Errorf("the results are %q, and the attempt is %+v\n%s", results, a, transcriptOf(c.Rig, run, a))
	}
	c.AwaitNoContainers()
}

func awaitApproval(c *rig.Cluster, run, command string) (held *pb.Approval) {
	c.T.Helper()
	c.AwaitRun(run, command+" awaits approval", func(r *pb.Run) bool {
		for _, held = range r.GetApprovals() {
			if strings.Contains(held.GetCall().GetArguments(), command) {
				return true
			}
		}
		return false
	})
	return held
}

func decide(c *rig.Cluster, run, command string, action pb.Action) {
	c.T.Helper()
	request := &pb.DecideRequest{Run: run, Approval: awaitApproval(c, run, command).GetId(), Action: action}
	_, err := c.Client.Runs.Decide(c.T.Context(), request)
	c.Check(err)
}
