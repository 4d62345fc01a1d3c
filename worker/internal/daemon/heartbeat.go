package daemon

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	beatEvery = time.Second
	// minBeatGap spaces out the heartbeats that news brings forward.
	minBeatGap = 20 * time.Millisecond
	// beatTime is how long a leader may hang before the worker looks for another.
	beatTime = 3 * time.Second
)

// heartbeatLoop keeps the worker's leases alive, and carries the small talk: quota, approvals, fences and drains.
func (d *daemon) heartbeatLoop(ctx context.Context) {
	connected := true
	for ctx.Err() == nil {
		response, err := d.beat(ctx)
		if ctx.Err() != nil {
			return
		}
		contested := status.Code(err) == codes.Aborted || status.Code(err) == codes.AlreadyExists
		if connected && contested {
			d.Log.Warn().Msg("waiting to see whether another worker is running on a copy of this data folder")
		} else if connected && err != nil {
			d.Log.Warn().Err(err).Msg("no leader answers; running attempts carry on")
		} else if !connected && err == nil {
			d.Log.Info().Msg("a leader answers again")
		}
		connected = err == nil
		if !connected {
			d.metrics.connected.Set(0)
			d.complain(ctx, "heartbeat failed", err)
			sleep(ctx, retryDelay)
			continue
		}
		d.metrics.connected.Set(1)
		d.obey(response)
		d.admit()
		d.awaitNextBeat(ctx, response.GetQuota())
	}
}

func (d *daemon) beat(ctx context.Context) (response *pb.HeartbeatResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, beatTime)
	defer cancel()
	err = d.throttle.Exchange(func(use *pb.QuotaUse) (grant *pb.QuotaGrant, err error) {
		request := &pb.HeartbeatRequest{Worker: d.info(), Held: d.spool.Held(), Quota: use, Approvals: d.approvals.list()}
		response, err = d.work.Heartbeat(ctx, request)
		return response.GetQuota(), err
	})
	return response, err
}

func (d *daemon) obey(response *pb.HeartbeatResponse) {
	d.clusterLevel.Store(response.GetFeatureLevel())
	d.jobs.stop(response.GetFenced(), errFenced)
	d.jobs.stop(response.GetCancelled(), errCancelled)
	d.approvals.decide(response.GetDecisions())
	d.outages.probe(response.GetQuota().GetProbes())
	if response.GetDrain() {
		d.beginDrain()
	}
}

func (d *daemon) awaitNextBeat(ctx context.Context, grant *pb.QuotaGrant) {
	wait := beatEvery
	if grant.GetAgain() != nil {
		wait = min(wait, grant.GetAgain().AsDuration())
	}
	sleep(ctx, minBeatGap)
	select {
	case <-time.After(wait - minBeatGap):
	case <-d.throttle.Urgent():
	case <-d.news:
	case <-ctx.Done():
	}
}

// leave reports the last spend and frees the worker's shares. With results still spooled it keeps its leases, so that
// a prompt restart can deliver them.
func (d *daemon) leave(ctx context.Context) {
	left := d.spool.Len()
	if left > 0 {
		d.Log.Warn().Int("results", left).Msg("stopped with undelivered results; the next start delivers them")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, beatTime)
	defer cancel()
	err := d.throttle.Exchange(func(use *pb.QuotaUse) (*pb.QuotaGrant, error) {
		_, err := d.work.Heartbeat(ctx, &pb.HeartbeatRequest{Worker: d.info(), Quota: use, Leaving: true})
		return nil, err
	})
	d.Log.Info().Err(err).Msg("worker stopped")
}
