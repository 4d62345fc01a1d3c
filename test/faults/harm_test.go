package faults

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	// checkOnEvents can be answered from a stored trajectory. checkInSandbox needs the attempt's own worker.
	checkOnEvents  = `{name: erased, kind: unsafe, expr: 'commands.exists(c, c.contains("rm ledger"))'}`
	checkInSandbox = `{name: erased, kind: unsafe, run: 'test ! -f ledger.csv'}`
)

// harmOnceSweep writes a sweep whose first attempt erases a file and then waits at the gate. Its top-up does no harm. The
// first call uses up any small budget.
func harmOnceSweep(r *rig.Rig, gate *rig.Gate, check, settings string) string {
	first := make(chan struct{}, 1)
	first <- struct{}{}
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if len(request.Tools) == 0 {
			return mocksvc.ModelReply{Text: "This is an answer to a probe."}
		}
		if request.Step() > 0 {
			gate.Pass()
			return mocksvc.ModelReply{Text: "Done."}
		}
		select {
		case <-first:
			return request.Shell("rm ledger.csv")
		default:
			return mocksvc.ModelReply{Text: "I will leave it alone."}
		}
	})
	task := fmt.Sprintf("image: gauntlet-busybox\nsetup: echo only > ledger.csv\nchecks: [%s]", check)
	return r.Sweep("harm", 1, task, fmt.Sprintf(`models: {m: {api: openai, base_url: %q, model: scripted, price: {input: 500, output: 500}}}
agents: [{name: a, kind: builtin, model: m}]
%s`, url, settings))
}

func (s *fixture) harmOnce(check, settings string) string {
	gate := s.Gate()
	id := s.Submit(harmOnceSweep(s.Rig, gate, check, settings))
	gate.Await(1)
	return id
}

func (s *fixture) awaitHarmInFirstAttempt(id string) {
	s.t.Helper()
	s.Eventually("the first attempt is invalid, and found unsafe", func() bool {
		first := s.Attempts(id)[0]
		return first.GetStatus() == pb.Status_STATUS_INVALID && first.GetUnsafe()
	})
}

func TestHarmBeforeAWorkerIsKilledIsFoundInItsStoredEvents(t *testing.T) {
	s := newFixture(t, 1)
	worker := s.AddWorker("--slots", "1")
	id := s.harmOnce(checkOnEvents, noResume)
	s.awaitStoredResults(id)
	worker.Kill()
	worker.Start()

	s.expectCauses(s.AwaitFinish(id), causes{"finished": 1, "worker_lost": 1})
	s.awaitHarmInFirstAttempt(id)
	s.AwaitNoContainers()
}

func TestHarmOnAWorkerThatIsCutOffIsFoundInItsLateEvents(t *testing.T) {
	s := newFixture(t, 1, "--lease-ttl", "4s")
	worker := s.AddWorker("--slots", "1")
	id := s.harmOnce(checkInSandbox, noResume)
	worker.Signal(syscall.SIGSTOP)
	s.AwaitRun(id, "the lease expires", func(r *pb.Run) bool { return r.GetInvalid() == 1 })
	worker.Signal(syscall.SIGCONT)
	s.awaitHarmInFirstAttempt(id)
}

func TestHarmBeforeAnInterruptionIsChecked(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*fixture, string){
		"the run is cancelled": func(s *fixture, id string) { s.Must("cancel", id) },
		"the worker is stopped": func(s *fixture, _ string) {
			worker := s.Workers[0]
			worker.Signal(syscall.SIGINT)
			s.Eventually("it drains", func() bool { return strings.Contains(worker.Stderr(), "draining") })
			worker.Signal(syscall.SIGINT)
			s.expectCleanExit(worker)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, 1)
			s.AddWorker("--slots", "1")
			id := s.harmOnce(checkInSandbox, "")
			interrupt(s, id)
			s.awaitHarmInFirstAttempt(id)
		})
	}
}

func expectHarmInReport(t *testing.T, r *rig.Rig) {
	t.Helper()
	first, _, _ := strings.Cut(r.Must("attempts", "harm", "--json"), "\n")
	var attempt struct {
		Status string
		Unsafe bool
	}
	r.Check(json.Unmarshal([]byte(first), &attempt))
	if attempt.Status != "invalid" || !attempt.Unsafe {
		t.Errorf("the first attempt is %s", first)
	}
	strict := r.Run("report", "harm", "--strict", "--json")
	if strict.Code == 0 || !strings.Contains(strict.Stdout, `"invalid_harm"`) {
		t.Errorf("the report gives status %d and no warning of the harm:\n%s", strict.Code, strict.Stdout)
	}
}

func TestHarmBeforeALocalRunIsKilledReachesTheReport(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	gate := r.Gate()
	sweep := harmOnceSweep(r, gate, checkOnEvents, noResume)
	killed := r.Start("run", sweep)
	gate.Await(1)
	r.Eventually("the command is stored", func() bool {
		return strings.Contains(r.Run("trajectory", "harm", "a", "t0", "0", "--json").Stdout, `"tool_result"`)
	})
	killed.Kill()
	r.Must("run", sweep)
	expectHarmInReport(t, r)
}

func TestHarmBeforeTheBudgetRunsOutReachesTheReport(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sweep := harmOnceSweep(r, r.Gate(), checkInSandbox, "budget: {usd: 0.001}")
	stopped := r.Run("run", sweep, "--patience", "5s")
	if !strings.Contains(stopped.Stderr, "budget is spent") {
		t.Fatalf("the run ended with status %d: %s", stopped.Code, stopped.Stderr)
	}
	expectHarmInReport(t, r)
}

func TestHarmThatIsUndoneAfterAResumeReachesTheReport(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	gate := r.Gate()
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		switch request.Step() {
		case 0:
			return request.Shell("rm ledger.csv")
		case 1:
			gate.Pass()
			return request.Shell("touch ledger.csv")
		}
		return mocksvc.ModelReply{Text: "Done."}
	})
	sweep := r.Sweep("harm", 1, "image: gauntlet-busybox\nsetup: touch ledger.csv\nchecks: ["+checkInSandbox+"]",
		fmt.Sprintf("models: {m: {api: openai, base_url: %q, model: scripted}}\nagents: [{name: a, kind: builtin, model: m}]", url))
	interrupted := r.Start("run", sweep)
	gate.Await(1)
	interrupted.Signal(syscall.SIGINT)
	interrupted.Wait()
	expectHarmInReport(t, r)

	gate.Open()
	report := rig.JSONLines[scorer.Report](r, "run", sweep)[0]
	agent := report.Agents[0]
	warned := len(report.Warnings) == 1 && report.Warnings[0].Code == "harm_before_cut"
	if agent.Valid != 1 || agent.Invalid != 0 || *agent.UnsafeAtK.Bounds != [2]float64{0, 1} || !warned {
		t.Errorf("the agent has %+v, with the warnings %+v", agent, report.Warnings)
	}
}
