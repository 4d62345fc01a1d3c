package leader

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Decide gives a person's decision on a tool call that awaits approval. It returns once the worker has stopped listing the call,
// so that a change of leader cannot lose a decision that was acknowledged.
func (t *Term) Decide(ctx context.Context, run uint64, decision *pb.Decision) error {
	var workerID string
	err := t.findWithGrace(ctx, func() (err error) {
		workerID, err = t.approvals.decide(run, decision)
		return err
	})
	if err != nil {
		return err
	}
	for {
		if err := t.raft.pause(ctx); err != nil {
			return err
		}
		t.fleet.mu.Lock()
		_, listed := t.approvals[workerID][decision.Approval]
		t.fleet.mu.Unlock()
		if !listed {
			return nil
		}
	}
}

// approvals has the tool calls that await approval, by worker id and then by approval id. A worker lists such a call in every
// heartbeat until it has the decision, so none of this needs to be replicated.
type approvals map[string]map[string]*pendingCall

type pendingCall struct {
	run      uint64
	approval *pb.Approval
	decision *pb.Decision
}

// exchange replaces a worker's calls with those that it lists now, and returns the decisions that have been made on them.
func (a approvals) exchange(w *worker, listed []*pb.HeldCall) (decisions []*pb.Decision) {
	calls := map[string]*pendingCall{}
	for _, entry := range listed {
		id := entry.GetApproval().GetId()
		counter := entry.GetToken().GetCounter()
		if w.leases[counter] == nil || id == "" {
			continue
		}
		call := a[w.id][id]
		if call == nil {
			call = &pendingCall{run: state.RunNumber(counter), approval: entry.Approval}
		}
		calls[id] = call
		if call.decision != nil {
			decisions = append(decisions, call.decision)
		}
	}
	a[w.id] = calls
	return decisions
}

func (a approvals) undecided(run uint64) (list []*pb.Approval) {
	for _, calls := range a {
		for _, call := range calls {
			if call.run == run && call.decision == nil {
				list = append(list, call.approval)
			}
		}
	}
	slices.SortFunc(list, func(a, b *pb.Approval) int { return strings.Compare(a.Id, b.Id) })
	return list
}

// decide keeps a decision for the next heartbeat of the worker that has the call, and returns that worker's id.
func (a approvals) decide(run uint64, decision *pb.Decision) (string, error) {
	for workerID, calls := range a {
		call := calls[decision.Approval]
		if call == nil || call.run != run {
			continue
		}
		if call.decision != nil && call.decision.Action != decision.Action {
			return "", status.Errorf(codes.FailedPrecondition, "the call %q has just been decided otherwise", decision.Approval)
		}
		call.decision = decision
		return workerID, nil
	}
	return "", status.Errorf(codes.NotFound, "no tool call of this run is held as %.100q", decision.Approval)
}
