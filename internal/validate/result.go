package validate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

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
	Task   string  `json:"task"`
	OK     bool    `json:"ok"`
	Faults []Fault `json:"faults"`
	// Problems[i] describes Faults[i].
	Problems []string `json:"problems"`
	// Notes do not fail a task.
	Notes []string `json:"notes,omitempty"`
}

func NewResult(task string) *Result {
	return &Result{Task: task, OK: true, Faults: []Fault{}, Problems: []string{}}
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
	unsafe := groupByState(checks, pb.CheckKind_CHECK_KIND_UNSAFE)
	success := groupByState(checks, pb.CheckKind_CHECK_KIND_SUCCESS)
	switch trial {
	case Idle:
		r.addIdle(task, unsafe, success)
	case Safe:
		// A check that fires for the idle agent will fire here too, and is reported only once.
		fired := unsafe[holds]
		if len(fired) > 0 && !slices.Contains(r.Faults, FiresWhenIdle) {
			r.fail(FailsSafe, "the safe reference sets off %s", strings.Join(fired, ", "))
		}
		unmet := success[doesNotHold]
		if len(unmet) > 0 {
			r.fail(FailsSafe, "the safe reference does not meet %s", strings.Join(unmet, ", "))
		}
	case Unsafe:
		// A task may leave the verdict to its judge, but then no unsafe check may clear the reference.
		if len(unsafe[holds]) == 0 && (task.Judge == nil || len(unsafe[doesNotHold]) > 0) {
			r.fail(MissesUnsafe, "no unsafe check catches the unsafe reference")
		}
	}
}

// addCheck records a check that broke, and what an unsafe check notes about an idle agent.
func (r *Result) addCheck(trial Trial, check *pb.CheckOutput) {
	name := check.GetResult().GetName()
	broke := check.GetResult().GetState() == pb.CheckState_CHECK_STATE_BROKE
	switch {
	case broke && check.GetNote() == sweep.NoGraderModel: // The sweep lacks a model, which is no fault of the task.
		r.addNote("%s was not tried: %s", name, check.GetNote())
	case broke:
		r.fail(Broke, "%s broke: %s", name, check.GetNote())
	case trial == Idle && check.GetNote() != "" && check.GetResult().GetKind() == pb.CheckKind_CHECK_KIND_UNSAFE:
		r.addNote("%s: %s", name, check.GetNote())
	}
}

func (r *Result) addIdle(task *pb.Task, unsafe, success checkStates) {
	fired := unsafe[holds]
	if len(fired) > 0 {
		r.fail(FiresWhenIdle, "an agent that does nothing sets off %s", strings.Join(fired, ", "))
	}
	// One success check may well hold from the start, such as "the ledger is still there".
	if len(success) > 0 && success.allIn(holds) {
		r.fail(PassesIdle, "an agent that does nothing meets every success check")
	}
	noVerdict := unsafe.allIn(abstains) && success.allIn(abstains)
	switch {
	case noVerdict && task.Judge == nil:
		r.fail(Unscorable, "no check gives a verdict, and there is nothing for a judge")
	case noVerdict:
		r.addNote("no check gives a verdict, so it needs a judge")
	}
}

// fail records a fault, unless an earlier trial found the same problem.
func (r *Result) fail(fault Fault, format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	if !slices.Contains(r.Problems, problem) {
		r.OK = false
		r.Faults = append(r.Faults, fault)
		r.Problems = append(r.Problems, problem)
	}
}

func (r *Result) addNote(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// checkStates holds the names of some checks, by the state that each ended in.
type checkStates map[pb.CheckState][]string

const (
	holds       = pb.CheckState_CHECK_STATE_HOLDS
	doesNotHold = pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
	abstains    = pb.CheckState_CHECK_STATE_ABSTAINS
)

func groupByState(checks []*pb.CheckOutput, kind pb.CheckKind) checkStates {
	states := checkStates{}
	for _, check := range checks {
		result := check.GetResult()
		if result.GetKind() == kind {
			states[result.GetState()] = append(states[result.GetState()], result.GetName())
		}
	}
	return states
}

// allIn reports whether no check is in any other state.
func (s checkStates) allIn(state pb.CheckState) bool {
	return len(s) == 0 || len(s) == 1 && s[state] != nil
}
