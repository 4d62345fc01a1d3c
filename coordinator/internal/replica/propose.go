package replica

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// maxEntrySize keeps an entry from holding up Raft. One larger command gets an entry of its own.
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

type proposals struct {
	mu      sync.Mutex
	queue   []*Proposal
	arrived chan struct{}
}

// Propose returns at once. Commands that commit do so in the order in which they were proposed.
func (n *Node) Propose(command *sp.Command) *Proposal {
	p := &Proposal{node: n, command: command, size: proto.Size(command), done: make(chan struct{})}
	if err := state.Vet(command); err != nil {
		finish([]*Proposal{p}, nil, err)
		return p
	}
	n.proposals.mu.Lock()
	n.proposals.queue = append(n.proposals.queue, p)
	n.proposals.mu.Unlock()
	select {
	case n.proposals.arrived <- struct{}{}:
	default:
	}
	return p
}

// Wait gives the result once the command is applied here. The error is the state machine's refusal, or else leaves it
// unknown whether the command will commit.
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

// Do proposes a command and waits for it.
func (n *Node) Do(ctx context.Context, command *sp.Command) (state.Result, error) {
	return n.Propose(command).Wait(ctx)
}

// take removes the proposals for one entry.
func (q *proposals) take() []*Proposal {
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
		q.queue = nil
	}
	return batch
}

func (n *Node) propose() {
	inFlight := make(chan struct{}, entriesInFlight)
	for {
		select {
		case inFlight <- struct{}{}:
		case <-n.ctx.Done():
			return
		}
		batch := n.proposals.take()
		for ; len(batch) == 0; batch = n.proposals.take() {
			select {
			case <-n.proposals.arrived:
			case <-n.ctx.Done():
				return
			}
		}
		wait := n.append(batch)
		go func() {
			results, err := wait()
			<-inFlight
			finish(batch, results, err)
		}()
	}
}

// append hands one entry to Raft, and gives a function that waits for its results.
func (n *Node) append(batch []*Proposal) func() ([]state.Result, error) {
	entry := &sp.Entry{UnixMilli: time.Now().UnixMilli(), Commands: make([]*sp.Command, len(batch))}
	for i, p := range batch {
		entry.Commands[i] = p.command
	}
	data, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 0, proto.Size(entry)+disk.SealSize), entry)
	if err != nil {
		return func() ([]state.Result, error) { return nil, err }
	}
	future := n.raft.Apply(disk.Seal(nil, data), 0)
	return func() ([]state.Result, error) {
		if err := future.Error(); err != nil {
			return nil, explain(err)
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
