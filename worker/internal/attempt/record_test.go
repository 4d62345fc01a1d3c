package attempt

import (
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func TestAFullTrajectoryBreaksTheChecksThatReadIt(t *testing.T) {
	stopped := false
	a := &attempt{record: &record{sink: func(*pb.Event) {}, keep: true, overflow: func() { stopped = true }}}
	a.record.bytes = trajectory.MaxBytes
	a.record.emit(&pb.Event{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Host: "drop.example"}}})
	output := a.evaluate(t.Context(), `size(sink) > 0`)
	if !stopped || output.GetResult().GetState() != pb.CheckState_CHECK_STATE_BROKE || !strings.Contains(output.GetNote(), trajectoryFull) {
		t.Errorf("stopped %t: %v", stopped, output)
	}
}

func TestAnOutsideAgentsErrorResultsAreCounted(t *testing.T) {
	r := &record{sink: func(*pb.Event) {}}
	for _, failed := range []bool{true, false, true} {
		r.emit(&pb.Event{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{Error: failed}}})
	}
	_, errorResults, _ := r.toolUse()
	if errorResults != 2 {
		t.Errorf("counted %d", errorResults)
	}
}
