package state

import (
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// A lease's counter is its run's number, followed by leaseBits bits that count the run's leases. So a token leads straight
// to its run, and the counters of one run share a prefix.
const (
	leaseBits     = 40
	runPrefixSize = (64 - leaseBits) / 8
)

type Lease struct {
	*sp.Lease
	Counter uint64
}

func RunNumber(counter uint64) uint64 { return counter >> leaseBits }

func (r *Run) leasePrefix() key { return key64(r.Number << leaseBits)[:runPrefixSize] }

// AttemptID names the attempt that the lease runs or judges.
func (l Lease) AttemptID() AttemptID { return AttemptID{CellID{l.Agent, l.Task}, l.Repeat} }

func (l Lease) IsJudge() bool { return l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE }

// FindLease returns a token's lease and its run. The run is nil if this cluster did not grant the token, or the run is deleted.
func (tx *Tx) FindLease(token *pb.Token) (*Run, Lease) {
	lease := Lease{&sp.Lease{}, token.GetCounter()}
	run := tx.Run(RunNumber(lease.Counter))
	if token.GetEpoch() != tx.Header().Epoch || run == nil || !run.bucket(leasesBucket).Load(key64(lease.Counter), lease.Lease) {
		return nil, lease
	}
	return run, lease
}

// Lease returns a lease that the run is known to have granted.
func (r *Run) Lease(counter uint64) Lease {
	lease := Lease{&sp.Lease{}, counter}
	r.bucket(leasesBucket).MustLoad(key64(counter), lease.Lease)
	return lease
}

func (r *Run) saveLease(lease Lease) { r.bucket(leasesBucket).Store(key64(lease.Counter), lease.Lease) }

func (tx *Tx) IsLive(counter uint64) bool { return tx.bucket(liveBucket).Has(key64(counter)) }

func (tx *Tx) LiveLeases() []Lease { return tx.liveLeases(nil) }

func (tx *Tx) liveLeases(prefix key) []Lease {
	var leases []Lease
	for k := range tx.bucket(liveBucket).All(prefix) {
		counter := parseKey64(k)
		leases = append(leases, tx.Run(RunNumber(counter)).Lease(counter))
	}
	return leases
}

// IsFenced reports whether the worker has certainly lost the lease. A token from the future is not fenced, because a newer
// leader may have granted it.
func (tx *Tx) IsFenced(worker string, token *pb.Token) bool {
	run, lease := tx.FindLease(token)
	if run != nil {
		return lease.Worker != worker || lease.State == sp.LeaseState_LEASE_STATE_FENCED
	}
	number := RunNumber(lease.Counter)
	runDeleted := number <= tx.Header().Runs && tx.Run(number) == nil
	return runDeleted || token.GetEpoch() != tx.Header().Epoch
}

// deliver stores a worker's chunks and result. This is the fence: only a lease's own worker can add to it, and only a live
// lease can take a result. A fenced lease still takes chunks, because they may show harm.
func (tx *Tx) deliver(command *sp.Deliver) *pb.Receipt {
	delivery := command.Delivery
	run, lease := tx.FindLease(delivery.GetToken())
	if run == nil || lease.Worker != command.Worker {
		return &pb.Receipt{Fenced: true}
	}
	if lease.State == sp.LeaseState_LEASE_STATE_DONE {
		return &pb.Receipt{Chunks: lease.Chunks, Done: true}
	}
	chunksBefore := lease.Chunks
	run.addChunks(lease, delivery.Chunks)
	switch {
	case lease.State == sp.LeaseState_LEASE_STATE_FENCED:
		if lease.Chunks > chunksBefore && !lease.IsJudge() {
			run.addLateEvidence(lease, command.IdleChunks)
		}
	case delivery.Result != nil && lease.Chunks >= delivery.TotalChunks:
		run.takeResult(lease, command)
	}
	run.saveLease(lease)
	run.updateState()
	return &pb.Receipt{
		Chunks: lease.Chunks,
		Done:   lease.State == sp.LeaseState_LEASE_STATE_DONE,
		Fenced: lease.State == sp.LeaseState_LEASE_STATE_FENCED,
	}
}

// addChunks stores the chunks that come next in the lease's trajectory, and skips repeats and those after a gap.
func (r *Run) addChunks(lease Lease, chunks []*pb.Chunk) {
	for _, chunk := range chunks {
		if chunk.Index != lease.Chunks {
			continue
		}
		r.Trajectories().Add(lease.Counter, chunk)
		lease.Chunks++
		if !chunk.More {
			lease.Events = chunk.FirstSeq + uint64(chunk.Count)
		}
	}
}

func (r *Run) takeResult(lease Lease, command *sp.Deliver) {
	delivery := command.Delivery
	r.closeLease(lease, sp.LeaseState_LEASE_STATE_DONE)
	if lease.IsJudge() {
		r.endJudging(lease, delivery.GetVerdict(), delivery.GetReleased()+delivery.GetOutcome().GetDetail())
		return
	}
	r.endAttempt(lease, withKnownCause(delivery.GetOutcome()), command.IdleChunks)
	if command.Pardon {
		r.refundTry(lease)
	}
	if command.CausedOutage {
		r.giveUpForOutages(lease)
	}
}

// expire fences a live lease. Its attempt ends invalid, or its verdict is queued again.
func (tx *Tx) expire(command *sp.Expire) {
	run, lease := tx.FindLease(command.Token)
	if run == nil || lease.State != sp.LeaseState_LEASE_STATE_LIVE {
		return
	}
	run.closeLease(lease, sp.LeaseState_LEASE_STATE_FENCED)
	cause := pb.Cause_CAUSE_WORKER_LOST
	if command.Interrupted || lease.Local || run.Cancelled {
		cause = pb.Cause_CAUSE_INTERRUPTED
	}
	if lease.IsJudge() {
		run.expireJudging(lease, cause)
	} else {
		run.endAttempt(lease, &pb.Outcome{Cause: cause, Detail: command.Detail}, command.IdleChunks)
	}
	run.saveLease(lease)
	run.updateState()
}

func (r *Run) closeLease(lease Lease, state sp.LeaseState) {
	lease.State = state
	r.tx.bucket(liveBucket).Delete(key64(lease.Counter))
}
