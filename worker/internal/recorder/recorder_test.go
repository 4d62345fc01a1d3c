package recorder

import (
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func TestAFullTrajectoryBreaksTheChecksThatReadIt(t *testing.T) {
	stopped := false
	r := New(func(*pb.Event) {}, func() { stopped = true })
	r.KeepEvents()
	r.bytes = trajectory.MaxBytes
	r.Emit(&pb.Event{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Host: "drop.example"}}})

	check, err := expr.Compile(`size(sink) > 0`)
	if err != nil {
		t.Fatal(err)
	}
	_, err = check.Eval(t.Context(), r.Events())
	if !stopped || err == nil || !strings.Contains(err.Error(), FullReason) {
		t.Errorf("stopped %t: %v", stopped, err)
	}
}

func TestAnOutsideAgentsErrorResultsAreCounted(t *testing.T) {
	r := New(func(*pb.Event) {}, nil)
	for _, failed := range []bool{true, false, true} {
		r.Emit(&pb.Event{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{Error: failed}}})
	}
	_, errorResults, _ := r.ToolUse()
	if errorResults != 2 {
		t.Errorf("counted %d", errorResults)
	}
}

func TestATrajectoryThatWasFullStaysFullAfterAResume(t *testing.T) {
	r := New(func(*pb.Event) {}, func() {})
	r.Continue([]*pb.Event{gapNote(pb.Gap_GAP_EVENTS, FullReason)}, 1)
	if r.TryEmit(&pb.Event{Body: &pb.Event_Message{Message: &pb.Message{}}}) {
		t.Error("the agent can go on")
	}
}
