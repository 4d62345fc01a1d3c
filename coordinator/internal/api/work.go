package api

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/leader"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	maxRequestIDSize = 128
	// These two limits keep what a worker sends small enough for one entry of the Raft log.
	maxResultSize = 4 << 20
	maxNewsSize   = 256 << 10
)

// workService is the API that workers call. It checks the size of what they send, and leaves the rest to the leader.
type workService struct {
	pb.UnimplementedWorkServiceServer
	*server
}

func (s workService) callerAndTerm(ctx context.Context) (worker string, term *leader.Term, err error) {
	worker, err = workerID(ctx)
	if err != nil {
		return "", nil, err
	}
	term, err = s.term()
	return worker, term, err
}

func (s workService) Acquire(ctx context.Context, request *pb.AcquireRequest) (*pb.AcquireResponse, error) {
	worker, term, err := s.callerAndTerm(ctx)
	switch {
	case err != nil:
		return nil, err
	case request.RequestId == "" || len(request.RequestId) > maxRequestIDSize:
		return nil, invalid("a request for work needs an id of at most %d bytes", maxRequestIDSize)
	case len(request.GetWorker().GetName()) > plan.MaxName:
		return nil, invalid("a worker's name may have at most %d bytes", plan.MaxName)
	}
	leases, err := term.Acquire(ctx, worker, request)
	return &pb.AcquireResponse{Leases: leases}, err
}

func (s workService) Heartbeat(ctx context.Context, request *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	worker, term, err := s.callerAndTerm(ctx)
	if err != nil {
		return nil, err
	}
	if proto.Size(request.GetQuota().GetNews()) > maxNewsSize {
		return nil, invalid("a heartbeat may carry at most %d KiB of news", maxNewsSize>>10)
	}
	return term.Heartbeat(ctx, worker, request)
}

func (s workService) Deliver(ctx context.Context, request *pb.DeliverRequest) (*pb.DeliverResponse, error) {
	worker, term, err := s.callerAndTerm(ctx)
	if err != nil {
		return nil, err
	}
	for _, delivery := range request.Deliveries {
		if err := checkDelivery(delivery); err != nil {
			return nil, err
		}
	}
	receipts, err := term.Deliver(worker, request.Deliveries)
	return &pb.DeliverResponse{Receipts: receipts}, err
}

func checkDelivery(delivery *pb.Delivery) error {
	for _, chunk := range delivery.Chunks {
		if len(chunk.Data) > trajectory.MaxChunk {
			return invalid("a chunk may hold at most %d KiB", trajectory.MaxChunk>>10)
		}
	}
	resultSize := proto.Size(delivery.GetOutcome()) + proto.Size(delivery.GetVerdict()) + len(delivery.GetReleased())
	if resultSize > maxResultSize {
		return invalid("a result may take at most %d MiB", maxResultSize>>20)
	}
	return nil
}

func (s workService) GetBundle(request *pb.GetBundleRequest, stream pb.WorkService_GetBundleServer) error {
	worker, _, err := s.callerAndTerm(stream.Context())
	if err != nil {
		return err
	}
	mayFetch := func(tx *state.Tx) error { return tx.MayFetch(worker, request.Token, request.Address) }
	send := func(piece []byte) error { return stream.Send(&pb.GetBundleResponse{Data: piece}) }
	return s.confirmRefusal(stream.Context(), s.sendBundle(request.Address, mayFetch, send))
}

func (s workService) GetEvidence(request *pb.GetEvidenceRequest, stream pb.WorkService_GetEvidenceServer) error {
	worker, term, err := s.callerAndTerm(stream.Context())
	if err != nil {
		return err
	}
	var from trajectoryRead
	err = s.machine.View(func(tx *state.Tx) (err error) {
		from.run, from.lease, err = tx.Evidence(worker, request.Token)
		return err
	})
	if err != nil {
		return s.confirmRefusal(stream.Context(), err)
	}
	send := func(chunk *pb.Chunk) error { return stream.Send(&pb.GetEvidenceResponse{Chunk: chunk}) }
	return s.sendChunks(stream.Context(), term, from, send)
}

// confirmRefusal checks that this member still leads before it denies a worker access. A deposed leader would otherwise
// refuse a lease that its successor granted.
func (s workService) confirmRefusal(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*state.Refusal](err)
	if ok && refusal.Code == state.PermissionDenied {
		return cmp.Or(s.Node.VerifyLeader(ctx), err)
	}
	return err
}
