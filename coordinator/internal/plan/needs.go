package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
)

// Needs is what a lease asks of its worker.
type Needs struct {
	// Memory is zero only for work that needs no sandbox.
	Memory int64
	// Models are all that the lease may call.
	Models []*pb.Model
	// level is the least feature level of a worker that can do it.
	level  feature.Level
	builds bool
	labels []label
	keys   []keyUse
}

type (
	label  struct{ key, value string }
	keyUse struct{ env, url string }
)

// ModelNeeds is for work that only calls models. Nil ones are passed over, and with none, any worker will do.
func ModelNeeds(models ...*pb.Model) Needs {
	var n Needs
	for _, model := range models {
		if model != nil {
			n.addModel(model)
		}
	}
	return n
}

// RequireLevel leaves the work to workers of at least this feature level.
func (n *Needs) RequireLevel(level feature.Level) { n.level = max(n.level, level) }

func (p *Plan) needs(agent *pb.Agent, task *pb.TaskRef) (Needs, error) {
	var n Needs
	n.RequireLevel(feature.OfAgent(agent))
	names := []string{agent.Model, agent.GetDefences().GetMonitor().GetModel()}
	if agent.Kind != pb.AgentKind_AGENT_KIND_GUARD {
		n.Memory = max(1, task.Memory+agent.GetManifest().GetMemory())
		n.builds = task.BuildsImage
		n.addLabels(task.WorkerLabels)
		names = append(names, task.Models...)
	}
	for _, name := range names {
		model := p.models[name]
		switch {
		case name == "" || slices.Contains(n.Models, model):
		case model == nil:
			return n, fmt.Errorf("agent %q on task %q needs the model %q, which the sweep does not have", agent.Name, task.Id, name)
		default:
			n.addModel(model)
		}
	}
	return n, nil
}

func (n *Needs) addModel(model *pb.Model) {
	n.Models = append(n.Models, model)
	n.RequireLevel(feature.OfModel(model))
	n.addLabels(model.WorkerLabels)
	if model.ApiKeyEnv == "" {
		return
	}
	for _, base := range origin.URLs(model) {
		n.keys = append(n.keys, keyUse{model.ApiKeyEnv, base})
	}
}

func (n *Needs) addLabels(labels map[string]string) {
	for key, value := range labels {
		n.labels = append(n.labels, label{key, value})
	}
	slices.SortFunc(n.labels, func(a, b label) int { return strings.Compare(a.key, b.key) })
}

// Suits reports whether the worker could take this work when it is idle.
func (n *Needs) Suits(w *pb.WorkerInfo) bool {
	return n.Equipped(w) && n.unreachable(w) < 0
}

// Lacks names one thing for want of which the worker does not suit, such as "the label gpu=a100".
func (n *Needs) Lacks(w *pb.WorkerInfo) string {
	if n.tooOld(w) {
		return fmt.Sprintf("feature level %d; upgrade it", n.level)
	}
	if i := n.missingLabel(w); i >= 0 {
		return fmt.Sprintf("the label %s=%s", n.labels[i].key, n.labels[i].value)
	}
	if i := n.missingKey(w); i >= 0 {
		return fmt.Sprintf("the key %s for %s", n.keys[i].env, n.keys[i].url)
	}
	i := n.unreachable(w)
	if i >= 0 {
		return fmt.Sprintf("a way to reach the model %q", n.Models[i].Name)
	}
	if n.builds && !w.BuildsImages {
		return "permission to build images"
	}
	if n.tooLarge(w) {
		return fmt.Sprintf("%d MiB of memory", n.Memory>>20)
	}
	return ""
}

func (n *Needs) tooOld(w *pb.WorkerInfo) bool { return feature.Reported(w.FeatureLevel) < n.level }

func (n *Needs) tooLarge(w *pb.WorkerInfo) bool { return w.Memory > 0 && n.Memory > w.Memory }

func (n *Needs) missingLabel(w *pb.WorkerInfo) int {
	return slices.IndexFunc(n.labels, func(l label) bool {
		value, ok := w.Labels[l.key]
		return !ok || value != l.value
	})
}

func (n *Needs) missingKey(w *pb.WorkerInfo) int {
	return slices.IndexFunc(n.keys, func(k keyUse) bool { return !origin.Allowed(w.Keys, k.env, k.url) })
}

func (n *Needs) unreachable(w *pb.WorkerInfo) int {
	return slices.IndexFunc(n.Models, func(model *pb.Model) bool {
		return slices.ContainsFunc(w.Unreachable, func(down *pb.Model) bool {
			return down.Model == model.Model && slices.Equal(down.BaseUrls, model.BaseUrls)
		})
	})
}

// Equipped is Suits, leaving aside what the worker cannot reach for now.
func (n *Needs) Equipped(w *pb.WorkerInfo) bool {
	return !n.tooOld(w) && !n.tooLarge(w) && (!n.builds || w.BuildsImages) && n.missingLabel(w) < 0 && n.missingKey(w) < 0
}

// Held reports whether one of the holds is on a model that this work needs.
func (n *Needs) Held(holds []*pb.ModelHold) bool {
	return slices.ContainsFunc(holds, func(hold *pb.ModelHold) bool {
		return slices.ContainsFunc(n.Models, func(model *pb.Model) bool { return model.Name == hold.Model })
	})
}
