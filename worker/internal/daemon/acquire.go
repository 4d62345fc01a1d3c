package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/shared/version"
)

const (
	acquireTime = 30 * time.Second
	// backlogPerSlot bounds the leases that are running or undelivered, so that work never runs far ahead of delivery.
	backlogPerSlot = 4
	// reaskAfter is how long a request for work waits before it is worth replacing with one that offers more memory.
	reaskAfter = 250 * time.Millisecond
	maxDetail  = 1 << 10
)

var errRoomier = errors.New("the worker has more room now")

// leaseLoop keeps the slots full until the worker is drained. A slot is free as soon as its attempt has ended: the
// result is delivered, and the container removed, while the next one starts.
func (d *daemon) leaseLoop(ctx context.Context) {
	if !d.awaitAdmission(d.drained) {
		return
	}
	// What an earlier process left comes first, so that its cells can be topped up.
	d.awaitDelivery(d.drained)
	for d.drained.Err() == nil {
		slots, _ := d.room()
		if slots > 0 {
			d.acquire(ctx)
			continue
		}
		select {
		case <-d.roomier:
		case <-d.drained.Done():
		}
	}
}

func (d *daemon) room() (slots int, memory int64) {
	if d.problem() != nil {
		return 0, 0
	}
	slots, memory = d.host.capacity()
	running, used := d.jobs.load()
	return min(slots-running, backlogPerSlot*slots-d.spool.Len()), memory - used
}

// acquire repeats one request until it is answered, since a request that failed may have been granted all the same.
func (d *daemon) acquire(ctx context.Context) {
	id := rand.Text()
	for {
		response, err := d.ask(ctx, id)
		if err == nil {
			for _, lease := range response.GetLeases() {
				d.start(ctx, lease)
			}
			return
		}
		if errors.Is(err, errRoomier) {
			continue
		}
		d.complain(ctx, "cannot ask for work", err)
		if !sleep(d.drained, retryDelay) {
			return
		}
		slots, _ := d.room()
		if slots <= 0 {
			return
		}
	}
}

// ask makes one long poll. It gives up with errRoomier if memory is freed meanwhile, which may be all that the
// coordinator is waiting for.
func (d *daemon) ask(ctx context.Context, id string) (*pb.AcquireResponse, error) {
	slots, memory := d.room()
	ctx, replace := context.WithCancelCause(ctx)
	defer replace(nil)
	ctx, cancel := context.WithTimeout(ctx, acquireTime)
	defer cancel()
	go func() {
		for sleep(ctx, reaskAfter) {
			_, now := d.room()
			if now > memory {
				replace(errRoomier)
			}
		}
	}()
	request := &pb.AcquireRequest{RequestId: id, Worker: d.info(), Slots: uint32(max(slots, 0)), FreeMemory: memory}
	response, err := d.work.Acquire(ctx, request)
	if err != nil && errors.Is(context.Cause(ctx), errRoomier) {
		return nil, errRoomier
	}
	return response, err
}

func (d *daemon) info() *pb.WorkerInfo {
	slots, memory := d.host.capacity()
	info := &pb.WorkerInfo{
		Name: d.Name, Version: version.String(), Labels: d.Labels, Slots: uint32(slots), Memory: memory,
		Keys: d.keys, BuildsImages: d.AllowBuild, Draining: d.drained.Err() != nil, Run: d.Run,
		Unreachable: d.outages.unreachable(), FeatureLevel: feature.Supported, Location: d.location,
	}
	problem := d.problem()
	if problem != nil {
		info.Problem = plain.Clip(plain.Line(problem.Error()), maxDetail)
	}
	return info
}

// complain deals with a failed call. A worker that the cluster refuses stops. A missing leader is for the heartbeat
// loop to report, once.
func (d *daemon) complain(ctx context.Context, what string, err error) {
	if ctx.Err() != nil {
		return
	}
	switch status.Code(err) {
	case codes.Unauthenticated, codes.PermissionDenied:
		d.abort(fatalError{errors.New("the cluster refuses this worker: " + status.Convert(err).Message())})
	case codes.AlreadyExists:
		d.host.ownsID.Store(false)
		d.abort(fatalError{fmt.Errorf("%w: the cluster refuses the worker in %s: %s", ErrConfig, d.Data, status.Convert(err).Message())})
	case codes.Unavailable, codes.DeadlineExceeded, codes.Aborted:
		d.Log.Debug().Err(err).Msg(what)
	default:
		d.Log.Warn().Err(err).Msg(what)
	}
}
