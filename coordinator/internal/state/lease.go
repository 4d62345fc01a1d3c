package state

import (
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// A lease's counter is its run's number, then this many bits that count the run's leases. So a token leads
	// straight to its run, and a run's leases go when it does.
	leaseBits = 40
	maxDetail = 1024
	// sparePardons is how many more pardons than max_invalid a cell can have. The bound ends a cell whose own fault
	// keeps being blamed on its workers.
	sparePardons = 2
)

// Lease is a stored lease with its token's counter.
type Lease struct {
	*sp.Lease
	Counter uint64
}

// RunOf gives the number of the run that a lease belongs to.
func RunOf(counter uint64) uint64 { return counter >> leaseBits }

func runPrefix(number uint64) key { return key64(number << leaseBits)[:(64-leaseBits)/8] }

func (l Lease) attemptID() attemptID { return attemptID{cellID{l.Agent, l.Task}, l.Repeat} }

// lease gives a nil run for a token that this cluster did not grant, or whose run is deleted.
func (tx *Tx) lease(token *pb.Token) (*Run, Lease) {
	l := Lease{&sp.Lease{}, token.GetCounter()}
	r := tx.run(RunOf(l.Counter))
	if token.GetEpoch() != tx.header().Epoch || r == nil || !r.bucket(leasesBucket).load(key64(l.Counter), l.Lease) {
		return nil, l
	}
	return r, l
}

func (r *Run) saveLease(l Lease) { r.bucket(leasesBucket).store(key64(l.Counter), l.Lease) }

// LiveLeases lists the leases that are out.
func (tx *Tx) LiveLeases() []Lease { return tx.liveLeases(nil) }

func (tx *Tx) liveLeases(prefix key) []Lease {
	var leases []Lease
	for k := range tx.bucket(liveBucket).all(prefix) {
		l := Lease{&sp.Lease{}, k.u64(0)}
		tx.run(RunOf(l.Counter)).bucket(leasesBucket).mustLoad(k, l.Lease)
		leases = append(leases, l)
	}
	return leases
}

// Fenced reports whether the worker has certainly lost the lease. A token from the future is not fenced: a newer leader
// may have granted it.
func (tx *Tx) Fenced(worker string, token *pb.Token) bool {
	r, l := tx.lease(token)
	if r != nil {
		return l.Worker != worker || l.State == sp.LeaseState_LEASE_STATE_FENCED
	}
	number := RunOf(l.Counter)
	return token.GetEpoch() != tx.header().Epoch || number <= tx.header().Runs && tx.run(number) == nil
}

func (tx *Tx) grant(c *sp.Grant) []Lease {
	var leases []Lease
	for _, pick := range c.Picks {
		r := tx.run(pick.Run)
		if r == nil || r.Generation != pick.Generation || r.State != pb.RunState_RUN_STATE_RUNNING {
			continue
		}
		l := Lease{
			Lease:   &sp.Lease{State: sp.LeaseState_LEASE_STATE_LIVE, Worker: c.Worker, Request: c.Request, Local: c.Local},
			Counter: r.Number<<leaseBits | (r.Leases + 1),
		}
		var found bool
		if pick.Queue == sp.Queue_QUEUE_JUDGE {
			found = r.startJudging(l, pick.Index)
		} else {
			found = r.startAttempt(l, pick, c.WorkerName)
		}
		if found {
			r.Leases++
			r.saveLease(l)
			tx.bucket(liveBucket).put(key64(l.Counter))
			leases = append(leases, l)
		}
	}
	return leases
}

func (r *Run) startAttempt(l Lease, pick *sp.Pick, workerName string) bool {
	if r.Cancelled || int(pick.Index) >= len(r.Lanes) || r.Plan().Lanes[pick.Index].Needs.Held(r.Holds) {
		return false
	}
	topUp := pick.Queue == sp.Queue_QUEUE_TOP_UP
	l.Deferred = pick.Queue == sp.Queue_QUEUE_DEFERRED && r.tx.hasLevel(feature.Caveats)
	next := r.nextFresh
	switch {
	case topUp:
		next = r.nextTopUp
	case l.Deferred:
		next = r.nextDeferred
	}
	id, found := next(pick.Index)
	if !found {
		return false
	}
	r.changeCell(id, func(c *cell) {
		l.Agent = id.agent
		l.Task = id.task
		l.Repeat = uint32(len(c.ends))
		c.ends = append(c.ends, 0)
		if topUp || l.Deferred && c.owed > 0 {
			c.owed--
		}
	})
	l.Kind = pb.LeaseKind_LEASE_KIND_ATTEMPT
	p := r.Plan()
	if p.Agents[p.Lanes[pick.Index].Agent].Kind == pb.AgentKind_AGENT_KIND_GUARD {
		l.Kind = pb.LeaseKind_LEASE_KIND_GUARD
	}
	r.bucket(attemptsBucket).store(l.attemptID().key(), &sp.Attempt{Lease: l.Counter, Worker: workerName, StartedMilli: r.tx.now})
	return true
}

