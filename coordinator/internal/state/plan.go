package state

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	slotSize = 16
	// idlePlans is how many plans are kept beside those of active runs.
	idlePlans = 2
)

// Plan is one generation of a run's sweep, tied to the slots under which its cells are stored. It never changes.
type Plan struct {
	*plan.Plan
	run, generation uint64
	agents, tasks   numbering
}

// numbering maps between places in a sweep and slots.
type numbering struct {
	slots  []uint32
	places []int32 // -1 for a slot that this sweep does not use
}

func (n numbering) place(slot uint32) (int, bool) {
	if int(slot) >= len(n.places) || n.places[slot] < 0 {
		return 0, false
	}
	return int(n.places[slot]), true
}

// usesAll reports whether the sweep has all that the run has ever had.
func (n numbering) usesAll() bool { return len(n.slots) == len(n.places) }

// number finds each item's slot in registry, and adds those that have none.
func number[T any](registry *[]byte, items []T, identity func(T) (name, digest string)) numbering {
	slots := make(map[[slotSize]byte]uint32, len(*registry)/slotSize)
	for i := 0; i < len(*registry); i += slotSize {
		slots[[slotSize]byte((*registry)[i:])] = uint32(i / slotSize)
	}
	n := numbering{slots: make([]uint32, len(items))}
	var text []byte
	for place, item := range items {
		name, digest := identity(item)
		text = append(append(append(text[:0], key32(uint32(len(name)))...), name...), digest...)
		sum := sha256.Sum256(text)
		slot, known := slots[[slotSize]byte(sum[:])]
		if !known {
			slot = uint32(len(*registry) / slotSize)
			*registry = append(*registry, sum[:slotSize]...)
		}
		n.slots[place] = slot
	}
	n.places = slices.Repeat([]int32{-1}, len(*registry)/slotSize)
	for place, slot := range n.slots {
		n.places[slot] = int32(place)
	}
	return n
}

// tie numbers a sweep's agents and tasks for the run, and gives the slots with any new ones.
func (r *Run) tie(p *plan.Plan) (*Plan, *sp.Slots) {
	slots := &sp.Slots{}
	r.bucket(slotsBucket).load(key(singleKey), slots)
	return &Plan{
		Plan: p, run: r.Number, generation: r.Generation,
		agents: number(&slots.Agents, p.Agents, func(a *pb.Agent) (string, string) { return a.Name, a.Digest }),
		tasks:  number(&slots.Tasks, p.Tasks, func(t *pb.TaskRef) (string, string) { return t.Id, t.Digest }),
	}, slots
}

func (tx *Tx) readSweep(address string) (*plan.Plan, error) {
	sweep := &pb.Sweep{}
	if err := tx.unpack(address, sweep); err != nil {
		return nil, err
	}
	return plan.New(sweep)
}

// Plan gives the run's current plan.
func (r *Run) Plan() *Plan {
	if r.planned == nil {
		r.planned = r.tx.machine.plans.find(r.Run)
	}
	if r.planned == nil {
		p, err := r.tx.readSweep(r.Sweep)
		if err != nil {
			r.tx.bucket(blobsBucket).panicMissing(fmt.Sprintf("a readable sweep for run %s (%v)", r.Id, err))
		}
		r.planned, _ = r.tie(p)
		r.tx.machine.plans.add(r.planned, r.tx.machine.Live())
	}
	return r.planned
}

// Plan gives the plan of a run from Live, or nil if the run has changed its sweep or gone since.
func (m *Machine) Plan(run *sp.Run) *Plan {
	p := m.plans.find(run)
	if p == nil {
		// An error leaves p nil, and damage is reported through Damaged.
		_ = m.View(func(tx *Tx) error {
			r := tx.run(run.Number)
			if r != nil && r.Generation == run.Generation {
				p = r.Plan()
			}
			return nil
		})
	}
	return p
}

// planCache spares decoding a sweep for each command. A run's number and generation never name two sweeps.
type planCache struct {
	mu    sync.Mutex
	plans []*Plan // oldest first
}

func (c *planCache) find(run *sp.Run) *Plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.plans {
		if p.run == run.Number && p.generation == run.Generation {
			return p
		}
	}
	return nil
}

func (c *planCache) add(added *Plan, live *Live) {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := 0
	for i, p := range slices.Backward(c.plans) {
		outdated := p.run == added.run && p.generation <= added.generation
		if !outdated && live.Active[p.run].GetGeneration() == p.generation {
			continue
		}
		idle++
		if outdated || idle > idlePlans {
			c.plans = slices.Delete(c.plans, i, i+1)
		}
	}
	c.plans = append(c.plans, added)
}

// NeedsOf gives what an attempt's lease asks of a worker. It is nil if there is no plan, or the cell is not in it.
func (p *Plan) NeedsOf(l Lease) *plan.Needs {
	if p == nil {
		return nil
	}
	agent, task, planned := p.places(l.attemptID().cellID)
	if !planned {
		return nil
	}
	return &p.Lanes[p.LaneOf(agent, task)].Needs
}
