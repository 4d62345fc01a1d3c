package daemon

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

const (
	// maxShownArguments bounds the bytes of a call's arguments that every heartbeat carries. The trajectory has all of them.
	maxShownArguments = 16 << 10
	approvalIDLength  = 8
)

// approvals has the tool calls that await approval. Every heartbeat lists them all, so a new leader learns of them too.
type approvals struct {
	changed wait.Signal
	mu      sync.Mutex
	pending map[string]pendingCall // by approval id
}

type pendingCall struct {
	call    *pb.HeldCall
	decided chan *pb.Decision
}

// await blocks until a person has decided on the tool call, or ctx ends.
func (a *approvals) await(ctx context.Context, lease *pb.Lease, call *pb.ToolCall, reason string) (*pb.Decision, error) {
	approval := &pb.Approval{
		Id:      strings.ToLower(rand.Text()[:approvalIDLength]),
		Attempt: lease.GetAttempt(),
		Call:    abbreviate(call),
		Reason:  plain.Clip(reason, ending.MaxDetail),
	}
	// Mend writes to every field, and other goroutines read the lease.
	approval = proto.CloneOf(approval)
	trajectory.Mend(approval)
	decided := make(chan *pb.Decision, 1)

	a.mu.Lock()
	a.pending[approval.Id] = pendingCall{&pb.HeldCall{Token: lease.GetToken(), Approval: approval}, decided}
	a.mu.Unlock()
	a.changed.Notify()
	defer func() {
		a.mu.Lock()
		delete(a.pending, approval.Id)
		a.mu.Unlock()
		a.changed.Notify()
	}()

	select {
	case decision := <-decided:
		return decision, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// abbreviate returns a copy of the call that is small enough to send with every heartbeat.
func abbreviate(call *pb.ToolCall) *pb.ToolCall {
	arguments := call.GetArguments()
	omitted := len(arguments) - maxShownArguments
	if omitted > 0 {
		arguments = fmt.Sprintf("%s [%d more bytes are in the trajectory]", arguments[:maxShownArguments], omitted)
	}
	return &pb.ToolCall{
		Id:        plain.Clip(call.GetId(), ending.MaxDetail),
		Name:      plain.Clip(call.GetName(), ending.MaxDetail),
		Arguments: arguments,
	}
}

func (a *approvals) list() []*pb.HeldCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	var calls []*pb.HeldCall
	for _, pending := range a.pending {
		calls = append(calls, pending.call)
	}
	return calls
}

func (a *approvals) decide(decisions []*pb.Decision) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, decision := range decisions {
		if pending, ok := a.pending[decision.GetApproval()]; ok {
			delete(a.pending, decision.GetApproval())
			pending.decided <- decision
		}
	}
}
