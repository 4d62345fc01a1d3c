package coordinator

import (
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/api"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
)

const raiseInterval = time.Second

// upgradeLoop runs until the cluster has reached this build's feature level. While the member leads, the loop raises
// the level as soon as the last of the other members has been upgraded.
func (m *Member) upgradeLoop() {
	for m.folder.Machine.Live().Level() < feature.Supported {
		if !wait.Sleep(m.ctx, raiseInterval) {
			return
		}
		if m.loop.Current() == nil {
			continue
		}
		if err := m.raiseLevel(m.ctx); err != nil {
			m.config.Log.Debug().Err(err).Msg("cannot raise the feature level yet")
		}
	}
}

func (m *Member) raiseLevel(ctx context.Context) error {
	before := m.folder.Machine.Live().Level()
	err := api.RaiseLevel(ctx, m.node, m.config.Credentials)
	after := m.folder.Machine.Live().Level()
	if after > before {
		m.config.Log.Info().Uint32("feature_level", after).
			Msg("the feature level has risen; older versions can no longer be members")
	}
	return err
}
