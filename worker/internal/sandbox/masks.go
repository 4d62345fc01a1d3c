package sandbox

import (
	"context"
	"sync/atomic"
)

// guestMasks are the folders of the guest that the kernel lets nobody list, because the guest is non-dumpable. Left as
// they are, they make "find /" fail even for root. Covering them only hides things, so the seal does not depend on it.
//
// The rest of /proc/1 stays, since ps and some graders read it. Each thread has a closed folder of its own, and the
// threads start after the masks are in place, so their parent folder is covered whole.
var guestMasks = []string{"/proc/1/fdinfo", "/proc/1/map_files", "/proc/1/task"}

// maskSupport is what a host has learnt about its runtime. The runtime is itself process 1 when it applies the masks,
// and some versions of runc go on to use /proc/thread-self, which leads into /proc/1/task. Those fail to start.
type maskSupport struct {
	works atomic.Bool
	// refusals counts the sandboxes that started only without the masks.
	refusals atomic.Int32
}

// maxMaskRefusals is more than one, so that a start which failed by chance does not end masking for the worker's life.
const maxMaskRefusals = 3

// startMasked starts a sandbox with guestMasks, or without them if that is the only way in which the runtime can.
func (h *Host) startMasked(ctx context.Context, spec Spec) (*Sandbox, error) {
	if h.masks.refusals.Load() >= maxMaskRefusals && !h.masks.works.Load() {
		return h.startWithGuest(ctx, spec)
	}
	masked := spec
	masked.masks = guestMasks
	s, maskedErr := h.startWithGuest(ctx, masked)
	if maskedErr == nil || h.masks.works.Load() || ctx.Err() != nil {
		return s, maskedErr
	}
	s, err := h.startWithGuest(ctx, spec)
	if err == nil && h.masks.refusals.Add(1) == 1 {
		// This can change an agent's results, and a local run shows no log line below an error.
		h.options.Log.Error().Err(maskedErr).
			Msg(`a sandbox started only with /proc/1 unmasked, so "find /" exits 1 there; if this is runc 1.2, use 1.3.3 or later`)
	}
	return s, err
}
