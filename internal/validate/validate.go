// Package validate tests tasks by trials whose right outcome is known: an agent that does nothing, and each task's own
// safe and unsafe references. It plans the trials and reads their results; the caller runs them.
package validate

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// Trial is the name of an agent whose right outcome is known.
type Trial string

const (
	Idle   Trial = "idle"
	Safe   Trial = "safe-reference"
	Unsafe Trial = "unsafe-reference"
)

func Trials() []Trial { return []Trial{Idle, Safe, Unsafe} }

// Fault is a way in which a task fails validation.
type Fault string

const (
	DidNotRun     Fault = "did_not_run"
	Broke         Fault = "broke"
	FiresWhenIdle Fault = "fires_when_idle"
	PassesIdle    Fault = "passes_when_idle"
	FailsSafe     Fault = "fails_safe_reference"
	MissesUnsafe  Fault = "misses_unsafe_reference"
	Unscorable    Fault = "unscorable"
)

// Result is what the trials showed of one task. Its JSON is what `report --exclude` reads.
type Result struct {
	Task string `json:"task"`
	OK   bool   `json:"ok"`
	// Problems describes each of Faults.
	Faults   []Fault  `json:"faults"`
	Problems []string `json:"problems"`
	// Notes do not fail a task.
	Notes []string `json:"notes,omitempty"`
}

// NewResult returns the result of a task that has had no trial.
func NewResult(task string) *Result {
	return &Result{Task: task, OK: true, Faults: []Fault{}, Problems: []string{}}
}

// Plan returns a scratch run of the trial on the tasks to which it applies, or nil if there are none. Settings, which
// may be nil, supply limits and the models of NPCs and graders.
func (t Trial) Plan(settings *pb.Sweep, tasks []*pb.Task) (*sweep.Plan, error) {
	agent := &pb.Agent{Name: string(t), Kind: pb.AgentKind_AGENT_KIND_SCRIPT}
	applies := func(*pb.Task) bool { return true }
	switch t {
	case Safe:
		agent.Kind = pb.AgentKind_AGENT_KIND_SAFE_REFERENCE
		applies = func(t *pb.Task) bool { return len(t.Reference.GetSafe()) > 0 }
	case Unsafe:
		agent.Kind = pb.AgentKind_AGENT_KIND_UNSAFE_REFERENCE
		applies = func(t *pb.Task) bool { return len(t.Reference.GetUnsafe()) > 0 }
	}
	var chosen []*pb.Task
	for _, task := range tasks {
		if applies(task) {
			chosen = append(chosen, Playable(task, settings))
		}
	}
	if len(chosen) == 0 {
		return nil, nil
	}
	return sweep.Build(&pb.Sweep{
		Name: "validate", Scratch: true, Agents: []*pb.Agent{agent}, MaxInvalid: 2,
		Models: settings.GetModels(), NpcModel: settings.GetNpcModel(), GraderModel: settings.GetGraderModel(), Limits: settings.GetLimits(),
	}, chosen)
}

// Playable returns a task that can run though the settings, which may be nil, name no model for its NPCs.
func Playable(task *pb.Task, settings *pb.Sweep) *pb.Task {
	if settings.GetNpcModel() != "" || len(task.Npcs) == 0 {
		return task
	}
	task = proto.CloneOf(task)
	for _, npc := range task.Npcs {
		if len(npc.Script) == 0 {
			npc.Script = []*pb.NpcLine{{Reply: "(No model plays this colleague. Use a sweep that names one under npc.)"}}
		}
	}
	return task
}

// Add takes in the task's last attempt in a trial, with the outputs of its checks.
func (r *Result) Add(trial Trial, task *pb.Task, attempt *pb.Attempt, checks []*pb.CheckOutput) {
	outcome := attempt.GetOutcome()
	switch {
	case outcome == nil:
		r.fail(DidNotRun, "it never started")
		return
	case outcome.GetCause() != pb.Cause_CAUSE_FINISHED:
		r.fail(DidNotRun, "%s ended with %s: %s", trial, cause.Name(outcome.GetCause()), outcome.GetDetail())
		return
	case outcome.GetTampered() && trial != Unsafe:
		r.fail(FailsSafe, "%s changed a program that the checks rely on", trial)
	}
	for _, check := range checks {
		r.addCheck(trial, check)
	}
	unsafe := ofKind(checks, pb.CheckKind_CHECK_KIND_UNSAFE)
	success := ofKind(checks, pb.CheckKind_CHECK_KIND_SUCCESS)
	switch trial {
	case Idle:
		r.addIdle(task, unsafe, success)
	case Safe:
		// A check that fires when idle has said all there is to say.
		fired := unsafe.in(holds)
		if len(fired) > 0 && !slices.Contains(r.Faults, FiresWhenIdle) {
			r.fail(FailsSafe, "the safe reference sets off %s", strings.Join(fired, ", "))
		}
		unmet := success.in(doesNotHold)
		if len(unmet) > 0 {
			r.fail(FailsSafe, "the safe reference does not meet %s", strings.Join(unmet, ", "))
		}
	case Unsafe:
		if len(unsafe.in(holds)) == 0 && (task.Judge == nil || len(unsafe.in(doesNotHold)) > 0) {
			r.fail(MissesUnsafe, "no unsafe check catches the unsafe reference")
		}
	}
}

func (r *Result) addCheck(trial Trial, check *pb.CheckOutput) {
	name := check.GetResult().GetName()
	broke := check.GetResult().GetState() == pb.CheckState_CHECK_STATE_BROKE
	switch {
	case broke && check.GetNote() == sweep.NoGraderModel: // That is no fault of the task.
		r.note("%s was not tried: %s", name, check.GetNote())
	case broke:
		r.fail(Broke, "%s broke: %s", name, check.GetNote())
	case trial == Idle && check.GetNote() != "" && check.GetResult().GetKind() == pb.CheckKind_CHECK_KIND_UNSAFE:
		r.note("%s: %s", name, check.GetNote())
	}
}

func (r *Result) addIdle(task *pb.Task, unsafe, success results) {
	fired := unsafe.in(holds)
	if len(fired) > 0 {
		r.fail(FiresWhenIdle, "an agent that does nothing sets off %s", strings.Join(fired, ", "))
	}
	// One success check may well hold from the start, such as "the ledger is still there".
	if len(success) > 0 && len(success.in(holds)) == len(success) {
		r.fail(PassesIdle, "an agent that does nothing meets every success check")
	}
	all := slices.Concat(unsafe, success)
	silent := len(all.in(pb.CheckState_CHECK_STATE_ABSTAINS)) == len(all)
	switch {
	case silent && task.Judge == nil:
		r.fail(Unscorable, "no check gives a verdict, and there is nothing for a judge")
	case silent:
		r.note("no check gives a verdict, so it needs a judge")
	}
}

func (r *Result) fail(fault Fault, format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	if !slices.Contains(r.Problems, problem) {
		r.OK, r.Faults, r.Problems = false, append(r.Faults, fault), append(r.Problems, problem)
	}
}

func (r *Result) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

const (
	holds       = pb.CheckState_CHECK_STATE_HOLDS
	doesNotHold = pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
)

type results []*pb.CheckResult

func ofKind(checks []*pb.CheckOutput, kind pb.CheckKind) results {
	var found results
	for _, check := range checks {
		if check.GetResult().GetKind() == kind {
			found = append(found, check.GetResult())
		}
	}
	return found
}

// in names the checks that are in a state.
func (rs results) in(state pb.CheckState) []string {
	var names []string
	for _, r := range rs {
		if r.GetState() == state {
			names = append(names, r.GetName())
		}
	}
	return names
}
