package leader

import (
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// tidyEvery is also the least time that a client has between uploading a bundle and submitting its sweep.
	tidyEvery = time.Hour
	// maxDiscard bounds one command, and so how long its commit holds up others.
	maxDiscard = 1024
)

// Keep gives blobs that a client is about to use the time that a new upload has.
func (t *Term) Keep(addresses ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, address := range addresses {
		delete(t.unused, address)
	}
}

func (t *Term) keepTidy() {
	for pause(t.ctx, tidyEvery); t.ctx.Err() == nil; pause(t.ctx, tidyEvery) {
		if err := t.tidy(); err != nil {
			t.log.Debug().Err(err).Msg("cannot discard unused bundles")
		}
	}
}

// tidy discards the blobs that no run uses now, and that none used the last time.
func (t *Term) tidy() error {
	var unused, stale []string
	if err := t.machine.View(func(tx *state.Tx) error { unused = tx.UnusedBlobs(); return nil }); err != nil {
		return err
	}
	t.mu.Lock()
	before := t.unused
	t.unused = map[string]bool{}
	for _, address := range unused {
		if before[address] {
			stale = append(stale, address)
		} else {
			t.unused[address] = true
		}
	}
	t.mu.Unlock()
	for addresses := range slices.Chunk(stale, maxDiscard) {
		if err := t.commit(&sp.Command{Body: &sp.Command_Discard{Discard: &sp.Discard{Addresses: addresses}}}); err != nil {
			return err
		}
	}
	return nil
}
