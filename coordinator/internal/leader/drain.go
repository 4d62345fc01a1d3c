package leader

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// shortIDLength is how much of a worker's id a person must give. It is what the worker's own log shows.
const shortIDLength = 8

// Drain tells a worker to finish its leases and stop. It returns once the worker has begun to drain, so that a change of leader
// cannot lose a request that was acknowledged.
func (t *Term) Drain(ctx context.Context, idOrName string) error {
	var acknowledged <-chan struct{}
	err := t.findWithGrace(ctx, func() error {
		w, err := t.fleet.find(idOrName)
		if err != nil {
			return err
		}
		if w.drainAck == nil {
			w.drainAck = make(chan struct{})
		}
		acknowledged = w.drainAck
		return nil
	})
	if err != nil {
		return err
	}
	return t.raft.await(ctx, acknowledged)
}

// acknowledgeDrain also clears the request, so that the worker takes work again if it is restarted.
func (w *worker) acknowledgeDrain() {
	if w.drainAck != nil {
		close(w.drainAck)
		w.drainAck = nil
	}
}

func (f *fleet) find(idOrName string) (*worker, error) {
	var ids []string
	for id, w := range f.workers {
		matchesID := len(idOrName) >= shortIDLength && strings.HasPrefix(id, idOrName)
		if w.connected() && (matchesID || w.info.Name == idOrName) {
			ids = append(ids, id)
		}
	}
	switch len(ids) {
	case 0:
		return nil, status.Errorf(codes.NotFound, "no connected worker has the id or name %.100q", idOrName)
	case 1:
		return f.workers[ids[0]], nil
	}
	slices.Sort(ids)
	return nil, status.Errorf(codes.InvalidArgument,
		"%d workers are named %q; give one of their ids: %s", len(ids), idOrName, strings.Join(ids, ", "))
}
