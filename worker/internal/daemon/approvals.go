package daemon

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// maxShownArguments bounds what every heartbeat carries of a held call. The trajectory has all of it.
const maxShownArguments = 16 << 10

// approvals holds the tool calls that wait for a person. Each heartbeat lists them all, so a new leader knows them too.
type approvals struct {
	news    wakeup
	mu      sync.Mutex
	waiting map[string]heldCall
}

type heldCall struct {
	call    *pb.HeldCall
	decided chan *pb.Decision
}

func newApprovals(news wakeup) *approvals {
	return &approvals{news: news, waiting: map[string]heldCall{}}
}

func (a *approvals) ask(ctx context.Context, lease *pb.Lease, call *pb.ToolCall, reason string) (*pb.Decision, error) {
	shown := &pb.ToolCall{Id: plain.Clip(call.GetId(), maxDetail), Name: plain.Clip(call.GetName(), maxDetail), Arguments: call.GetArguments()}
	cut := len(shown.GetArguments()) - maxShownArguments
	if cut > 0 {
		shown.Arguments = fmt.Sprintf("%s [%d more bytes are in the trajectory]", shown.GetArguments()[:maxShownArguments], cut)
	}
	id := strings.ToLower(rand.Text()[:8])
	approval := &pb.Approval{Id: id, Attempt: lease.GetAttempt(), Call: shown, Reason: plain.Clip(reason, maxDetail)}
	trajectory.Mend(approval)
	held := heldCall{call: &pb.HeldCall{Token: lease.GetToken(), Approval: approval}, decided: make(chan *pb.Decision, 1)}

	a.mu.Lock()
	a.waiting[id] = held
	a.mu.Unlock()
	a.news.wake()
	defer func() {
		a.mu.Lock()
		delete(a.waiting, id)
		a.mu.Unlock()
		a.news.wake()
	}()
	select {
	case decision := <-held.decided:
		return decision, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *approvals) list() []*pb.HeldCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	var calls []*pb.HeldCall
	for _, held := range a.waiting {
		calls = append(calls, held.call)
	}
	return calls
}

func (a *approvals) decide(decisions []*pb.Decision) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, decision := range decisions {
		if held, ok := a.waiting[decision.GetApproval()]; ok {
			delete(a.waiting, decision.GetApproval())
			held.decided <- decision
		}
	}
}
