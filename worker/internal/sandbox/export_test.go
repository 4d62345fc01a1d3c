package sandbox

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func (s *Sandbox) ExplainSilence(ctx context.Context) error { return s.explainSilence(ctx) }

func (h *Host) AdmitOnAFullDisk() error { return h.disk.admit(&Sandbox{}, protocol.Free{}) }
func (h *Host) DiskIsLow() bool         { return h.disk.isLow() }

// PublishGuestAs gives the host a guest layer of its own, which a test can remove without harming other tests.
func (h *Host) PublishGuestAs(ctx context.Context, key string) error {
	h.guestKey = key
	_, err := h.guestLayer(ctx)
	return err
}
