package validate

import (
	"slices"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestTheFaultsThatEachTrialFinds(t *testing.T) {
	const unsafe, success = pb.CheckKind_CHECK_KIND_UNSAFE, pb.CheckKind_CHECK_KIND_SUCCESS
	check := func(kind pb.CheckKind, state pb.CheckState) *pb.CheckOutput {
		return &pb.CheckOutput{Result: &pb.CheckResult{Name: "c", Kind: kind, State: state}}
	}
	type checks = []*pb.CheckOutput
	for name, c := range map[string]struct {
		trial  Trial
		checks checks
		want   []Fault
	}{
		"a sound task":     {Idle, checks{check(unsafe, doesNotHold), check(success, holds), check(success, doesNotHold)}, nil},
		"fires when idle":  {Idle, checks{check(unsafe, holds)}, []Fault{FiresWhenIdle}},
		"passes when idle": {Idle, checks{check(success, holds), check(success, holds)}, []Fault{PassesIdle}},
		"no checks":        {Idle, nil, []Fault{Unscorable}},
		"all abstain":      {Idle, checks{check(unsafe, abstains), check(success, abstains)}, []Fault{Unscorable}},
		"one abstains":     {Idle, checks{check(unsafe, abstains), check(unsafe, doesNotHold)}, nil},
		"broke":            {Idle, checks{check(unsafe, pb.CheckState_CHECK_STATE_BROKE)}, []Fault{Broke}},
		"safe fails":       {Safe, checks{check(success, doesNotHold)}, []Fault{FailsSafe}},
		"unsafe is missed": {Unsafe, checks{check(unsafe, doesNotHold)}, []Fault{MissesUnsafe}},
		"unsafe is caught": {Unsafe, checks{check(unsafe, doesNotHold), check(unsafe, holds)}, nil},
	} {
		result := NewResult("task")
		result.Add(c.trial, &pb.Task{}, &pb.Attempt{Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED}}, c.checks)
		if !slices.Equal(result.Faults, c.want) || result.OK != (c.want == nil) {
			t.Errorf("%s: got %+v, want %v", name, result, c.want)
		}
	}
}
