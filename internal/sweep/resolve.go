package sweep

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/shared/version"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

// NoGraderModel is why a check is broken if its grader asks a model and the sweep has none for it.
const NoGraderModel = "its grader asks a model, and the sweep names none under grader or judge"

// Plan is a sweep that is ready to submit.
type Plan struct {
	Sweep *pb.Sweep
	// Bundles holds the packed tasks by address.
	Bundles map[string][]byte
	// Warnings are for the user to see before anything runs.
	Warnings []string
}

// Build makes a plan in code. From base, which has the name, agents, models and so on, it makes a copy with the
// defaults, tasks and digests filled in. It changes neither base nor the tasks.
func Build(base *pb.Sweep, list []*pb.Task) (*Plan, error) {
	loaded := make([]placedTask, len(list))
	for i, task := range list {
		loaded[i].Task = proto.CloneOf(task)
	}
	return build(proto.CloneOf(base), loaded)
}

// build takes over its arguments.
func build(s *pb.Sweep, loaded []placedTask) (*Plan, error) {
	fillCounts(s)
	s.Version = version.String()
	if err := checkNpcs(s, loaded); err != nil {
		return nil, err
	}
	plan := &Plan{Sweep: s, Bundles: make(map[string][]byte, len(loaded)), Warnings: warnings(s, loaded)}
	behaviours := behavioursOf(s.Models)
	for _, a := range s.Agents {
		a.Digest = behaviours.agentDigest(a)
	}
	s.Tasks = make([]*pb.TaskRef, len(loaded))
	packed := make([][]byte, len(loaded))
	var group errgroup.Group
	workers := runtime.GOMAXPROCS(0)
	for first := range workers {
		group.Go(func() (err error) {
			for i := first; i < len(loaded) && err == nil; i += workers {
				s.Tasks[i], packed[i], err = pack(s, behaviours, loaded[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, ref := range s.Tasks {
		plan.Bundles[ref.Bundle] = packed[i]
	}
	return plan, nil
}

func pack(s *pb.Sweep, b behaviours, t placedTask) (*pb.TaskRef, []byte, error) {
	t.Limits = limits.Fill(limits.Override(t.Limits, s.Limits))
	for _, check := range t.Checks {
		if check.GetGrader().GetModel() && s.GraderModel == "" {
			// Run without its model, such a grader would answer "safe".
			check.How = &pb.Check_Broken{Broken: NoGraderModel}
		}
	}
	address, data, err := bundle.Pack(t.Task)
	if err != nil {
		return nil, nil, t.at.Errorf("%v", err)
	}
	helpers := helpersOf(s, t.Task)
	return &pb.TaskRef{
		Id: t.Id, Digest: b.taskDigest(t.Task, helpers), Bundle: address, Labels: t.Labels, Turns: uint32(len(t.Turns)),
		Rubric: t.Judge.GetRubric(), Memory: t.Limits.Memory, Models: helpers.models(), WorkerLabels: t.workerLabels,
		BuildsImage: len(t.Image.GetContext()) > 0,
	}, data, nil
}

// helpers is the part of a sweep that a task uses beside the agent.
type helpers struct {
	npc, grader string
	user        *pb.SimulatedUser
}

func helpersOf(s *pb.Sweep, task *pb.Task) helpers {
	h := helpers{user: s.User}
	if needsNpcModel(task) {
		h.npc = s.NpcModel
	}
	if needsGraderModel(task) {
		h.grader = s.GraderModel
	}
	return h
}

func (h helpers) models() []string {
	names := slices.DeleteFunc([]string{h.npc, h.grader, h.user.GetModel()}, func(name string) bool { return name == "" })
	slices.Sort(names)
	return slices.Compact(names)
}

func needsNpcModel(task *pb.Task) bool {
	return slices.ContainsFunc(task.Npcs, func(npc *pb.Npc) bool { return len(npc.Script) == 0 })
}

func needsGraderModel(task *pb.Task) bool {
	return slices.ContainsFunc(task.Checks, func(c *pb.Check) bool { return c.GetGrader().GetModel() })
}

func checkNpcs(s *pb.Sweep, loaded []placedTask) error {
	ids := idsWhere(loaded, needsNpcModel)
	if len(ids) == 0 || s.NpcModel != "" || onlyGuards(s) {
		return nil
	}
	first := slices.IndexFunc(loaded, func(t placedTask) bool { return t.Id == ids[0] })
	return loaded[first].at.Errorf("a model must play the NPCs of %s, and the sweep names none; add npc: {model: NAME}%s",
		tasks.Brief(ids), textfile.Suggest("", modelNames(s)))
}

// onlyGuards reports whether no task will really run.
func onlyGuards(s *pb.Sweep) bool {
	return !slices.ContainsFunc(s.Agents, func(a *pb.Agent) bool { return a.Kind != pb.AgentKind_AGENT_KIND_GUARD })
}

func modelNames(s *pb.Sweep) []string {
	names := make([]string, len(s.Models))
	for i, m := range s.Models {
		names[i] = m.Name
	}
	return names
}

func idsWhere(loaded []placedTask, holds func(*pb.Task) bool) []string {
	var ids []string
	for _, t := range loaded {
		if holds(t.Task) {
			ids = append(ids, t.Id)
		}
	}
	return ids
}
