package leader

import (
	"cmp"
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// retryDelay spaces out polls, and retries while Raft refuses commands without giving up the lead, as in a failed hand-over.
const retryDelay = 50 * time.Millisecond

// committer puts commands through Raft on behalf of one term. All of its waits fail with replica.ErrNotLeader once the term is
// over.
type committer struct {
	// ctx ends with the term.
	ctx  context.Context
	node *replica.Node
}

func (c committer) err() error {
	if c.ctx.Err() != nil {
		return replica.ErrNotLeader
	}
	return nil
}

// wait returns the result of a proposal. It deliberately takes no context from the caller, so that within a term the outcome
// of every command is known.
func (c committer) wait(proposal *replica.Proposal) (state.Result, error) {
	result, err := proposal.Wait(c.ctx)
	return result, cmp.Or(c.err(), err)
}

func (c committer) commit(command *sp.Command) error {
	_, err := c.wait(c.node.Propose(command))
	return err
}

func (c committer) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return replica.ErrNotLeader
	}
}

func (c committer) pause(ctx context.Context) error {
	wait.Sleep(ctx, retryDelay)
	return cmp.Or(ctx.Err(), c.err())
}
