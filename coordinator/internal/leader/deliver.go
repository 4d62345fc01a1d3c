package leader

import (
	"cmp"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// Deliver commits a worker's chunks and results, and gives a receipt for each delivery.
func (t *Term) Deliver(workerID string, deliveries []*pb.Delivery) ([]*pb.Receipt, error) {
	for _, delivery := range deliveries {
		replaceUnknownResult(delivery)
	}
	pardons, blamed := t.receive(workerID, deliveries)
	proposals := make([][]*replica.Proposal, len(deliveries))
	for i, delivery := range deliveries {
		for _, part := range split(delivery) {
			command := &sp.Deliver{Worker: workerID, Delivery: part, Pardon: pardons[delivery], CausedOutage: blamed[delivery]}
			proposals[i] = append(proposals[i], t.node.Propose(&sp.Command{Body: &sp.Command_Deliver{Deliver: command}}))
		}
	}
	var failed error
	receipts := make([]*pb.Receipt, len(deliveries))
	for i, parts := range proposals {
		receipt, err := t.awaitParts(parts)
		receipts[i] = receipt
		failed = cmp.Or(failed, err)
	}
	epoch := t.machine.Live().Epoch
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.worker(workerID)
	for i, receipt := range receipts {
		token := deliveries[i].Token
		if (receipt.GetDone() || receipt.GetFenced()) && token.GetEpoch() == epoch {
			delete(w.leases, token.GetCounter())
		}
	}
	if w.onProbation() {
		t.wakeDispatcher()
	}
	return receipts, failed
}

// awaitParts gives the last part's receipt, or none if any part failed. During a hand-over that fails, Raft refuses one
// part and takes the next. That one's receipt would show no progress, and the worker would give the lease up.
func (t *Term) awaitParts(parts []*replica.Proposal) (*pb.Receipt, error) {
	var last *pb.Receipt
	var failed error
	for _, part := range parts {
		result, err := t.wait(part)
		last = result.Receipt
		failed = cmp.Or(failed, err)
	}
	if failed != nil {
		return nil, failed
	}
	return last, nil
}

// replaceUnknownResult turns a result that this build cannot read into a failure. Refusing it would make the worker
// send it again for ever.
func replaceUnknownResult(delivery *pb.Delivery) {
	unknown := feature.UnknownValue(delivery)
	if unknown == "" {
		return
	}
	why := "the worker gave " + unknown
	if delivery.GetVerdict() != nil {
		delivery.Result = &pb.Delivery_Verdict{Verdict: &pb.Verdict{Error: why}}
		return
	}
	delivery.Result = &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_WORKER_LOST, Detail: why}}
}

// receive takes deliveries as signs of life, and says which of their failures are the worker's own and which of their
// outages the cell's own.
func (t *Term) receive(workerID string, deliveries []*pb.Delivery) (pardons, blamed map[*pb.Delivery]bool) {
	epoch := t.machine.Live().Epoch
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.worker(workerID)
	var ends []ending
	for _, delivery := range deliveries {
		h := w.leases[delivery.GetToken().GetCounter()]
		if h == nil || delivery.Token.Epoch != epoch {
			continue
		}
		t.hear(h)
		h.confirmed = true
		if delivery.GetOutcome() != nil && !h.assessed {
			h.assessed = true
			ends = append(ends, ending{lease: h.Lease, granted: h.granted, delivery: delivery})
		}
	}
	return t.assess(w, ends), t.assessOutages(ends)
}

// split cuts a delivery into parts that each fit an entry of the log. The result goes with the last.
func split(d *pb.Delivery) []*pb.Delivery {
	var parts []*pb.Delivery
	start := 0
	size := 0
	for i, chunk := range d.Chunks {
		size += len(chunk.Data)
		if size > trajectory.MaxChunk && i > start {
			parts = append(parts, &pb.Delivery{Token: d.Token, Chunks: d.Chunks[start:i]})
			start = i
			size = len(chunk.Data)
		}
	}
	return append(parts, &pb.Delivery{Token: d.Token, Chunks: d.Chunks[start:], TotalChunks: d.TotalChunks, Result: d.Result})
}
