// Package replica keeps a state machine in step with the rest of its cluster, through hashicorp/raft.
//
// The live state file is the snapshot. It holds its own index, term and members, so compacting the log writes no copy,
// a start restores nothing, and bytes move only when a member is too far behind for the log. A cluster is founded on a
// snapshot too, so the log never begins at 1 and every new member gets its state in the same way.
package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// timeout is Raft's heartbeat, election and lease time-out. A failover takes from one to three of them.
	timeout = time.Second
	// With entries of up to maxEntrySize, this bounds one Raft message.
	maxAppendEntries = 16
	connectionPool   = 3
	rpcTimeout       = 10 * time.Second
	// A snapshot must move at least this many bytes in each rpcTimeout.
	snapshotPace = 4 << 20
	never        = 100 * 365 * 24 * time.Hour
)

// ErrNotLeader means that this member cannot commit. A command that it took may still be committed by the next leader.
var ErrNotLeader = errors.New("this member is not the leader")

// Node is one running member.
type Node struct {
	self      port.Peer
	folder    *Folder
	raft      *raft.Raft
	transport *raft.NetworkTransport
	fsm       *fsm
	snapshots *snapshots
	proposals proposals
	log       zerolog.Logger
	// changing lets one change of members run at a time.
	changing sync.Mutex
	// stop cancels ctx.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start runs Raft on the folder. A member that belongs to no cluster yet waits to be contacted.
func Start(folder *Folder, stream raft.StreamLayer, log zerolog.Logger) (*Node, error) {
	n := &Node{self: port.ParsePeer(raft.ServerAddress(stream.Addr().String())), folder: folder, log: log}
	n.fsm = &fsm{folder: folder}
	n.snapshots = &snapshots{folder: folder}
	n.proposals.arrived = make(chan struct{}, 1)
	n.ctx, n.stop = context.WithCancel(context.Background())
	logger := raftLogger(n.ctx, log)
	n.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream, Logger: logger, MaxPool: connectionPool, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		// This turns pipelining off. When a follower refuses an append, Raft stops reading the pipeline's replies, so
		// with two more on their way its sender blocks for good: that follower gets no entries, and Shutdown hangs.
		MaxRPCsInFlight: 1,
	})
	n.transport.TimeoutScale = snapshotPace
	logs, err := raft.NewLogCache(2*maxAppendEntries, folder.log)
	if err == nil {
		n.raft, err = raft.NewRaft(raftConfig(n.self.ID, logger), n.fsm, logs, folder.log, n.snapshots, n.transport)
	}
	if err != nil {
		n.stop()
		return nil, errors.Join(err, n.transport.Close())
	}
	n.running.Go(n.propose)
	n.running.Go(n.compactLog)
	if n.Alone() {
		// Shortening the time-out makes Raft act on it at once, and there is no one to wait for.
		config := n.raft.ReloadableConfig()
		config.HeartbeatTimeout = timeout
		if err := n.raft.ReloadConfig(config); err != nil {
			return nil, errors.Join(err, n.Close(func() {}))
		}
	}
	return n, nil
}

func raftConfig(id string, logger hclog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(id)
	c.Logger = logger
	c.HeartbeatTimeout = timeout + time.Millisecond
	c.ElectionTimeout = timeout + time.Millisecond
	c.LeaderLeaseTimeout = timeout
	c.MaxAppendEntries = maxAppendEntries
	c.NoSnapshotRestoreOnStart = true
	c.SnapshotInterval = never // compactLog decides, by bytes as well as entries.
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	return c
}

// Self is this member.
func (n *Node) Self() port.Peer { return n.self }

// Machine is this member's copy of the state.
func (n *Node) Machine() *state.Machine { return n.folder.Machine }

// Leadership tells one listener of each election won (true) or lead lost. Only the latest is kept, so true can follow true.
func (n *Node) Leadership() <-chan bool { return n.raft.LeaderCh() }

// Leading reports whether this member takes itself for the leader.
func (n *Node) Leading() bool { return n.raft.State() == raft.Leader }

// Term is Raft's current term.
func (n *Node) Term() uint64 { return n.raft.CurrentTerm() }

// Barrier returns once everything committed before it is in this member's state. Raft's own barrier would not do: the
// state machine never sees it, so the log could be compacted past the index that the state file holds.
func (n *Node) Barrier(ctx context.Context) error {
	_, err := n.Do(ctx, &sp.Command{Body: &sp.Command_Barrier{Barrier: &sp.Barrier{}}})
	return err
}

// Confirm checks with a quorum that this member still leads, so that a read which follows misses nothing acknowledged.
func (n *Node) Confirm(ctx context.Context) error {
	for _, member := range n.Members() {
		if !member.Voter { // VerifyLeader would count its reply.
			return n.Barrier(ctx)
		}
	}
	return n.await(ctx, func() raft.Future { return n.raft.VerifyLeader() })
}

// await bounds one of Raft's calls, which take no context and can outlast a shutdown.
func (n *Node) await(ctx context.Context, call func() raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- call().Error() }()
	select {
	case err := <-done:
		return explain(err)
	case <-ctx.Done():
		return ctx.Err()
	case <-n.ctx.Done():
		return ErrNotLeader
	}
}

func explain(err error) error {
	for _, lost := range []error{raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrLeadershipTransferInProgress, raft.ErrRaftShutdown} {
		if errors.Is(err, lost) {
			return ErrNotLeader
		}
	}
	return err
}

// Close stops Raft, and calls hangUp to close its connections, which frees it from peers that hang.
func (n *Node) Close(hangUp func()) error {
	n.stop()
	shutdown := n.raft.Shutdown()
	err := n.transport.Close()
	hangUp()
	err = errors.Join(err, shutdown.Error())
	n.running.Wait()
	return err
}
