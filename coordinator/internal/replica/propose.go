package replica

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// maxEntrySize bounds the commands that share one entry, so that no entry delays Raft for long. A single command that is
	// larger gets an entry of its own.
	maxEntrySize = 512 << 10
	// entriesInFlight lets one entry be replicated while another is applied. Commands that come meanwhile gather into
	// the next, so the cost of a commit is shared more widely as load grows.
	entriesInFlight = 2
)

// Proposal is a command on its way through the log.
type Proposal struct {
	node    *Node
	command *sp.Command
	size    int
	done    chan struct{}
	result  state.Result
}

type proposalQueue struct {
	mu      sync.Mutex
	queue   []*Proposal
	arrived wait.Signal
}

// Propose queues a command for the log, and returns at once. Commands that commit do so in the order in which they were proposed.
func (n *Node) Propose(command *sp.Command) *Proposal {
	p := &Proposal{node: n, command: command, size: proto.Size(command), done: make(chan struct{})}
	if err := state.Validate(command); err != nil {
		finish([]*Proposal{p}, nil, err)
		return p
	}
	n.proposals.mu.Lock()
	n.proposals.queue = append(n.proposals.queue, p)
	n.proposals.mu.Unlock()
	n.proposals.arrived.Notify()
	return p
}

// Wait returns the result once this member has applied the command. An error is either the state machine's refusal of the
// command, or means that it is unknown whether the command will commit.
func (p *Proposal) Wait(ctx context.Context) (state.Result, error) {
	select {
	case <-p.done:
		return p.result, p.result.Err
	case <-ctx.Done():
		return state.Result{}, ctx.Err()
	case <-p.node.ctx.Done():
		return state.Result{}, ErrNotLeader
	}
}

func (n *Node) Commit(ctx context.Context, command *sp.Command) (state.Result, error) {
	return n.Propose(command).Wait(ctx)
}

// take removes and returns as many proposals as fit one entry.
func (q *proposalQueue) take() []*Proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := 0
	size := 0
	for _, p := range q.queue {
		size += p.size
		if count > 0 && size > maxEntrySize {
			break
		}
		count++
	}
	batch := q.queue[:count:count]
	q.queue = q.queue[count:]
	if len(q.queue) == 0 {
		q.queue = nil // This frees the array, which still points to the proposals that were taken.
	}
	return batch
}

// proposeLoop batches the queued proposals into entries and hands them to Raft, until the node stops.
func (n *Node) proposeLoop() {
	inFlight := make(chan struct{}, entriesInFlight)
	for {
		select {
		case inFlight <- struct{}{}:
		case <-n.ctx.Done():
			return
		}
		batch := n.proposals.take()
		for len(batch) == 0 {
			if !wait.For(n.ctx, n.proposals.arrived) {
				return
			}
			batch = n.proposals.take()
		}
		awaitResults := n.appendEntry(batch)
		go func() {
			results, err := awaitResults()
			<-inFlight
			finish(batch, results, err)
		}()
	}
}

// appendEntry hands one entry to Raft, and returns a function that waits for its results.
func (n *Node) appendEntry(batch []*Proposal) func() ([]state.Result, error) {
	entry := &sp.Entry{UnixMilli: time.Now().UnixMilli(), Commands: make([]*sp.Command, len(batch))}
	for i, p := range batch {
		entry.Commands[i] = p.command
	}
	buffer := make([]byte, 0, proto.Size(entry)+disk.ChecksumSize)
	data, err := proto.MarshalOptions{}.MarshalAppend(buffer, entry)
	if err != nil {
		return func() ([]state.Result, error) { return nil, err }
	}
	future := n.raft.Apply(disk.AppendChecksum(nil, data), 0)
	return func() ([]state.Result, error) {
		if err := future.Error(); err != nil {
			return nil, translateError(err)
		}
		results, _ := future.Response().([]state.Result)
		if len(results) != len(batch) { // The state machine has failed, and the member is stopping.
			return nil, ErrNotLeader
		}
		return results, nil
	}
}

func finish(batch []*Proposal, results []state.Result, err error) {
	for i, p := range batch {
		p.result.Err = err
		if err == nil {
			p.result = results[i]
		}
		p.command = nil
		close(p.done)
	}
}
