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
		acknowledged = w.drain.request()
		return nil
	})
	if err != nil {
		return err
	}
	return t.raft.await(ctx, acknowledged)
}

// drainRequest is a request to drain that its worker has not yet acknowledged. The zero value is no request.
type drainRequest struct {
	acknowledged chan struct{}
}

func (d *drainRequest) pending() bool { return d.acknowledged != nil }

// request returns a channel that is closed when the worker begins to drain, or disconnects.
func (d *drainRequest) request() <-chan struct{} {
	if !d.pending() {
		d.acknowledged = make(chan struct{})
	}
	return d.acknowledged
}

// acknowledge also clears the request, so that the worker takes work again if it is restarted.
func (d *drainRequest) acknowledge() {
	if d.pending() {
		close(d.acknowledged)
		d.acknowledged = nil
	}
}

// find returns the one connected worker that has this name, this id, or an id that starts like this.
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
