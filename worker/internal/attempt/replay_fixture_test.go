package attempt_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/attempt"
)

// A recorded is what one lease of a trial leaves: the trajectory so far, and how many calls the agent's model got.
type recorded struct {
	outcome *pb.Outcome
	events  []*pb.Event
	asked   int
}

// lease runs a trial that records its replies. change may be nil.
func (c trial) lease(ctx context.Context, t *testing.T, change func(*attempt.Job)) recorded {
	t.Helper()
	var asked atomic.Int64
	onRequest := c.onRequest
	c.onRequest = func(r mocksvc.ModelRequest) {
		asked.Add(1)
		if onRequest != nil {
			onRequest(r)
		}
	}
	onJob := c.onJob
	c.onJob = func(job *attempt.Job) {
		job.Lease.RecordReplies = true
		for _, edit := range []func(*attempt.Job){onJob, change} {
			if edit != nil {
				edit(job)
			}
		}
	}
	c.task = proto.CloneOf(c.task)
	outcome, events := c.run(ctx, t)
	return recorded{outcome, events, int(asked.Load())}
}

func (c trial) record(t *testing.T) recorded {
	t.Helper()
	return c.lease(t.Context(), t, nil)
}

// resume goes on with a trajectory whose worker was lost.
func (c trial) resume(t *testing.T, stored []*pb.Event) recorded {
	t.Helper()
	got := c.lease(t.Context(), t, func(job *attempt.Job) {
		job.Record = stored
		job.Lease.Resumption = &pb.Resumption{Number: 1, Events: uint64(len(stored)), Cut: &pb.Outcome{Cause: pb.Cause_CAUSE_WORKER_LOST}}
	})
	got.events = slices.Concat(stored, got.events)
	return got
}

func (c trial) derive(t *testing.T, parent []*pb.Event, how *pb.Derivation) recorded {
	t.Helper()
	return c.lease(t.Context(), t, func(job *attempt.Job) {
		job.Record = parent
		job.Lease.Derivation = how
	})
}

func (c trial) replay(t *testing.T, parent []*pb.Event) recorded {
	t.Helper()
	got := c.derive(t, parent, &pb.Derivation{Kind: pb.DerivationKind_DERIVATION_KIND_REPLAY})
	if got.asked > 0 || len(got.outcome.GetUsage()) > 0 {
		t.Errorf("a replay asked its model %d times, and used %v", got.asked, got.outcome.GetUsage())
	}
	return got
}

func forkAt(step uint32, say string) *pb.Derivation {
	return &pb.Derivation{Kind: pb.DerivationKind_DERIVATION_KIND_FORK, Step: step, Say: say}
}

// fails returns the trial, now expected to end in the given way.
func (c trial) fails(cause pb.Cause, detail string) trial {
	c.cause = cause
	c.detail = detail
	return c
}

// through returns the events up to and including the result of the agent's nth tool call.
func (r recorded) through(results int) []*pb.Event {
	for i, event := range r.events {
		if event.GetToolResult() != nil {
			results--
		}
		if results == 0 {
			return r.events[:i+1]
		}
	}
	return r.events
}

// story sums up the events that stand, without what differs between any two attempts. The order of a service's requests
// and their tool's result is not fixed, so the lines are sorted.
func (r recorded) story() (lines []string) {
	for _, event := range resumed.Standing(r.events) {
		if event.GetResume() != nil || event.GetNote() != nil {
			continue
		}
		message := event.GetMessage()
		lines = append(lines, fmt.Sprintf("turn %d %T %v %d %s %s %v %v %v", event.GetTurn(), event.GetBody(), message.GetSpeaker(),
			message.GetStep(), event.GetRequest().GetPath(), event.GetChat().GetReply(), event.GetIntervention().GetAction(),
			event.GetModelCall().GetRole(), event.GetToolResult().GetError()))
	}
	slices.Sort(lines)
	return lines
}

func countReplies(events []*pb.Event, role pb.Role) (count int) {
	for _, event := range events {
		if event.GetReply().GetRole() == role {
			count++
		}
	}
	return count
}

// notes returns those that stand.
func (r recorded) notes() []*pb.Event {
	return slices.DeleteFunc(slices.Clone(resumed.Standing(r.events)), func(e *pb.Event) bool { return !isNote(e) })
}

func isNote(event *pb.Event) bool { return event.GetNote() != nil }
