package replica

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plainTCP is a stream layer without TLS.
type plainTCP struct {
	net.Listener
	self port.Peer
}

func (p plainTCP) Addr() net.Addr { return p.self }

func (plainTCP) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return net.Dial("tcp", port.ParsePeer(address).Address)
}

func startLeader(t *testing.T) *Node {
	folder, err := OpenFolder(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, folder.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	self := port.Peer{ID: folder.ID, Address: listener.Addr().String()}
	check(t, folder.Bootstrap(self.Address))
	node, err := Start(folder, plainTCP{listener, self}, zerolog.Nop())
	check(t, err)
	for !node.Leading() {
		<-node.Leadership()
	}
	return node
}

// If appends were pipelined, each refusal would have about an even chance of blocking the leader's sender for good.
func TestFollowerThatRefusesAppendsKeepsGettingEntries(t *testing.T) {
	const refusals, acceptedBetween = 30, 3
	node := startLeader(t)
	follower, err := raft.NewTCPTransport("127.0.0.1:0", nil, 1, time.Minute, io.Discard)
	check(t, err)
	defer follower.Close()
	peer := port.Peer{ID: "follower", Address: string(follower.LocalAddr())}
	check(t, node.raft.AddNonvoter(raft.ServerID(peer.ID), raft.ServerAddress(peer.String()), 0, 0).Error())
	check(t, node.Barrier(t.Context()))

	giveUp := time.After(time.Minute)
	appends := 0
	for appends < refusals*(acceptedBetween+1) {
		var rpc raft.RPC
		select {
		case rpc = <-follower.Consumer():
		case <-giveUp:
			t.Fatalf("the leader stopped sending entries after %d appends", appends)
		}
		request := rpc.Command.(*raft.AppendEntriesRequest)
		response := &raft.AppendEntriesResponse{Term: request.Term, LastLog: request.PrevLogEntry, Success: true, NoRetryBackoff: true}
		if len(request.Entries) > 0 {
			appends++
			response.Success = appends%(acceptedBetween+1) != 0
			// The leader gets more to send while it waits for this answer.
			check(t, node.Barrier(t.Context()))
			check(t, node.Barrier(t.Context()))
		}
		rpc.Respond(response, nil)
	}
	check(t, follower.Close())
	check(t, node.Close(func() {}))
}
