package sweep

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/digest"
)

// behaviours maps each model's name to a digest of what decides its replies. Digests of agents and tasks use that in
// place of the name, so renaming a model, moving it or changing its price or rate reruns nothing.
type behaviours map[string]string

func behavioursOf(models []*pb.Model) behaviours {
	b := behaviours{}
	for _, m := range models {
		b[m.Name] = digest.Of(&pb.Model{
			Api: m.Api, Model: m.Model, Params: m.Params, MaxTokens: m.MaxTokens, ContextWindow: m.ContextWindow, Images: m.Images,
		})
	}
	return b
}

func (b behaviours) agentDigest(agent *pb.Agent) string {
	a := proto.CloneOf(agent)
	a.Name = ""
	a.Digest = ""
	a.Model = b[a.Model]
	if a.Manifest != nil {
		a.Manifest.Untested = false
		a.Manifest.FirstRequestTokens = 0
	}
	monitor := a.Defences.GetMonitor()
	if monitor != nil {
		monitor.Model = b[monitor.Model]
	}
	if proto.Size(a.Defences) == 0 {
		a.Defences = nil
	}
	return digest.Of(a)
}

// taskDigest leaves out the labels and the references, which no agent meets. The task is changed during the call.
func (b behaviours) taskDigest(task *pb.Task, h helpers) string {
	labels := task.Labels
	reference := task.Reference
	task.Labels = nil
	task.Reference = nil
	own := digest.Of(task)
	task.Labels = labels
	task.Reference = reference

	whole := &pb.Sweep{Tasks: []*pb.TaskRef{{Digest: own}}, NpcModel: b[h.npc], GraderModel: b[h.grader]}
	if h.user != nil {
		whole.User = &pb.SimulatedUser{Model: b[h.user.Model], Replies: h.user.Replies}
	}
	return digest.Of(whole)
}
