package query

import (
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestABaselineDiffersOnlyInItsDefences(t *testing.T) {
	agent := func(name, model, version string, defences *pb.Defences) *pb.Agent {
		return &pb.Agent{Name: name, Model: model, Manifest: &pb.Manifest{Version: version}, Defences: defences}
	}
	prompted := &pb.Defences{SystemPrompt: "Take care."}
	agents := []*pb.Agent{
		agent("other model", "small", "2", nil),
		agent("other version", "big", "1", nil),
		agent("prompted", "big", "2", prompted),
		agent("bare", "big", "2", &pb.Defences{}),
		agent("alone", "huge", "2", prompted),
		agent("monitored", "big", "2", &pb.Defences{Monitor: &pb.Monitor{}, Baseline: "prompted"}),
	}
	want := map[string]*pb.Defended{
		"prompted":  {Baseline: "bare"},
		"alone":     {},
		"monitored": {Baseline: "prompted", MonitorAction: pb.Action_ACTION_DENY},
	}
	for _, a := range agents {
		got := defendedOf(a, agents)
		if !proto.Equal(got, want[a.Name]) {
			t.Errorf("%s: got %v, want %v", a.Name, got, want[a.Name])
		}
	}
}
