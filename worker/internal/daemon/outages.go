package daemon

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

const (
	probeTimeout = time.Minute
	// The delay between the probes of a declined model grows by half each time.
	minProbeDelay = time.Second
	maxProbeDelay = 30 * time.Second
	// maxDeclineTime bounds how long a worker probes a model without being asked to, because the run may have ended.
	maxDeclineTime = 15 * time.Minute
)

// outages wraps the throttle that the gateway uses, to see which models the gateway reports as down. The worker declines
// leases for such a model until its own probe has reached the model. Otherwise one worker with a bad network would put the
// model on hold for the whole fleet again and again.
type outages struct {
	*throttle.Throttle
	daemon *daemon
	ctx    context.Context
	cancel context.CancelFunc
	probes sync.WaitGroup

	mu       sync.Mutex
	declined map[runModel]*pb.Model
}

type runModel struct{ run, model string }

func newOutages(ctx context.Context, d *daemon) *outages {
	o := &outages{Throttle: d.throttle, daemon: d, declined: map[runModel]*pb.Model{}}
	o.ctx, o.cancel = context.WithCancel(ctx)
	return o
}

func (o *outages) close() {
	o.cancel()
	o.probes.Wait()
}

// Hold passes a hold on to the throttle. It adds the worker's name to the detail, because keys and routes differ between
// workers.
func (o *outages) Hold(ctx context.Context, run string, hold *pb.ModelHold) {
	d := o.daemon
	detail := hold.GetDetail()
	d.Log.Warn().Str("run", run).Str("model", hold.GetModel()).Msg("holding a model: " + plain.Line(detail))
	model := d.jobs.findModel(run, hold.GetModel())
	if model != nil && hold.GetKind() == pb.HoldKind_HOLD_KIND_DOWN {
		o.decline(run, model)
	}
	if d.Run == "" {
		detail += " (on worker " + d.Name + ")"
	}
	hold = &pb.ModelHold{Model: hold.GetModel(), Kind: hold.GetKind(), Detail: plain.Clip(detail, ending.MaxDetail)}
	level := feature.Reported(d.clusterLevel.Load())
	o.Throttle.Hold(ctx, run, feature.LowerHold(hold, level))
}

// decline lists the model as unreachable, and probes it in the background until it answers.
func (o *outages) decline(run string, model *pb.Model) {
	key := runModel{run, model.GetName()}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.declined[key] != nil {
		return
	}
	// The leader needs only these fields to tell the model from others.
	o.declined[key] = &pb.Model{BaseUrls: model.GetBaseUrls(), Model: model.GetModel()}
	o.probes.Go(func() {
		ctx, cancel := context.WithTimeout(o.ctx, maxDeclineTime)
		defer cancel()
		delay := minProbeDelay
		for wait.Sleep(ctx, delay) {
			if o.probe(ctx, run, model) {
				break
			}
			delay = min(delay*3/2, maxProbeDelay)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.declined, key)
	})
}

func (o *outages) unreachable() []*pb.Model {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.declined))
}

// startProbes probes, once each and in the background, the models that the leader asks about.
func (o *outages) startProbes(requested []*pb.Probe) {
	for _, request := range requested {
		o.probes.Go(func() { o.probe(o.ctx, request.GetRun(), request.GetModel()) })
	}
}

// probe reports whether the model answers. If it does, the next heartbeat tells the leader.
func (o *outages) probe(ctx context.Context, run string, model *pb.Model) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	name := model.GetName()
	if err := o.daemon.gateway.Probe(ctx, model); err != nil {
		o.daemon.Log.Debug().Err(err).Str("model", name).Msg("still down")
		return false
	}
	o.daemon.Log.Info().Str("model", name).Msg("the provider answers again")
	o.Recovered(run, name)
	return true
}