// deliver is the fence. Only a lease's own worker can add to it, and only a live lease can take a result.
func (tx *Tx) deliver(c *sp.Deliver) (receipt *pb.Receipt, ended bool) {
	d := c.Delivery
	r, l := tx.lease(d.GetToken())
	if r == nil || l.Worker != c.Worker {
		return &pb.Receipt{Fenced: true}, false
	}
	if l.State == sp.LeaseState_LEASE_STATE_DONE {
		return &pb.Receipt{Chunks: l.Chunks, Done: true}, false
	}
	before := l.Chunks
	eventsBefore := l.Events
	r.addChunks(l, d.Chunks)
	switch {
	case l.State == sp.LeaseState_LEASE_STATE_FENCED:
		if l.Chunks > before && l.Kind != pb.LeaseKind_LEASE_KIND_JUDGE {
			r.addLateEvidence(l, l.Events > eventsBefore)
		}
	case d.Result != nil && l.Chunks >= d.TotalChunks:
		r.takeResult(l, d)
		ended = true
		if c.Pardon {
			r.pardon(l)
		}
		if c.CausedOutage {
			r.blameForOutages(l)
		}
	}
	r.saveLease(l)
	r.settle()
	return &pb.Receipt{Chunks: l.Chunks, Done: l.State == sp.LeaseState_LEASE_STATE_DONE, Fenced: l.State == sp.LeaseState_LEASE_STATE_FENCED}, ended
}

func (r *Run) takeResult(l Lease, d *pb.Delivery) {
	r.closeLease(l, sp.LeaseState_LEASE_STATE_DONE)
	if l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
		r.endJudging(l, d.GetVerdict(), d.GetReleased()+d.GetOutcome().GetDetail())
		return
	}
	outcome := d.GetOutcome()
	_, known := pb.Cause_name[int32(outcome.GetCause())]
	if !known || outcome.GetCause() == pb.Cause_CAUSE_UNSPECIFIED {
		outcome = &pb.Outcome{Cause: pb.Cause_CAUSE_WORKER_LOST, Detail: fmt.Sprintf("the worker gave no known cause (%v)", outcome.GetCause())}
	}
	r.endAttempt(l, outcome)
}

func (r *Run) closeLease(l Lease, state sp.LeaseState) {
	l.State = state
	r.tx.bucket(liveBucket).remove(key64(l.Counter))
}

func (r *Run) attempt(id attemptID) *sp.Attempt {
	attempt := &sp.Attempt{}
	r.bucket(attemptsBucket).mustLoad(id.key(), attempt)
	return attempt
}

func (r *Run) endAttempt(l Lease, outcome *pb.Outcome) {
	id := l.attemptID()
	valid := cause.Valid(outcome.Cause)
	outcome.Detail = plain.Clip(outcome.Detail, maxDetail)
	attempt := r.attempt(id)
	attempt.Outcome = outcome
	attempt.EndedMilli = r.tx.now
	attempt.Events = l.Events
	attempt.Judgeable = l.Kind == pb.LeaseKind_LEASE_KIND_ATTEMPT && (valid || outcome.Steps+outcome.ToolCalls > 0 || r.agentActed(l.Counter))
	end := byte(outcome.Cause)
	if r.tx.hasLevel(feature.Caveats) {
		attempt.Unchecked = needsChecking(attempt)
		if MetOutage(outcome) {
			end |= metOutage
		}
	}
	r.bucket(attemptsBucket).store(id.key(), attempt)
	r.changeCell(id.cellID, func(c *cell) {
		c.ends[id.repeat] = end
		if !valid {
			c.owed++
		}
	})
	if !valid && outcome.Cause != pb.Cause_CAUSE_INTERRUPTED {
		r.LastError = outcome.Detail
	}
	if r.wantsVerdict(r.Original, id, attempt) {
		r.enqueue(r.Original, id, nil)
	}
}

func (tx *Tx) expire(c *sp.Expire) bool {
	r, l := tx.lease(c.Token)
	if r == nil || l.State != sp.LeaseState_LEASE_STATE_LIVE {
		return false
	}
	r.closeLease(l, sp.LeaseState_LEASE_STATE_FENCED)
	blameless := c.Interrupted || l.Local || r.Cancelled
	switch {
	case l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE:
		r.loseJudging(l, blameless)
	case blameless:
		r.endAttempt(l, &pb.Outcome{Cause: pb.Cause_CAUSE_INTERRUPTED, Detail: c.Detail})
	default:
		r.endAttempt(l, &pb.Outcome{Cause: pb.Cause_CAUSE_WORKER_LOST, Detail: c.Detail})
	}
	r.saveLease(l)
	r.settle()
	return true
}

func (tx *Tx) pardon(c *sp.Pardon) {
	for _, token := range c.Tokens {
		// A run that has ended stays ended: its report may have been read.
		r, l := tx.lease(token)
		if r != nil && !Ended(r.Run) {
			r.pardon(l)
			r.saveLease(l)
			r.settle()
		}
	}
}

func (r *Run) pardon(l Lease) {
	if l.Pardoned || l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
		return
	}
	r.changeCell(l.attemptID().cellID, func(c *cell) {
		t := c.tally(r.Run)
		if !charged(causeOf(c.ends[l.Repeat])) || t.charged == 0 || c.pardoned >= r.MaxInvalid+sparePardons {
			return
		}
		l.Pardoned = true
		c.forgiven++
		c.pardoned++
		if t.givenUp {
			c.owed = r.Repeats
		}
	})
}
