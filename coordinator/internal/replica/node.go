// Package replica keeps a state machine in step with the rest of its cluster, through hashicorp/raft.
//
// The live state file serves as Raft's snapshot. It holds its own index, term and members, so compacting the log writes no copy,
// a start restores nothing, and a snapshot is sent only to a member that is too far behind for the log. A cluster is founded on
// a snapshot too, so the log never begins at 1 and every new member gets its state in the same way.
//
// Start reading at Folder, which is a member's files, then Start, and then Propose, which is how a command enters the log.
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
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// raftTimeout is Raft's heartbeat, election and lease time-out. A failover takes from one to three of them.
	raftTimeout = time.Second
	// maxAppendEntries bounds one Raft message, together with maxEntrySize.
	maxAppendEntries   = 16
	connectionsPerPeer = 3
	rpcTimeout         = 10 * time.Second
	// minSnapshotRate is how many bytes of a snapshot must move in each rpcTimeout.
	minSnapshotRate = 4 << 20
	never           = 100 * 365 * 24 * time.Hour
)

// ErrNotLeader means that this member cannot commit. A command that it accepted may still be committed by the next leader.
var ErrNotLeader = errors.New("this member is not the leader")

type Node struct {
	self      port.Peer
	folder    *Folder
	raft      *raft.Raft
	transport *raft.NetworkTransport
	fsm       *fsm
	snapshots *snapshots
	proposals proposalQueue
	log       zerolog.Logger
	// membersMu lets one change of the members or of the feature level run at a time.
	membersMu sync.Mutex
	// stop cancels ctx, which ends the goroutines in running.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start runs Raft on the folder. A member that belongs to no cluster yet waits to be contacted.
func Start(folder *Folder, stream raft.StreamLayer, log zerolog.Logger) (*Node, error) {
	logs, err := raft.NewLogCache(2*maxAppendEntries, folder.log)
	if err != nil {
		return nil, err
	}
	n := &Node{
		self:      port.ParsePeer(raft.ServerAddress(stream.Addr().String())),
		folder:    folder,
		fsm:       &fsm{folder: folder},
		snapshots: &snapshots{folder: folder},
		proposals: proposalQueue{arrived: wait.NewSignal()},
		log:       log,
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	logger := raftLogger(n.ctx, log)
	n.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  stream,
		Logger:                  logger,
		MaxPool:                 connectionsPerPeer,
		Timeout:                 rpcTimeout,
		MsgpackUseNewTimeFormat: true,
		// This turns pipelining off. When a follower refuses an append, Raft stops reading the pipeline's replies, so
		// with two more on their way its sender blocks for good: that follower gets no entries, and Shutdown hangs.
		MaxRPCsInFlight: 1,
	})
	n.transport.TimeoutScale = minSnapshotRate
	n.raft, err = raft.NewRaft(raftConfig(n.self.ID, logger), n.fsm, logs, folder.log, n.snapshots, n.transport)
	if err != nil {
		n.stop()
		return nil, errors.Join(err, n.transport.Close())
	}
	n.running.Go(n.proposeLoop)
	n.running.Go(n.compactLoop)
	if n.Alone() {
		// The only voter need not wait to hear from a leader. Raft starts an election at once when its time-out is shortened.
		config := n.raft.ReloadableConfig()
		config.HeartbeatTimeout = raftTimeout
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
	// The extra millisecond lets Start shorten the time-out.
	c.HeartbeatTimeout = raftTimeout + time.Millisecond
	c.ElectionTimeout = raftTimeout + time.Millisecond
	c.LeaderLeaseTimeout = raftTimeout
	c.MaxAppendEntries = maxAppendEntries
	c.NoSnapshotRestoreOnStart = true
	c.SnapshotInterval = never // compactLoop decides, by bytes as well as entries.
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	return c
}

func (n *Node) Self() port.Peer { return n.self }

func (n *Node) Machine() *state.Machine { return n.folder.Machine }

// Leadership receives true when the member wins an election, and false when it loses the lead. The channel is for one reader,
// and keeps only the latest value, so true can follow true.
func (n *Node) Leadership() <-chan bool { return n.raft.LeaderCh() }

// Leading reports whether this member believes that it is the leader. It may be wrong; VerifyLeader checks.
func (n *Node) Leading() bool { return n.raft.State() == raft.Leader }

func (n *Node) Term() uint64 { return n.raft.CurrentTerm() }

// Barrier returns once everything committed before it is in this member's state. Raft's own barrier would not do: the
// state machine never sees it, so the log could be compacted past the index that the state file holds.
func (n *Node) Barrier(ctx context.Context) error {
	_, err := n.Commit(ctx, &sp.Command{Body: &sp.Command_Barrier{Barrier: &sp.Barrier{}}})
	return err
}

// VerifyLeader checks with a quorum that this member still leads, so that a read which follows misses nothing acknowledged.
func (n *Node) VerifyLeader(ctx context.Context) error {
	for _, member := range n.Members() {
		if !member.Voter { // Raft's own check would count this member's reply towards the quorum.
			return n.Barrier(ctx)
		}
	}
	return n.await(ctx, func() raft.Future { return n.raft.VerifyLeader() })
}

// await makes one of Raft's calls, and gives up when ctx ends or the node stops. Raft's calls take no context, and can outlast
// a shutdown.
func (n *Node) await(ctx context.Context, call func() raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- call().Error() }()
	select {
	case err := <-done:
		return translateError(err)
	case <-ctx.Done():
		return ctx.Err()
	case <-n.ctx.Done():
		return ErrNotLeader
	}
}

func translateError(err error) error {
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipLost) ||
		errors.Is(err, raft.ErrLeadershipTransferInProgress) || errors.Is(err, raft.ErrRaftShutdown) {
		return ErrNotLeader
	}
	return err
}

// Close stops Raft. closeConns must close Raft's connections, so that a peer that hangs cannot block the shutdown.
func (n *Node) Close(closeConns func()) error {
	n.stop()
	shutdown := n.raft.Shutdown()
	err := n.transport.Close()
	closeConns()
	err = errors.Join(err, shutdown.Error())
	n.running.Wait()
	return err
}
