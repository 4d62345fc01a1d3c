package replica

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const maxLagToVote = 256

type Member struct {
	port.Peer
	Voter bool
}

// Members returns the latest list that this member knows, which may not be committed yet.
func (n *Node) Members() []Member {
	var members []Member
	for _, server := range n.raft.GetConfiguration().Configuration().Servers {
		members = append(members, Member{port.ParsePeer(server.Address), server.Suffrage == raft.Voter})
	}
	return members
}

func (n *Node) Addresses() []string {
	var addresses []string
	for _, member := range n.Members() {
		addresses = append(addresses, member.Address)
	}
	return addresses
}

func (n *Node) FindMember(id string) (Member, bool) {
	for _, member := range n.Members() {
		if member.ID == id {
			return member, true
		}
	}
	return Member{}, false
}

// Alone reports whether this member is the only voter.
func (n *Node) Alone() bool {
	voters := slices.DeleteFunc(n.Members(), func(m Member) bool { return !m.Voter })
	return len(voters) == 1 && voters[0].ID == n.self.ID
}

// Leader returns the member that this one takes for the leader. The id is empty while no leader is known.
func (n *Node) Leader() port.Peer {
	address, _ := n.raft.LeaderWithID()
	return port.ParsePeer(address)
}

// Admit takes the next step towards making the peer a voter at its address, and reports whether it now is one. The peer calls
// again until then. A new member is added without a vote, and gets one only when it has nearly caught up, so that the quorum
// never waits for a snapshot. applied is the peer's applied index, and supported its highest feature level.
func (n *Node) Admit(ctx context.Context, peer port.Peer, applied uint64, supported feature.Level) (voter bool, err error) {
	n.membersMu.Lock()
	defer n.membersMu.Unlock()
	level := n.Machine().Live().Level()
	if supported < level {
		// INVALID_ARGUMENT makes the caller stop, in every release.
		return false, status.Errorf(codes.InvalidArgument,
			"the cluster is at feature level %d, and this coordinator supports only level %d; upgrade it", level, supported)
	}
	for _, other := range n.Members() {
		// Another id at the same address is the peer's former self, from before it lost its data folder.
		if other.Address == peer.Address && other.ID != peer.ID && other.ID != n.self.ID {
			if err := n.remove(ctx, other.ID); err != nil {
				return false, err
			}
		}
	}
	id := raft.ServerID(peer.ID)
	address := raft.ServerAddress(peer.String())
	member, known := n.FindMember(peer.ID)
	switch {
	case !known || member.Address != peer.Address:
		// A voter that has only moved keeps its vote.
		return member.Voter, n.await(ctx, func() raft.Future { return n.raft.AddNonvoter(id, address, 0, 0) })
	case member.Voter:
		return true, nil
	case applied == 0 || applied+maxLagToVote < n.Machine().Live().Index:
		return false, nil
	}
	return true, n.await(ctx, func() raft.Future { return n.raft.AddVoter(id, address, 0, 0) })
}

// RaiseLevel raises the cluster's feature level, provided that its members are still exactly those that were found to
// support it.
func (n *Node) RaiseLevel(level feature.Level, supporters []Member) error {
	n.membersMu.Lock()
	defer n.membersMu.Unlock()
	if !slices.Equal(n.Members(), supporters) {
		return errors.New("the members have changed")
	}
	// No deadline applies, because nobody may be admitted while the command could still commit.
	_, err := n.Commit(n.ctx, &sp.Command{Body: &sp.Command_RaiseLevel{RaiseLevel: &sp.RaiseLevel{Level: level}}})
	return err
}

func (n *Node) Remove(ctx context.Context, id string) error {
	n.membersMu.Lock()
	defer n.membersMu.Unlock()
	return n.remove(ctx, id)
}

func (n *Node) remove(ctx context.Context, id string) error {
	return n.await(ctx, func() raft.Future { return n.raft.RemoveServer(raft.ServerID(id), 0, 0) })
}

// HandOver transfers the lead to another voter, which is quicker than waiting for an election.
func (n *Node) HandOver(ctx context.Context, to port.Peer) (err error) {
	// Each pooled connection may date from before the other member's last restart, and then fails one try at once.
	for range connectionsPerPeer + 1 {
		err = n.await(ctx, func() raft.Future {
			return n.raft.LeadershipTransferToServer(raft.ServerID(to.ID), raft.ServerAddress(to.String()))
		})
		if err == nil || ctx.Err() != nil || !n.Leading() {
			break
		}
	}
	return err
}
