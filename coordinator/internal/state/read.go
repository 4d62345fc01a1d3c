package state

import (
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// Progress is the replicated part of a run's status.
func Progress(r *sp.Run) *pb.Run {
	t := r.Totals
	run := &pb.Run{
		Id: r.Id, Name: r.Name, State: r.State, Scratch: r.Scratch,
		Created: timestamp(r.CreatedMilli), Ended: timestamp(r.EndedMilli),
		K: r.K, Repeats: r.Repeats, Agents: r.Agents, Tasks: r.Tasks, Cells: uint64(len(r.Agents)) * uint64(r.Tasks),
		GivenUp: t.GivenUp, Pending: t.Pending, Running: t.Running, Valid: t.Valid, Invalid: t.Invalid, Done: t.Done,
		Judging: Judging(r), Causes: map[string]uint64{},
		SpentUsd: r.SpentUsd, BudgetUsd: r.BudgetUsd, Holds: r.Holds, VerdictSets: SetNames(r), LastError: r.LastError,
	}
	for end, n := range t.Causes {
		if n > 0 {
			run.Causes[cause.Name(pb.Cause(end))] = n
		}
	}
	return run
}

func timestamp(milli int64) *timestamppb.Timestamp {
	if milli == 0 {
		return nil
	}
	return timestamppb.New(time.UnixMilli(milli))
}

func (r *Run) plannedCells() iter.Seq2[cellID, cell] {
	return func(yield func(cellID, cell) bool) {
		for k, value := range r.bucket(cellsBucket).all(nil) {
			id := cellID{k.u32(0), k.u32(1)}
			_, planned := r.laneOf(id)
			if planned && !yield(id, decodeCell(value)) {
				return
			}
		}
	}
}

// Cell is one agent on one task, for as long as its transaction lasts.
type Cell struct {
	run   *Run
	id    cellID
	agent *pb.Agent
	task  *pb.TaskRef
	ends  []byte
	// superseded cells count towards nothing.
	superseded bool
}

// Cell takes places in the run's sweep.
func (r *Run) Cell(agent, task int) Cell {
	p := r.Plan()
	id := p.cellID(agent, task)
	return Cell{run: r, id: id, agent: p.Agents[agent], task: p.Tasks[task], ends: r.cell(id).ends}
}

// Rows counts the cell's attempts. A cell that has not started has one, which is pending.
func (c Cell) Rows() int { return max(1, len(c.ends)) }

// Status is cheaper than reading the attempt.
func (c Cell) Status(repeat int) pb.Status {
	switch {
	case len(c.ends) == 0:
		return pb.Status_STATUS_PENDING
	case c.ends[repeat] == 0:
		return pb.Status_STATUS_RUNNING
	case cause.Valid(causeOf(c.ends[repeat])):
		return pb.Status_STATUS_VALID
	default:
		return pb.Status_STATUS_INVALID
	}
}

// counted reports whether a repeat is among the first k valid ones, which is settled once all before it have ended.
func (c Cell) counted(repeat int) bool {
	valid := uint32(0)
	for earlier := range repeat {
		switch c.Status(earlier) {
		case pb.Status_STATUS_RUNNING:
			return false
		case pb.Status_STATUS_VALID:
			valid++
			if valid == c.run.K {
				return false
			}
		}
	}
	return c.Status(repeat) == pb.Status_STATUS_VALID
}

// Attempt reads one row, with its verdict from a set. It is not graded, and shares its labels with the sweep.
func (c Cell) Attempt(repeat int, set uint32) *pb.Attempt { return c.row(repeat, set, c.run.attempt) }

func (c Cell) row(repeat int, set uint32, load func(attemptID) *sp.Attempt) *pb.Attempt {
	a := &pb.Attempt{
		Key:    &pb.AttemptKey{Agent: c.agent.Name, Task: c.task.Id, Repeat: uint32(repeat)},
		Status: c.Status(repeat), Counted: !c.superseded && c.counted(repeat),
	}
	scorer.Describe(a, c.agent, c.task, c.run.Sets[c.run.judgedBy(set)].Judge)
	if a.Status == pb.Status_STATUS_PENDING {
		return a
	}
	id := attemptID{c.id, uint32(repeat)}
	stored := load(id)
	a.Worker = stored.Worker
	a.Started = timestamp(stored.StartedMilli)
	a.Ended = timestamp(stored.EndedMilli)
	a.Outcome = stored.Outcome
	a.Events = stored.Events
	a.Reviews = stored.Reviews
	a.Verdict, a.AwaitsVerdict = c.run.verdict(set, id, stored, c.task)
	a.Acted = stored.Judgeable
	if a.Status == pb.Status_STATUS_RUNNING {
		var l sp.Lease
		c.run.bucket(leasesBucket).mustLoad(key64(stored.Lease), &l)
		a.Events = l.Events
	}
	return a
}

func (r *Run) find(k *pb.AttemptKey) (attemptID, *sp.Attempt, error) {
	p := r.Plan()
	agent, ok := p.AgentNamed(k.GetAgent())
	if !ok {
		return attemptID{}, nil, refuse(codes.NotFound, "run %s has no agent %.100q", r.Id, k.GetAgent())
	}
	task, ok := p.TaskNamed(k.GetTask())
	if !ok {
		return attemptID{}, nil, refuse(codes.NotFound, "run %s has no task %.100q", r.Id, k.GetTask())
	}
	id := attemptID{p.cellID(agent, task), k.GetRepeat()}
	started := len(r.cell(id.cellID).ends)
	if int(id.repeat) >= started {
		return id, nil, refuse(codes.NotFound, "agent %q has no repeat %d of task %q: %d have started, numbered from 0", k.Agent, k.Repeat, k.Task, started)
	}
	return id, r.attempt(id), nil
}

// Trajectory gives the lease under which an attempt's chunks are stored.
func (r *Run) Trajectory(k *pb.AttemptKey) (lease uint64, err error) {
	_, attempt, err := r.find(k)
	return attempt.GetLease(), err
}

// IsLive reports whether the lease is still out.
func (tx *Tx) IsLive(lease uint64) bool { return tx.bucket(liveBucket).has(key64(lease)) }

// held gives a live lease of the worker's.
func (tx *Tx) held(worker string, token *pb.Token) (*Run, Lease, error) {
	r, l := tx.lease(token)
	if r == nil || l.Worker != worker || l.State != sp.LeaseState_LEASE_STATE_LIVE {
		return nil, l, refuse(codes.PermissionDenied, "this worker does not hold that lease")
	}
	return r, l, nil
}

// Evidence gives the run and the lease of the trajectory that a worker's judge lease is about.
func (tx *Tx) Evidence(worker string, token *pb.Token) (run string, lease uint64, err error) {
	r, l, err := tx.held(worker, token)
	if err != nil {
		return "", 0, err
	}
	if l.Kind != pb.LeaseKind_LEASE_KIND_JUDGE {
		return "", 0, refuse(codes.PermissionDenied, "only a judge lease may read a trajectory")
	}
	return r.Id, r.attempt(l.attemptID()).Lease, nil
}

// MayFetch allows a worker the bundles of a run in which it holds a lease.
func (tx *Tx) MayFetch(worker string, token *pb.Token, address string) error {
	r, _, err := tx.held(worker, token)
	if err != nil {
		return err
	}
	k := blobKey(address)
	if k == nil || !r.bucket(usesBucket).has(k) || address == r.Sweep {
		return refuse(codes.PermissionDenied, "the lease's run has no bundle %.70q", address)
	}
	return nil
}

// Brief fills in all that a worker needs to carry out a lease. It is nil if the lease's cell has left the run.
func (tx *Tx) Brief(l Lease) *pb.Lease {
	r := tx.run(RunOf(l.Counter))
	if r == nil {
		return nil
	}
	p := r.Plan()
	agent, task, planned := p.places(l.attemptID().cellID)
	if !planned {
		return nil
	}
	brief := &pb.Lease{
		Token: &pb.Token{Epoch: tx.header().Epoch, Counter: l.Counter}, Kind: l.Kind, Run: r.Id,
		Attempt: &pb.AttemptKey{Agent: p.Agents[agent].Name, Task: p.Tasks[task].Id, Repeat: l.Repeat},
		Task:    p.Tasks[task], Agent: p.Agents[agent],
	}
	if l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
		r.briefJudge(brief, l)
		return brief
	}
	brief.Models = p.Lanes[p.LaneOf(agent, task)].Needs.Models
	brief.NpcModel = p.NpcModel
	brief.User = p.User
	brief.GraderModel = p.GraderModel
	return brief
}

func (r *Run) briefJudge(brief *pb.Lease, l Lease) {
	id := l.attemptID()
	set := r.Sets[l.Set]
	attempt := r.attempt(id)
	brief.VerdictSet = SetName(r.Run, l.Set)
	brief.Outcome = attempt.Outcome
	if judges(set, brief.Task) {
		brief.Judge = set.Judge
		brief.Models = []*pb.Model{set.Model}
	}
	brief.Prior, _ = r.inherited(l.Set, id, attempt, brief.Task)
	address := r.recheck(l.Set, id, attempt, brief.Task)
	if address != "" {
		brief.Task = proto.CloneOf(brief.Task)
		brief.Recheck = true
		brief.Task.Bundle = address
	}
}
