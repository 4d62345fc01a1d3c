package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/shared/version"
)

// How long a probe waits for its answer.
const (
	QuickProbe = time.Second
	// patientProbe is for where taking a busy member for a dead one would refuse a request.
	patientProbe = 5 * time.Second
)

// Probe asks the coordinator at an address about itself. It gives nil if none answers in time.
func Probe(ctx context.Context, address string, credentials *creds.Credentials, wait time.Duration) *pb.GetReplicaResponse {
	conn, err := dial.Member(address, credentials)
	if err != nil {
		return nil
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	found, _ := pb.NewClusterServiceClient(conn).GetReplica(ctx, &pb.GetReplicaRequest{})
	return found
}

func ownReplica(node *replica.Node) *pb.GetReplicaResponse {
	live := node.Machine().Live()
	return &pb.GetReplicaResponse{
		Id: node.Self().ID, AppliedIndex: live.Index, StateBytes: live.Bytes, Version: version.String(), FeatureLevel: feature.Supported,
	}
}

// survey has the leader ask each member how it is.
func survey(ctx context.Context, leader *replica.Node, credentials *creds.Credentials, wait time.Duration) []*pb.Member {
	var members []*pb.Member
	var probes sync.WaitGroup
	for _, m := range leader.Members() {
		member := &pb.Member{Id: m.ID, Address: m.Address, Voter: m.Voter, Leader: m.ID == leader.Self().ID}
		members = append(members, member)
		probes.Go(func() {
			found := ownReplica(leader)
			if !member.Leader {
				found = Probe(ctx, m.Address, credentials, wait)
			}
			if found.GetId() == m.ID {
				member.Reachable = true
				member.AppliedIndex = found.AppliedIndex
				member.StateBytes = found.StateBytes
				member.Version = found.Version
				member.FeatureLevel = feature.Reported(found.FeatureLevel)
			}
		})
	}
	probes.Wait()
	return members
}

// RaiseLevel has the leader raise the cluster's feature level to the highest that every member supports. A member that
// does not answer blocks the rise, since it may come back as old as it was.
func RaiseLevel(ctx context.Context, leader *replica.Node, credentials *creds.Credentials) error {
	current := leader.Machine().Live().Level()
	if current == feature.Supported {
		return nil
	}
	members := leader.Members()
	common := feature.Supported
	for _, member := range survey(ctx, leader, credentials, patientProbe) {
		common = min(common, member.FeatureLevel)
	}
	if common <= current {
		return nil
	}
	return leader.RaiseLevel(common, members)
}

// HandOver passes the lead to the voter that is furthest along among those that answer. Raft's own choice may be one
// that is down.
func HandOver(ctx context.Context, leader *replica.Node, credentials *creds.Credentials) error {
	var next *pb.Member
	for _, m := range survey(ctx, leader, credentials, QuickProbe) {
		if m.Voter && m.Reachable && !m.Leader && m.AppliedIndex >= next.GetAppliedIndex() {
			next = m
		}
	}
	if next == nil {
		return errors.New("no other member answers")
	}
	return leader.HandOver(ctx, port.Peer{ID: next.Id, Address: next.Address})
}
