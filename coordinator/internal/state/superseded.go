package state

import (
	"cmp"
	"encoding/hex"
	"slices"

	"google.golang.org/grpc/codes"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// SupersededCell is a cell that has attempts, and that the run's sweep no longer has.
type SupersededCell struct {
	Agent *pb.Agent
	Task  *pb.TaskRef
	id    cellID
	// lastLease orders the versions of one agent and task.
	lastLease uint64
}

// Superseded lists superseded cells by agent and task. Where there are several of the same names, version 1 is the one
// that ran last, 2 the one before it, and so on.
func (r *Run) Superseded(version uint32) []SupersededCell {
	agents, tasks := r.slotOwners()
	var all []SupersededCell
	for k, value := range r.bucket(cellsBucket).all(nil) {
		id := cellID{k.u32(0), k.u32(1)}
		if _, planned := r.laneOf(id); planned {
			continue
		}
		last := attemptID{id, uint32(len(decodeCell(value).ends) - 1)}
		all = append(all, SupersededCell{Agent: agents[id.agent], Task: tasks[id.task], id: id, lastLease: r.attempt(last).Lease})
	}
	byNames := func(a, b SupersededCell) int {
		return cmp.Or(cmp.Compare(a.Agent.Name, b.Agent.Name), cmp.Compare(a.Task.Id, b.Task.Id))
	}
	slices.SortFunc(all, func(a, b SupersededCell) int { return cmp.Or(byNames(a, b), cmp.Compare(b.lastLease, a.lastLease)) })

	var chosen []SupersededCell
	var number uint32
	for i, cell := range all {
		if i > 0 && byNames(all[i-1], cell) != 0 {
			number = 0
		}
		number++
		if number == version {
			chosen = append(chosen, cell)
		}
	}
	return chosen
}

// slotOwners finds the agent and the task behind each slot. A slot holds only a hash, but a run keeps every sweep that it
// has had among its blobs. Nothing marks a blob as a sweep, so each is tried unless a sweep has named it as a bundle.
func (r *Run) slotOwners() ([]*pb.Agent, []*pb.TaskRef) {
	current := r.Plan()
	agents := make([]*pb.Agent, len(current.agents.places))
	tasks := make([]*pb.TaskRef, len(current.tasks.places))
	tried := map[string]bool{r.Sweep: true}
	learn := func(p *Plan) {
		for place, slot := range p.agents.slots {
			if int(slot) < len(agents) {
				agents[slot] = p.Agents[place]
			}
		}
		for place, slot := range p.tasks.slots {
			tried[p.Tasks[place].Bundle] = true
			if int(slot) < len(tasks) {
				tasks[slot] = p.Tasks[place]
			}
		}
	}
	learn(current)
	complete := current.agents.usesAll() && current.tasks.usesAll()
	for k := range r.bucket(usesBucket).all(nil) {
		address := hex.EncodeToString(k)
		if complete || tried[address] {
			continue
		}
		sweep, err := r.tx.readSweep(address)
		if err != nil { // It is a bundle, or a request to rescore.
			continue
		}
		earlier, _ := r.tie(sweep)
		learn(earlier)
		complete = !slices.Contains(agents, nil) && !slices.Contains(tasks, nil)
	}
	return agents, tasks
}

// CellOf reads a superseded cell, which may have been listed in an earlier transaction.
func (r *Run) CellOf(s SupersededCell) Cell {
	return Cell{run: r, id: s.id, agent: s.Agent, task: s.Task, ends: r.cell(s.id).ends, superseded: true}
}

// SupersededTrajectory is Trajectory for a version of a superseded cell.
func (r *Run) SupersededTrajectory(k *pb.AttemptKey, version uint32) (lease uint64, err error) {
	for _, s := range r.Superseded(version) {
		if s.Agent.Name == k.GetAgent() && s.Task.Id == k.GetTask() && int(k.GetRepeat()) < len(r.cell(s.id).ends) {
			return r.attempt(attemptID{s.id, k.GetRepeat()}).Lease, nil
		}
	}
	return 0, refuse(codes.NotFound, "run %s has no superseded attempt (version %d) of agent %.100q on task %.100q with repeat %d",
		r.Id, version, k.GetAgent(), k.GetTask(), k.GetRepeat())
}
