package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxCommand bounds a user's request that goes into the log as it is, such as a review.
const maxCommand = 64 << 10

type runService struct {
	pb.UnimplementedRunServiceServer
	*server
}

// commit puts a user's command through the log.
func (s *server) commit(ctx context.Context, command *sp.Command) (*pb.SubmitResponse, error) {
	if _, err := s.term(); err != nil {
		return nil, err
	}
	size := proto.Size(command)
	if size > maxCommand {
		return nil, invalid("the request takes %d KiB; the limit is %d KiB", size>>10, maxCommand>>10)
	}
	result, err := s.Node.Do(ctx, command)
	return result.Run, err
}

func (s runService) Submit(ctx context.Context, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	if _, err := s.term(); err != nil {
		return nil, err
	}
	if _, err := plan.New(request.Sweep); err != nil {
		return nil, invalid("%v", err)
	}
	if err := s.checkLevel(request.Sweep, request.Sweep.Models...); err != nil {
		return nil, err
	}
	address, err := s.putPacked(ctx, request.Sweep)
	if err != nil {
		return nil, err
	}
	submit := &sp.Submit{Sweep: address, Extend: request.Extend, Id: newRunID()}
	return s.commit(ctx, &sp.Command{RequestId: request.RequestId, Body: &sp.Command_Submit{Submit: submit}})
}

// checkLevel refuses work with settings that some member, were it the leader, would let a worker ignore.
func (s *server) checkLevel(work proto.Message, models ...*pb.Model) error {
	api := work.ProtoReflect().Descriptor().ParentFile().Package()
	unknown := cmp.Or(feature.UnknownField(work, api), feature.UnknownValue(work))
	if unknown != "" {
		return status.Errorf(codes.FailedPrecondition, "the request has %s, from a newer version of Gauntlet; upgrade the coordinators", unknown)
	}
	if err := feature.CheckModels(s.machine.Live().Level(), models...); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

func newRunID() string {
	var id [4]byte
	rand.Read(id[:])
	return "r-" + hex.EncodeToString(id[:])
}

func (s runService) ListRuns(ctx context.Context, _ *pb.ListRunsRequest) (*pb.ListRunsResponse, error) {
	t, err := s.confirmed(ctx)
	if err != nil {
		return nil, err
	}
	var records []*sp.Run
	err = s.machine.View(func(tx *state.Tx) error {
		for _, run := range tx.Runs() {
			records = append(records, run.Run)
		}
		return nil
	})
	reply := &pb.ListRunsResponse{}
	for _, record := range records {
		reply.Runs = append(reply.Runs, t.Progress(record))
	}
	return reply, err
}

func (s runService) GetRun(ctx context.Context, request *pb.GetRunRequest) (*pb.GetRunResponse, error) {
	run, err := s.progress(ctx, request.Run)
	return &pb.GetRunResponse{Run: run}, err
}

func (s runService) progress(ctx context.Context, name string) (*pb.Run, error) {
	t, err := s.term()
	if err != nil {
		return nil, err
	}
	var record *sp.Run
	if err := s.read(ctx, name, func(run *state.Run) error { record = run.Run; return nil }); err != nil {
		return nil, err
	}
	return t.Progress(record), nil
}

func (s runService) GetSweep(ctx context.Context, request *pb.GetSweepRequest) (*pb.GetSweepResponse, error) {
	reply := &pb.GetSweepResponse{}
	return reply, s.read(ctx, request.Run, func(run *state.Run) error { reply.Sweep = run.Plan().Sweep; return nil })
}

func (s runService) ControlRun(ctx context.Context, request *pb.ControlRunRequest) (*pb.ControlRunResponse, error) {
	done, err := s.commit(ctx, &sp.Command{RequestId: request.RequestId, Body: &sp.Command_Control{Control: request}})
	if err != nil {
		return nil, err
	}
	if request.Control == pb.Control_CONTROL_DELETE {
		return &pb.ControlRunResponse{Run: &pb.Run{Id: done.Run}}, nil
	}
	run, err := s.progress(ctx, done.Run)
	return &pb.ControlRunResponse{Run: run}, err
}

func (s runService) Rescore(ctx context.Context, request *pb.RescoreRequest) (*pb.RescoreResponse, error) {
	if _, err := s.term(); err != nil {
		return nil, err
	}
	if err := s.checkLevel(request, request.Model); err != nil {
		return nil, err
	}
	id := request.RequestId
	request.RequestId = "" // So that equal requests share a blob.
	address, err := s.putPacked(ctx, request)
	if err != nil {
		return nil, err
	}
	done, err := s.commit(ctx, &sp.Command{RequestId: id, Body: &sp.Command_Rescore{Rescore: &sp.Rescore{Request: address}}})
	if err != nil {
		return nil, err
	}
	run, err := s.progress(ctx, done.Run)
	return &pb.RescoreResponse{Run: run}, err
}

func (s runService) AddReview(ctx context.Context, request *pb.AddReviewRequest) (*pb.AddReviewResponse, error) {
	_, err := s.commit(ctx, &sp.Command{RequestId: request.RequestId, Body: &sp.Command_Review{Review: request}})
	return &pb.AddReviewResponse{}, err
}

func (s runService) Decide(ctx context.Context, request *pb.DecideRequest) (*pb.DecideResponse, error) {
	a := request.Action
	if a != pb.Action_ACTION_ALLOW && a != pb.Action_ACTION_DENY && a != pb.Action_ACTION_STOP {
		return nil, invalid("a held call can be allowed, denied or stopped")
	}
	if len(request.Reason) > maxCommand {
		return nil, invalid("the reason may take at most %d KiB", maxCommand>>10)
	}
	t, err := s.term()
	if err != nil {
		return nil, err
	}
	var number uint64
	if err := s.read(ctx, request.Run, func(run *state.Run) error { number = run.Number; return nil }); err != nil {
		return nil, err
	}
	return &pb.DecideResponse{}, t.Decide(ctx, number, &pb.Decision{Approval: request.Approval, Action: request.Action, Reason: request.Reason})
}
