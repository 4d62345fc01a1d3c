package feature

import (
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestFlagsAndThresholdsNeedANewWorkerAndCluster(t *testing.T) {
	for defences, want := range map[*pb.Defences]Level{
		{Monitor: &pb.Monitor{Action: pb.Action_ACTION_STOP}, Baseline: "bare"}: Base,
		{Monitor: &pb.Monitor{Action: pb.Action_ACTION_FLAG}}:                   Caveats,
		{Monitor: &pb.Monitor{Threshold: new(uint32(0))}}:                       Caveats,
		{Policy: []*pb.PolicyRule{{}, {Action: pb.Action_ACTION_FLAG}}}:         Caveats,
	} {
		agents := []*pb.Agent{{Defences: defences}}
		refused := CheckAgents(Base, agents) != nil
		if OfAgent(agents[0]) != want || refused != (want > Base) || CheckAgents(Caveats, agents) != nil {
			t.Errorf("%v should need level %d", defences, want)
		}
	}
}
