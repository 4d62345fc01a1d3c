package api

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/leader"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	maxRequestID = 128
	// These keep what a worker sends within an entry of the log that Raft can carry.
	maxResult = 4 << 20
	maxNews   = 256 << 10
)

type workService struct {
	pb.UnimplementedWorkServiceServer
	*server
}

func (s workService) worker(ctx context.Context) (id string, t *leader.Term, err error) {
	id, err = workerID(ctx)
	if err == nil {
		t, err = s.term()
	}
	return id, t, err
}

func (s workService) Acquire(ctx context.Context, request *pb.AcquireRequest) (*pb.AcquireResponse, error) {
	id, t, err := s.worker(ctx)
	switch {
	case err != nil:
		return nil, err
	case request.RequestId == "" || len(request.RequestId) > maxRequestID:
		return nil, invalid("a request for work needs an id of at most %d bytes", maxRequestID)
	case len(request.GetWorker().GetName()) > plan.MaxName:
		return nil, invalid("a worker's name may have at most %d bytes", plan.MaxName)
	}
	leases, err := t.Acquire(ctx, id, request)
	return &pb.AcquireResponse{Leases: leases}, err
}

func (s workService) Heartbeat(ctx context.Context, request *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	id, t, err := s.worker(ctx)
	if err != nil {
		return nil, err
	}
	if proto.Size(request.GetQuota().GetNews()) > maxNews {
		return nil, invalid("a heartbeat may carry at most %d KiB of news", maxNews>>10)
	}
	return t.Heartbeat(ctx, id, request)
}

func (s workService) Deliver(ctx context.Context, request *pb.DeliverRequest) (*pb.DeliverResponse, error) {
	id, t, err := s.worker(ctx)
	if err != nil {
		return nil, err
	}
	for _, delivery := range request.Deliveries {
		if err := checkDelivery(delivery); err != nil {
			return nil, err
		}
	}
	receipts, err := t.Deliver(id, request.Deliveries)
	return &pb.DeliverResponse{Receipts: receipts}, err
}

func checkDelivery(d *pb.Delivery) error {
	for _, chunk := range d.Chunks {
		if len(chunk.Data) > trajectory.MaxChunk {
			return invalid("a chunk may hold at most %d KiB", trajectory.MaxChunk>>10)
		}
	}
	if proto.Size(d.GetOutcome())+proto.Size(d.GetVerdict())+len(d.GetReleased()) > maxResult {
		return invalid("a result may take at most %d MiB", maxResult>>20)
	}
	return nil
}

func (s workService) GetBundle(request *pb.GetBundleRequest, stream pb.WorkService_GetBundleServer) error {
	id, _, err := s.worker(stream.Context())
	for index, more := uint32(0), true; err == nil && more; index++ {
		var piece []byte
		err = s.machine.View(func(tx *state.Tx) error {
			piece, more = tx.Piece(request.Address, index)
			return tx.MayFetch(id, request.Token, request.Address)
		})
		if err == nil {
			err = stream.Send(&pb.GetBundleResponse{Data: piece})
		}
	}
	return s.unlessStale(stream.Context(), err)
}

func (s workService) GetEvidence(request *pb.GetEvidenceRequest, stream pb.WorkService_GetEvidenceServer) error {
	id, t, err := s.worker(stream.Context())
	if err != nil {
		return err
	}
	var from trajectoryRead
	err = s.machine.View(func(tx *state.Tx) (err error) {
		from.run, from.lease, err = tx.Evidence(id, request.Token)
		return err
	})
	if err != nil {
		return s.unlessStale(stream.Context(), err)
	}
	return s.sendChunks(stream.Context(), t, from, func(chunk *pb.Chunk) error { return stream.Send(&pb.GetEvidenceResponse{Chunk: chunk}) })
}

// unlessStale keeps a deposed leader from refusing a lease that its successor granted.
func (s workService) unlessStale(ctx context.Context, err error) error {
	if status.Code(err) == codes.PermissionDenied {
		return cmp.Or(s.Node.Confirm(ctx), err)
	}
	return err
}
