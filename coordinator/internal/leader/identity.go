package leader

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// vacantAfter is how long a worker must be silent before its folder may be used from another location.
const vacantAfter = 2 * settleTime

// claimIdentity lets one data folder at a time act under a worker's id. Two would take each other's leases and remove each
// other's containers. A caller from a new location is told to wait until it is clear whether the folder was moved or
// copied: it was copied if the first worker calls again.
func (t *Term) claimIdentity(workerID, location string) error {
	if location == "" { // The first release does not say.
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.worker(workerID)
	switch {
	case w.location == location:
		return nil
	case w.location == "" || w.left || w.lost || t.now-w.seen > vacantAfter:
		w.location = location
		w.seen = t.now
		w.contested = false
		return nil
	case !w.contested || t.now-w.contestedAt > 2*vacantAfter:
		w.contested = true
		w.contestedAt = t.now
	case w.seen > w.contestedAt:
		w.contested = false
		return status.Errorf(codes.AlreadyExists, "its data folder is a copy of that of the worker %s, which is running; give each worker an empty folder of its own", w.name())
	}
	return status.Errorf(codes.Aborted, "the worker %s has just been using this data folder from another place", w.name())
}
