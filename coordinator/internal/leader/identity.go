package leader

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// vacantAfter is how long a worker must be silent before its data folder may be used from another location.
const vacantAfter = 2 * gracePeriod

// locationClaim says which data folder acts under a worker's id. A copy of a folder has the same id as the original, and two
// workers with one id would take each other's leases and remove each other's containers.
type locationClaim struct {
	current     string
	contested   bool
	contestedAt time.Duration
}

// claimLocation returns nil if a caller at this location may act as the worker. A caller from a new location is told to retry
// (ABORTED) until it is clear whether the folder was moved or copied. If the first location stays silent, the folder was moved
// and the caller takes over. If the first location calls again, the folder was copied and the caller is refused for good
// (ALREADY_EXISTS).
func (f *fleet) claimLocation(w *worker, location string) error {
	claim := &w.location
	switch {
	case location == claim.current || location == "": // Workers of the first release do not report a location.
		return nil
	case claim.current == "" || w.left || w.lost || f.now-w.lastSeen > vacantAfter:
		*claim = locationClaim{current: location}
		w.lastSeen = f.now
		return nil
	case !claim.contested || f.now-claim.contestedAt > 2*vacantAfter:
		claim.contested = true
		claim.contestedAt = f.now
	case w.lastSeen > claim.contestedAt:
		claim.contested = false
		return status.Errorf(codes.AlreadyExists, "its data folder is a copy of that of the worker %s, which is running; "+
			"give each worker an empty folder of its own", w.name())
	}
	return status.Errorf(codes.Aborted, "the worker %s has just been using this data folder from another place", w.name())
}
