package runner

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Decide answers a tool call that awaits approval.
//
// The leader can go away after the worker has the answer and before it has replied, as when the answer ends the run of the
// process that hosts a data folder. The request is then sent again to a leader that knows of no such call, so only the
// trajectory can show that the answer arrived.
func (r *Runner) Decide(ctx context.Context, request *pb.DecideRequest) error {
	run, err := r.Run(ctx, request.GetRun())
	if err != nil {
		return err
	}
	held := slices.IndexFunc(run.GetApprovals(), func(a *pb.Approval) bool { return a.GetId() == request.GetApproval() })
	_, decideErr := r.Runs.Decide(ctx, request)
	if status.Code(decideErr) != codes.NotFound || held < 0 {
		return decideErr
	}
	action, err := r.lastActionOn(ctx, run.GetId(), run.GetApprovals()[held])
	if err != nil {
		return err
	}
	if action != request.GetAction() {
		return decideErr
	}
	return nil
}

// lastActionOn returns what was last done with a call that was held: the person's answer, or else the hold itself.
func (r *Runner) lastActionOn(ctx context.Context, run string, approval *pb.Approval) (action pb.Action, err error) {
	for event, err := range r.Events(ctx, &pb.ReadTrajectoryRequest{Run: run, Attempt: approval.GetAttempt()}) {
		if err != nil {
			return action, err
		}
		ruling := event.GetIntervention()
		ofAHeldCall := ruling.GetAction() == pb.Action_ACTION_HOLD || ruling.GetBy() == "person"
		if ofAHeldCall && ruling.GetCall().GetId() == approval.GetCall().GetId() {
			action = ruling.GetAction()
		}
	}
	return action, nil
}
