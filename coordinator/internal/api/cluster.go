package api

import (
	"context"
	"math/big"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/backup"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxSerialBits is the longest serial number that X.509 allows.
const maxSerialBits = 160

type clusterService struct {
	pb.UnimplementedClusterServiceServer
	*server
}

func (s clusterService) GetCluster(ctx context.Context, _ *pb.GetClusterRequest) (*pb.GetClusterResponse, error) {
	term, err := s.confirmedTerm(ctx)
	if err != nil {
		return nil, err
	}
	members := probeMembers(ctx, s.Node, s.Credentials, QuickProbe)
	live := s.machine.Live()
	return &pb.GetClusterResponse{
		Leader:       s.Node.Self().Address,
		Members:      members,
		Workers:      term.Workers(),
		Revoked:      live.Revoked,
		FeatureLevel: live.Level(),
	}, nil
}

// GetReplica describes this member, whether or not it is the leader.
func (s clusterService) GetReplica(_ context.Context, request *pb.GetReplicaRequest) (*pb.GetReplicaResponse, error) {
	reply := describeSelf(s.Node)
	var err error
	if request.Hash {
		reply.AppliedIndex, reply.Hash, err = s.machine.Hash()
	}
	return reply, err
}

func (s clusterService) DrainWorker(ctx context.Context, request *pb.DrainWorkerRequest) (*pb.DrainWorkerResponse, error) {
	term, err := s.term()
	if err != nil {
		return nil, err
	}
	return &pb.DrainWorkerResponse{}, term.Drain(ctx, request.Worker)
}

func (s clusterService) Revoke(ctx context.Context, request *pb.RevokeRequest) (*pb.RevokeResponse, error) {
	digits := strings.ReplaceAll(request.Serial, ":", "")
	number, ok := new(big.Int).SetString(digits, 16)
	if !ok || number.Sign() <= 0 || number.BitLen() > maxSerialBits {
		return nil, invalid("%.100q is not a certificate's serial number in hex", request.Serial)
	}
	if _, err := s.term(); err != nil {
		return nil, err
	}
	serial := number.Text(16)
	switch serial {
	case caller(ctx).Serial:
		return nil, failedPrecondition("these are the credentials that you are using; issue others, and revoke these with them")
	case s.Credentials.Serial:
		return nil, failedPrecondition("the leader uses these credentials; restart the coordinators with others first")
	}
	_, err := s.commit(ctx, &sp.Command{Body: &sp.Command_Revoke{Revoke: &pb.RevokeRequest{Serial: serial}}})
	return &pb.RevokeResponse{}, err
}

func (s clusterService) Backup(_ *pb.BackupRequest, stream pb.ClusterService_BackupServer) error {
	if _, err := s.confirmedTerm(stream.Context()); err != nil {
		return err
	}
	snapshot, err := s.machine.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return backup.Write(backupWriter{stream}, snapshot.Size(), snapshot)
}

type backupWriter struct {
	stream pb.ClusterService_BackupServer
}

func (w backupWriter) Write(data []byte) (int, error) {
	// gRPC may use a message after Send returns, and the caller reuses its buffer.
	err := w.stream.Send(&pb.BackupResponse{Data: slices.Clone(data)})
	return len(data), err
}
