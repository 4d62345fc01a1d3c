package state

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// RunPlan is one generation of a run's sweep, with the ordinals under which its cells are stored. It never changes.
//
// An agent or a task has two numbers. Its index is its position in this sweep. Its ordinal is its position among all of the
// agents or tasks that the run has ever had, in order of arrival. So reordering a sweep moves nothing that is stored, and an
// edited task, whose digest differs, gets a new ordinal and starts afresh.
type RunPlan struct {
	*plan.IndexedSweep
	run, generation uint64
	agents, tasks   numbering
}

type numbering struct {
	ordinals []uint32 // by index
	indexes  []int32  // by ordinal
}

// notInSweep is the index of an ordinal that this sweep does not use.
const notInSweep = -1

func (n numbering) index(ordinal uint32) int {
	if int(ordinal) >= len(n.indexes) {
		return notInSweep
	}
	return int(n.indexes[ordinal])
}

// identity is a hash of an agent's or a task's name and digest.
type identity [identitySize]byte

const identitySize = 16

func newIdentity(name, digest string) identity {
	text := key32(uint32(len(name)))
	text = append(text, name...)
	text = append(text, digest...)
	sum := sha256.Sum256(text)
	return identity(sum[:])
}

// assignOrdinals numbers the items of a sweep. The registry is the identities that the run has had, joined in order of ordinal.
// Items that are not in the registry are appended to it.
func assignOrdinals[T any](registry *[]byte, items []T, identify func(T) identity) numbering {
	known := make(map[identity]uint32, len(*registry)/identitySize)
	for stored := range slices.Chunk(*registry, identitySize) {
		ordinal := uint32(len(known))
		known[identity(stored)] = ordinal
	}
	n := numbering{indexes: slices.Repeat([]int32{notInSweep}, len(known))}
	for index, item := range items {
		id := identify(item)
		ordinal, ok := known[id]
		if !ok {
			ordinal = uint32(len(n.indexes))
			*registry = append(*registry, id[:]...)
			n.indexes = append(n.indexes, notInSweep)
		}
		n.ordinals = append(n.ordinals, ordinal)
		n.indexes[ordinal] = int32(index)
	}
	return n
}

// newPlan gives ordinals to a sweep's agents and tasks. It also returns the run's registries with any new identities, which
// the caller must store if the sweep is to become the run's.
func (r *Run) newPlan(sweep *plan.IndexedSweep) (*RunPlan, *sp.Slots) {
	registries := &sp.Slots{}
	r.bucket(ordinalsBucket).Load(key(soleKey), registries)
	p := &RunPlan{IndexedSweep: sweep, run: r.Number, generation: r.Generation}
	p.agents = assignOrdinals(&registries.Agents, sweep.Agents, func(a *pb.Agent) identity { return newIdentity(a.Name, a.Digest) })
	p.tasks = assignOrdinals(&registries.Tasks, sweep.Tasks, func(t *pb.TaskRef) identity { return newIdentity(t.Id, t.Digest) })
	return p, registries
}

func (tx *Tx) readSweep(address string) (*plan.IndexedSweep, error) {
	sweep := &pb.Sweep{}
	if err := tx.unpack(address, sweep); err != nil {
		return nil, err
	}
	return plan.New(sweep)
}

func (r *Run) Plan() *RunPlan {
	machine := r.tx.machine
	if r.plan == nil {
		r.plan = machine.plans.find(r.Run)
	}
	if r.plan == nil {
		sweep, err := r.tx.readSweep(r.Sweep)
		if err != nil {
			r.tx.bucket(blobsBucket).PanicMissing(fmt.Sprintf("a readable sweep for run %s (%v)", r.Id, err))
		}
		r.plan, _ = r.newPlan(sweep)
		machine.plans.add(r.plan, machine.Live())
	}
	return r.plan
}

// Plan returns the plan of a run that came from Live, or nil if the run has since been deleted or given another sweep.
func (m *Machine) Plan(run *sp.Run) *RunPlan {
	p := m.plans.find(run)
	if p != nil {
		return p
	}
	// An error leaves p nil, and damage is reported through Damaged.
	_ = m.View(func(tx *Tx) error {
		current := tx.Run(run.Number)
		if current != nil && current.Generation == run.Generation {
			p = current.Plan()
		}
		return nil
	})
	return p
}

func (p *RunPlan) CellID(agent, task int) CellID {
	return CellID{Agent: p.agents.ordinals[agent], Task: p.tasks.ordinals[task]}
}

func (p *RunPlan) Indexes(id CellID) (agent, task int, inSweep bool) {
	agent = p.agents.index(id.Agent)
	task = p.tasks.index(id.Task)
	return agent, task, agent != notInSweep && task != notInSweep
}

func (p *RunPlan) Has(id CellID) bool {
	_, _, inSweep := p.Indexes(id)
	return inSweep
}

func (p *RunPlan) laneOf(id CellID) (lane uint32, inSweep bool) {
	agent, task, inSweep := p.Indexes(id)
	if !inSweep {
		return 0, false
	}
	return uint32(p.LaneOf(agent, task)), true
}

// NeedsOf returns what an attempt's lease needs from a worker. It returns nil if the plan is nil or lacks the lease's cell.
func (p *RunPlan) NeedsOf(lease Lease) *plan.Needs {
	if p == nil {
		return nil
	}
	lane, inSweep := p.laneOf(lease.AttemptID().CellID)
	if !inSweep {
		return nil
	}
	return &p.Lanes[lane].Needs
}
