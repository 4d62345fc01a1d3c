package leader

import (
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// collectInterval is also the least time that a client has between uploading a bundle and submitting its sweep.
	collectInterval = time.Hour
	// maxBlobsPerDiscard bounds how long the commit of one Discard delays other commands.
	maxBlobsPerDiscard = 1024
)

// Keep protects blobs that a client is about to use, for as long as a new upload would be protected.
func (t *Term) Keep(addresses ...string) {
	t.blobs.mu.Lock()
	defer t.blobs.mu.Unlock()
	for _, address := range addresses {
		delete(t.blobs.candidates, address)
	}
}

// blobCollector is the garbage collector for uploads. It discards a blob that it has found unused twice in a row.
type blobCollector struct {
	raft committer
	log  zerolog.Logger

	mu sync.Mutex
	// candidates are the blobs that were unused at the last collection, and that no client has asked about since.
	candidates map[string]bool
}

func (c *blobCollector) run() {
	for wait.Sleep(c.raft.ctx, collectInterval) {
		if err := c.collect(); err != nil {
			c.log.Debug().Err(err).Msg("cannot discard unused bundles")
		}
	}
}

func (c *blobCollector) collect() error {
	var unused []string
	err := c.raft.node.Machine().View(func(tx *state.Tx) error {
		unused = tx.UnusedBlobs()
		return nil
	})
	if err != nil {
		return err
	}

	var garbage []string
	c.mu.Lock()
	previous := c.candidates
	c.candidates = map[string]bool{}
	for _, address := range unused {
		if previous[address] {
			garbage = append(garbage, address)
		} else {
			c.candidates[address] = true
		}
	}
	c.mu.Unlock()

	for addresses := range slices.Chunk(garbage, maxBlobsPerDiscard) {
		command := &sp.Command{Body: &sp.Command_Discard{Discard: &sp.Discard{Addresses: addresses}}}
		if err := c.raft.commit(command); err != nil {
			return err
		}
	}
	return nil
}
