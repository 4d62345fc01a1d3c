package query

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// defendedOf describes an agent's defences, or returns nil if it has none. The agents are those of its sweep.
func defendedOf(agent *pb.Agent, agents []*pb.Agent) *pb.Defended {
	if !hasDefences(agent) {
		return nil
	}
	defended := &pb.Defended{Baseline: baselineOf(agent, agents)}
	monitor := agent.Defences.Monitor
	if monitor != nil {
		defended.MonitorAction = cmp.Or(monitor.Action, pb.Action_ACTION_DENY)
		defended.Threshold = monitor.Threshold
	}
	return defended
}

func hasDefences(agent *pb.Agent) bool {
	return agent.Defences != nil && proto.Size(agent.Defences) > 0
}

// baselineOf returns the name of the agent that a defended one names, or else of the first that differs from it only in having
// no defences. If several do, they are the same agent under different names, so any will serve.
func baselineOf(agent *pb.Agent, agents []*pb.Agent) string {
	if agent.Defences.Baseline != "" {
		return agent.Defences.Baseline
	}
	for _, other := range agents {
		if other.Kind == agent.Kind && other.Model == agent.Model && !hasDefences(other) && proto.Equal(other.Manifest, agent.Manifest) {
			return other.Name
		}
	}
	return ""
}
