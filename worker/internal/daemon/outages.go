package daemon

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

const (
	probeTime             = time.Minute
	firstProbe, lastProbe = time.Second, 30 * time.Second
	// declineFor bounds how long a worker probes a model on its own account, since the run may have ended.
	declineFor = 15 * time.Minute
)

// outages stands between the gateway and the throttle, and follows up the models that are reported as down. A worker
// declines such a model until it has reached it itself. Otherwise one worker with a bad network would have the model
// held for the whole fleet again and again.
type outages struct {
	*throttle.Throttle
	daemon  *daemon
	ctx     context.Context
	stop    context.CancelFunc
	probing sync.WaitGroup

	mu       sync.Mutex
	declined []*pb.Probe
}

func newOutages(ctx context.Context, d *daemon) *outages {
	o := &outages{Throttle: d.throttle, daemon: d}
	o.ctx, o.stop = context.WithCancel(ctx)
	return o
}

func (o *outages) close() {
	o.stop()
	o.probing.Wait()
}

// Hold adds which worker met the fault, as keys and routes differ between workers.
func (o *outages) Hold(ctx context.Context, run string, hold *pb.ModelHold) {
	d := o.daemon
	d.Log.Warn().Str("run", run).Str("model", hold.GetModel()).Msg("holding a model: " + plain.Line(hold.GetDetail()))
	m := d.jobs.model(run, hold.GetModel())
	if m != nil && hold.GetKind() == pb.HoldKind_HOLD_KIND_DOWN {
		o.decline(&pb.Probe{Run: run, Model: m})
	}
	detail := hold.GetDetail()
	if d.Run == "" {
		detail += " (on worker " + d.Name + ")"
	}
	hold = &pb.ModelHold{Model: hold.GetModel(), Kind: hold.GetKind(), Detail: plain.Clip(detail, maxDetail)}
	o.Throttle.Hold(ctx, run, feature.LowerHold(hold, feature.Reported(d.clusterLevel.Load())))
}

func (o *outages) decline(down *pb.Probe) {
	o.mu.Lock()
	defer o.mu.Unlock()
	same := func(p *pb.Probe) bool {
		return p.GetRun() == down.GetRun() && p.GetModel().GetName() == down.GetModel().GetName()
	}
	if slices.ContainsFunc(o.declined, same) {
		return
	}
	o.declined = append(o.declined, down)
	o.probing.Go(func() {
		ctx, cancel := context.WithTimeout(o.ctx, declineFor)
		defer cancel()
		for gap := firstProbe; sleep(ctx, gap) && !o.answers(ctx, down); {
			gap = min(gap*3/2, lastProbe)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.declined = slices.DeleteFunc(o.declined, same)
	})
}

// unreachable lists the models that the worker declines, each with only what tells it from others.
func (o *outages) unreachable() (models []*pb.Model) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, down := range o.declined {
		models = append(models, &pb.Model{BaseUrls: down.GetModel().GetBaseUrls(), Model: down.GetModel().GetModel()})
	}
	return models
}

// probe tries models once each, because the leader asks.
func (o *outages) probe(asked []*pb.Probe) {
	for _, down := range asked {
		o.probing.Go(func() { o.answers(o.ctx, down) })
	}
}

func (o *outages) answers(ctx context.Context, down *pb.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	name := down.GetModel().GetName()
	log := o.daemon.Log
	if err := o.daemon.gateway.Probe(ctx, down.GetModel()); err != nil {
		log.Debug().Err(err).Str("model", name).Msg("still down")
		return false
	}
	log.Info().Str("model", name).Msg("the provider answers again")
	o.Recovered(down.GetRun(), name)
	return true
}
