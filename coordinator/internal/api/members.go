package api

import (
	"context"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxMembers = 9

// Join takes the caller one step towards being a voter. The caller repeats the call until it is one.
func (s clusterService) Join(ctx context.Context, request *pb.JoinRequest) (*pb.JoinResponse, error) {
	if _, err := s.term(); err != nil {
		return nil, err
	}
	if request.Epoch != 0 {
		if err := s.checkStillMember(ctx, request); err != nil {
			return nil, err
		}
	}
	peer := port.Peer{ID: request.Id, Address: request.Address}
	if err := s.checkJoiner(ctx, peer); err != nil {
		return nil, err
	}
	voter, err := s.Node.Admit(ctx, peer, request.AppliedIndex, feature.Reported(request.FeatureLevel))
	return &pb.JoinResponse{Voter: voter}, err
}

func (s clusterService) checkJoiner(ctx context.Context, peer port.Peer) error {
	_, _, err := net.SplitHostPort(peer.Address)
	if err != nil || peer.ID == "" || strings.Contains(peer.ID, "@") {
		return invalid("a member needs an id and a HOST:PORT address")
	}
	member, listed := s.Node.FindMember(peer.ID)
	if listed && member.Address == peer.Address {
		return nil
	}
	self := s.Node.Self()
	addresses := s.Node.Addresses()
	replacesMember := listed || slices.Contains(addresses, peer.Address)
	switch {
	case peer.Address == self.Address && peer.ID != self.ID:
		return invalid("%s is the leader's own address; give each member its own with --advertise", peer.Address)
	case len(addresses) >= maxMembers && !replacesMember:
		return invalid("the cluster has %d members, which is the limit", maxMembers)
	case Probe(ctx, peer.Address, s.Credentials, QuickProbe).GetId() != peer.ID:
		return failedPrecondition("the leader cannot reach this member at %s; check --advertise and the firewall", peer.Address)
	}
	return nil
}

// checkStillMember checks a caller that has been a voter before. NOT_FOUND makes the caller stop, so that code is returned only
// for a committed removal from the caller's own cluster. A first member that lost its disk may have started a second cluster.
func (s clusterService) checkStillMember(ctx context.Context, request *pb.JoinRequest) error {
	if request.Epoch != s.machine.Live().Epoch {
		return failedPrecondition("%s leads another cluster than the one that this member's folder belongs to",
			s.Node.Self().Address)
	}
	if _, ok := s.Node.FindMember(request.Id); ok {
		return nil
	}
	err := s.Node.Barrier(ctx)
	_, listed := s.Node.FindMember(request.Id)
	if err != nil || listed {
		return err
	}
	return status.Errorf(codes.NotFound, "member %.100q has been removed", request.Id)
}

func (s clusterService) RemoveMember(ctx context.Context, request *pb.RemoveMemberRequest) (*pb.RemoveMemberResponse, error) {
	if _, err := s.confirmedTerm(ctx); err != nil {
		return nil, err
	}
	members := probeMembers(ctx, s.Node, s.Credentials, slowProbe)
	i := slices.IndexFunc(members, func(m *pb.Member) bool { return m.Id == request.Member || m.Address == request.Member })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no member has the id or address %.100q", request.Member)
	}
	target := members[i]
	if err := checkQuorum(slices.Delete(members, i, i+1)); err != nil {
		return nil, err
	}
	if target.Leader { // The leader steps down, and the caller then asks the next leader to remove it.
		if err := HandOver(ctx, s.Node, s.Credentials); err != nil {
			s.Log.Warn().Err(err).Msg("cannot hand over the lead")
		}
		return nil, replica.ErrNotLeader
	}
	return &pb.RemoveMemberResponse{}, s.Node.Remove(ctx, target.Id)
}

func checkQuorum(remaining []*pb.Member) error {
	voters := 0
	reachable := 0
	for _, member := range remaining {
		if member.Voter {
			voters++
		}
		if member.Voter && member.Reachable {
			reachable++
		}
	}
	switch {
	case voters == 0:
		return failedPrecondition("the last member cannot be removed")
	case 2*reachable <= voters:
		return failedPrecondition("that would leave %d of %d members reachable, which is no quorum; "+
			"remove those that are down first", reachable, voters)
	}
	return nil
}
