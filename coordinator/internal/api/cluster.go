package api

import (
	"context"
	"math/big"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/backup"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxMembers = 9

type clusterService struct {
	pb.UnimplementedClusterServiceServer
	*server
}

func (s clusterService) GetCluster(ctx context.Context, _ *pb.GetClusterRequest) (*pb.GetClusterResponse, error) {
	t, err := s.confirmed(ctx)
	if err != nil {
		return nil, err
	}
	members := survey(ctx, s.Node, s.Credentials, QuickProbe)
	live := s.machine.Live()
	return &pb.GetClusterResponse{
		Leader: s.Node.Self().Address, Members: members, Workers: t.Workers(), Revoked: live.Revoked, FeatureLevel: live.Level(),
	}, nil
}

func (s clusterService) GetReplica(_ context.Context, request *pb.GetReplicaRequest) (reply *pb.GetReplicaResponse, err error) {
	reply = ownReplica(s.Node)
	if request.Hash {
		reply.AppliedIndex, reply.Hash, err = s.machine.Hash()
	}
	return reply, err
}

func (s clusterService) Join(ctx context.Context, request *pb.JoinRequest) (*pb.JoinResponse, error) {
	if _, err := s.term(); err != nil {
		return nil, err
	}
	if request.Epoch != 0 {
		if err := s.checkStillMember(ctx, request); err != nil {
			return nil, err
		}
	}
	members := s.Node.Members()
	self := s.Node.Self()
	known := slices.ContainsFunc(members, func(m replica.Member) bool { return m.ID == request.Id && m.Address == request.Address })
	switch _, _, err := net.SplitHostPort(request.Address); {
	case err != nil || request.Id == "" || strings.Contains(request.Id, "@"):
		return nil, invalid("a member needs an id and a HOST:PORT address")
	case known:
	case request.Address == self.Address && request.Id != self.ID:
		return nil, invalid("%s is the leader's own address; give each member its own with --advertise", request.Address)
	case len(members) >= maxMembers && !s.Node.Lists(request.Id) && !slices.Contains(s.Node.Addresses(), request.Address):
		return nil, invalid("the cluster has %d members, which is the limit", maxMembers)
	case Probe(ctx, request.Address, s.Credentials, QuickProbe).GetId() != request.Id:
		return nil, status.Errorf(codes.FailedPrecondition, "the leader cannot reach this member at %s; check --advertise and the firewall", request.Address)
	}
	voter, err := s.Node.Admit(ctx, port.Peer{ID: request.Id, Address: request.Address}, request.AppliedIndex, feature.Reported(request.FeatureLevel))
	return &pb.JoinResponse{Voter: voter}, err
}

// checkStillMember is for a caller that has had a vote. NOT_FOUND makes it stop, so that is said only of a removal that
// is committed, and in its own cluster: a founder that has lost its disk may have made a second one.
func (s clusterService) checkStillMember(ctx context.Context, request *pb.JoinRequest) error {
	if request.Epoch != s.machine.Live().Epoch {
		return status.Errorf(codes.FailedPrecondition, "%s leads another cluster than the one that this member's folder belongs to", s.Node.Self().Address)
	}
	if s.Node.Lists(request.Id) {
		return nil
	}
	err := s.Node.Barrier(ctx)
	if err != nil || s.Node.Lists(request.Id) {
		return err
	}
	return status.Errorf(codes.NotFound, "member %.100q has been removed", request.Id)
}

func (s clusterService) RemoveMember(ctx context.Context, request *pb.RemoveMemberRequest) (*pb.RemoveMemberResponse, error) {
	if _, err := s.confirmed(ctx); err != nil {
		return nil, err
	}
	members := survey(ctx, s.Node, s.Credentials, patientProbe)
	i := slices.IndexFunc(members, func(m *pb.Member) bool { return m.Id == request.Member || m.Address == request.Member })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no member has the id or address %.100q", request.Member)
	}
	target := members[i]
	if err := keepsQuorum(slices.Delete(members, i, i+1)); err != nil {
		return nil, err
	}
	if target.Leader { // The caller asks the next leader, which does the removing.
		if err := HandOver(ctx, s.Node, s.Credentials); err != nil {
			s.Log.Warn().Err(err).Msg("cannot hand over the lead")
		}
		return nil, replica.ErrNotLeader
	}
	return &pb.RemoveMemberResponse{}, s.Node.Remove(ctx, target.Id)
}

func keepsQuorum(remaining []*pb.Member) error {
	voters := 0
	reachable := 0
	for _, m := range remaining {
		if m.Voter {
			voters++
		}
		if m.Voter && m.Reachable {
			reachable++
		}
	}
	switch {
	case voters == 0:
		return status.Error(codes.FailedPrecondition, "the last member cannot be removed")
	case 2*reachable <= voters:
		return status.Errorf(codes.FailedPrecondition, "that would leave %d of %d members reachable, which is no quorum; remove those that are down first", reachable, voters)
	}
	return nil
}

func (s clusterService) DrainWorker(ctx context.Context, request *pb.DrainWorkerRequest) (*pb.DrainWorkerResponse, error) {
	t, err := s.term()
	if err != nil {
		return nil, err
	}
	return &pb.DrainWorkerResponse{}, t.Drain(ctx, request.Worker)
}

func (s clusterService) Revoke(ctx context.Context, request *pb.RevokeRequest) (*pb.RevokeResponse, error) {
	number, ok := new(big.Int).SetString(strings.ReplaceAll(request.Serial, ":", ""), 16)
	if !ok || number.Sign() <= 0 || number.BitLen() > 160 {
		return nil, invalid("%.100q is not a certificate's serial number in hex", request.Serial)
	}
	if _, err := s.term(); err != nil {
		return nil, err
	}
	serial := number.Text(16)
	switch serial {
	case caller(ctx).Serial:
		return nil, status.Error(codes.FailedPrecondition, "these are the credentials that you are using; issue others, and revoke these with them")
	case s.Credentials.Serial:
		return nil, status.Error(codes.FailedPrecondition, "the leader uses these credentials; restart the coordinators with others first")
	default:
		_, err := s.commit(ctx, &sp.Command{Body: &sp.Command_Revoke{Revoke: &pb.RevokeRequest{Serial: serial}}})
		return &pb.RevokeResponse{}, err
	}
}

func (s clusterService) Backup(_ *pb.BackupRequest, stream pb.ClusterService_BackupServer) error {
	if _, err := s.confirmed(stream.Context()); err != nil {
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
	return len(data), w.stream.Send(&pb.BackupResponse{Data: slices.Clone(data)})
}
