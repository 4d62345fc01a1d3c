package leader

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// heldCall is a tool call that waits for a person. Its worker lists it in every heartbeat until it has the decision, so
// none of this needs replicating.
type heldCall struct {
	run      uint64
	approval *pb.Approval
	decision *pb.Decision
}

// exchangeCalls takes the calls that a worker holds now, and gives the decisions on them.
func (w *worker) exchangeCalls(listed []*pb.HeldCall) (decisions []*pb.Decision) {
	before := w.calls
	w.calls = nil
	if len(listed) > 0 {
		w.calls = map[string]*heldCall{}
	}
	for _, entry := range listed {
		id := entry.GetApproval().GetId()
		counter := entry.GetToken().GetCounter()
		if w.leases[counter] == nil || id == "" {
			continue
		}
		call := before[id]
		if call == nil {
			call = &heldCall{run: state.RunOf(counter), approval: entry.Approval}
		}
		w.calls[id] = call
		if call.decision != nil {
			decisions = append(decisions, call.decision)
		}
	}
	return decisions
}

func (t *Term) approvals(run uint64) (approvals []*pb.Approval) {
	for _, w := range t.workers {
		for _, call := range w.calls {
			if call.run == run && call.decision == nil {
				approvals = append(approvals, call.approval)
			}
		}
	}
	slices.SortFunc(approvals, func(a, b *pb.Approval) int { return strings.Compare(a.Id, b.Id) })
	return approvals
}

// Decide answers a held call. It returns once the worker no longer holds it, so a change of leader cannot lose a
// decision that was acknowledged.
func (t *Term) Decide(ctx context.Context, run uint64, decision *pb.Decision) error {
	var holder *worker
	err := t.onceKnown(ctx, func() error {
		for _, w := range t.workers {
			call := w.calls[decision.Approval]
			if call == nil || call.run != run {
				continue
			}
			if call.decision != nil && call.decision.Action != decision.Action {
				return status.Errorf(codes.FailedPrecondition, "the call %q has just been decided otherwise", decision.Approval)
			}
			holder = w
			call.decision = decision
			return nil
		}
		return status.Errorf(codes.NotFound, "no tool call of this run is held as %.100q", decision.Approval)
	})
	for waiting := true; err == nil && waiting; err = cmp.Or(ctx.Err(), t.over()) {
		pause(ctx, retryPause)
		t.mu.Lock()
		waiting = holder.calls[decision.Approval] != nil
		t.mu.Unlock()
	}
	return err
}
