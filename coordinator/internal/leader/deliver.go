package leader

import (
	"cmp"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// leaseResult is the outcome of a live lease, on its way to the log.
type leaseResult struct {
	lease   *liveLease
	token   *pb.Token
	outcome *pb.Outcome
	// pardoned is set by blame if the failure is the worker's, and must not use up one of the cell's tries.
	pardoned bool
	// causedOutage is set by outages if the cell has been shown to bring its model down, and is to be given up.
	causedOutage bool
}

// Deliver commits a worker's chunks and results, and returns a receipt for each delivery, and the first error.
func (t *Term) Deliver(workerID string, deliveries []*pb.Delivery) ([]*pb.Receipt, error) {
	for _, delivery := range deliveries {
		replaceUnknownResult(delivery)
	}
	results := t.assessDeliveries(workerID, deliveries)

	proposals := make([][]*replica.Proposal, len(deliveries))
	for i, delivery := range deliveries {
		idleChunks := query.IdleChunks(t.machine, delivery)
		for _, piece := range splitDelivery(delivery) {
			command := &sp.Deliver{
				Worker:       workerID,
				Delivery:     piece,
				Pardon:       results[i].pardoned,
				CausedOutage: results[i].causedOutage,
				IdleChunks:   idleChunks,
			}
			proposal := t.raft.node.Propose(&sp.Command{Body: &sp.Command_Deliver{Deliver: command}})
			proposals[i] = append(proposals[i], proposal)
		}
	}
	var firstErr error
	receipts := make([]*pb.Receipt, len(deliveries))
	for i, pieces := range proposals {
		receipt, err := t.awaitReceipt(pieces)
		receipts[i] = receipt
		firstErr = cmp.Or(firstErr, err)
	}

	epoch := t.machine.Live().Epoch
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	w := t.fleet.get(workerID)
	for i, receipt := range receipts {
		token := deliveries[i].Token
		leaseEnded := receipt.GetDone() || receipt.GetFenced()
		if leaseEnded && token.GetEpoch() == epoch {
			delete(w.leases, token.GetCounter())
		}
	}
	if w.failures.onProbation() { // The worker may have been waiting for its one lease to end.
		t.dispatcher.wakeup.Notify()
	}
	return receipts, firstErr
}

// assessDeliveries renews the leases that the deliveries belong to, and passes each new outcome to blame and to outages. It
// returns one result for each delivery, which is zero unless the delivery has a new outcome.
func (t *Term) assessDeliveries(workerID string, deliveries []*pb.Delivery) []leaseResult {
	epoch := t.machine.Live().Epoch
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	w := t.fleet.get(workerID)
	results := make([]leaseResult, len(deliveries))
	var fresh []*leaseResult
	for i, delivery := range deliveries {
		lease := t.fleet.confirm(w, delivery.Token, epoch)
		if lease == nil || lease.assessed || delivery.GetOutcome() == nil {
			continue
		}
		lease.assessed = true
		results[i] = leaseResult{lease: lease, token: delivery.Token, outcome: delivery.GetOutcome()}
		fresh = append(fresh, &results[i])
	}
	t.blame.assess(w, fresh)
	t.outages.assess(fresh, t.fleet.now)
	return results
}

// awaitReceipt waits for all the pieces of one delivery, and returns the receipt of the last. If any piece fails it returns no
// receipt. During a failed hand-over Raft can refuse one piece and accept the next, whose receipt would show no progress, and
// the worker would then give up the lease.
func (t *Term) awaitReceipt(pieces []*replica.Proposal) (*pb.Receipt, error) {
	var last *pb.Receipt
	var firstErr error
	for _, piece := range pieces {
		result, err := t.raft.wait(piece)
		last = result.Receipt
		firstErr = cmp.Or(firstErr, err)
	}
	if firstErr != nil {
		return nil, firstErr
	}
	return last, nil
}

// replaceUnknownResult turns a result that this build cannot read into a failure. If the leader refused such a result, the
// worker would send it again for ever.
func replaceUnknownResult(delivery *pb.Delivery) {
	unknown := feature.UnknownValue(delivery)
	if unknown == "" {
		return
	}
	detail := "the worker gave " + unknown
	if delivery.GetVerdict() != nil {
		delivery.Result = &pb.Delivery_Verdict{Verdict: &pb.Verdict{Error: detail}}
		return
	}
	delivery.Result = &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_WORKER_LOST, Detail: detail}}
}

// splitDelivery cuts a delivery into pieces that each fit an entry of the log. The result goes with the last piece.
func splitDelivery(d *pb.Delivery) []*pb.Delivery {
	var pieces []*pb.Delivery
	start := 0
	size := 0
	for i, chunk := range d.Chunks {
		size += len(chunk.Data)
		if size > trajectory.MaxChunk && i > start {
			pieces = append(pieces, &pb.Delivery{Token: d.Token, Chunks: d.Chunks[start:i]})
			start = i
			size = len(chunk.Data)
		}
	}
	last := &pb.Delivery{Token: d.Token, Chunks: d.Chunks[start:], TotalChunks: d.TotalChunks, Result: d.Result}
	return append(pieces, last)
}
