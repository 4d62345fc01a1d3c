// Package daemon leases work from a cluster, runs it, and delivers the results.
package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/keyring"
	"github.com/gauntlet-grid/gauntlet/worker/internal/spool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/taskcache"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

const (
	taskCacheBytes = 128 << 20
	// farewellTime bounds the last delivery of a worker that is told to stop. What is left stays in the spool.
	farewellTime = 10 * time.Second
	retryDelay   = 200 * time.Millisecond
)

// ErrConfig marks an error that a Config's own values cause.
var ErrConfig = errors.New("bad worker setting")

// Config has the same fields as worker.Config, which documents them.
type Config struct {
	Data         string
	Coordinators []string
	Credentials  *creds.Credentials
	Name         string
	Labels       map[string]string
	Slots        int
	Memory       int64
	Runtime      string
	AllowBuild   bool
	NoEngine     bool
	Keys         []string
	TrustSweep   bool
	Run          string
	Drain        <-chan struct{}
	Metrics      string
	Log          zerolog.Logger
}

// daemon is a running worker. Its loops (leasing, delivery, heartbeats, health) meet only in these fields.
type daemon struct {
	Config
	id        string
	location  string
	work      pb.WorkServiceClient
	keys      keyring.Keyring
	spool     *spool.Spool
	tasks     *taskcache.Cache
	throttle  *throttle.Throttle
	gateway   *gateway.Gateway
	outages   *outages
	host      *host
	jobs      *jobs
	approvals *approvals
	metrics   *metrics
	// clusterLevel is the feature level that the leader last reported.
	clusterLevel atomic.Uint32

	// admitted is closed once the leader has accepted this process under the worker's id.
	admitted chan struct{}
	// drained ends when the worker should take no more leases.
	drained context.Context
	drain   context.CancelFunc
	// abort stops the worker with an error.
	abort context.CancelCauseFunc
	// roomier wakes the leasing loop; news wakes the heartbeat loop.
	roomier, news wakeup
}

// fatalError is why a worker cannot go on.
type fatalError struct{ error }

// Run works until the worker is drained or ctx ends, and then returns nil. When ctx ends, attempts under way end as
// interrupted. Their checks still run, and Run then takes up to ten seconds to tell the cluster.
func Run(ctx context.Context, cfg Config) (err error) {
	d := &daemon{Config: cfg, tasks: taskcache.New(taskCacheBytes), throttle: throttle.Shared(), roomier: newWakeup(), news: newWakeup()}
	if err := d.configure(); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if err := os.MkdirAll(d.Data, 0o700); err != nil {
		return fmt.Errorf("cannot make the data folder: %w", err)
	}
	spoolPath := filepath.Join(d.Data, "spool.db")
	d.spool, err = spool.Open(spoolPath, d.lostResult)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.spool.Close()) }()
	d.location, err = locate(spoolPath)
	if err != nil {
		return err
	}
	d.admitted = make(chan struct{})
	sum := sha256.Sum256([]byte(d.spool.Secret()))
	d.id = hex.EncodeToString(sum[:12])

	conn, err := dial.Leader(d.Coordinators, d.Credentials, dial.WorkerSecret(d.spool.Secret()))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	defer conn.Close()
	d.work = pb.NewWorkServiceClient(conn)
	d.outages = newOutages(ctx, d)
	defer d.outages.close()
	d.gateway = gateway.New(gateway.Options{Keys: d.keys.Key, Throttle: d.outages, Log: d.Log})
	d.jobs, d.approvals = newJobs(), newApprovals(d.news)
	d.host = newHost(d.Config, d.id)
	defer d.host.close()
	d.metrics = newMetrics(d)
	stopMetrics, err := d.metrics.serve(d.Metrics)
	if err != nil {
		return err
	}
	defer stopMetrics()

	if err := d.host.check(ctx); err != nil && d.Run != "" {
		return err
	}
	return d.serve(ctx)
}

func (d *daemon) configure() (err error) {
	switch {
	case d.Data == "":
		return errors.New("it needs a data folder")
	case d.Credentials == nil || d.Credentials.Role != creds.Worker:
		return errors.New("it needs a worker's credentials, such as worker.pem")
	case d.Slots < 0 || d.Slots > maxSlots:
		return fmt.Errorf("slots must be from 1 to %d", maxSlots)
	case d.Memory < 0:
		return errors.New("memory cannot be negative")
	}
	if d.Name == "" {
		d.Name, err = os.Hostname()
		if err != nil {
			return fmt.Errorf("it needs a name: %w", err)
		}
	}
	if d.TrustSweep {
		d.keys = keyring.Open()
		d.AllowBuild = true
		return nil
	}
	d.keys, err = keyring.New(d.Keys)
	return err
}

// serve runs the loops. Delivery and heartbeats outlive ctx, so that the cluster hears how the last attempts ended.
func (d *daemon) serve(ctx context.Context) error {
	ctx, d.abort = context.WithCancelCause(ctx)
	defer d.abort(nil)
	d.drained, d.drain = context.WithCancel(ctx)
	defer d.drain()
	talking, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()

	slots, memory := d.host.capacity()
	d.Log.Info().Str("name", d.Name).Str("id", d.id).Int("slots", slots).Int64("memory_mib", memory>>20).
		Int("spooled", d.spool.Len()).Msg("worker started")
	var loops sync.WaitGroup
	loops.Go(func() { d.deliverLoop(talking) })
	loops.Go(func() { d.heartbeatLoop(talking) })
	loops.Go(func() { d.healthLoop(talking) })
	loops.Go(func() {
		select {
		case <-d.Drain:
			d.beginDrain()
		case <-talking.Done():
		}
	})

	d.leaseLoop(ctx)
	d.jobs.wait()
	d.awaitDelivery(ctx)
	fatal, failed := errors.AsType[fatalError](context.Cause(ctx))
	if !failed {
		farewell, cancel := context.WithTimeout(talking, farewellTime)
		defer cancel()
		d.awaitDelivery(farewell)
	}
	hangUp()
	loops.Wait()
	if failed {
		return fatal.error
	}
	d.leave(context.WithoutCancel(ctx))
	return nil
}

func (d *daemon) beginDrain() {
	if d.drained.Err() == nil {
		running, _ := d.jobs.load()
		d.Log.Info().Int("running", running).Msg("draining: running attempts will finish first")
		d.drain()
		d.news.wake()
	}
}

// awaitDelivery returns once the spool is empty, or ctx ends.
func (d *daemon) awaitDelivery(ctx context.Context) {
	for d.spool.Len() > 0 && ctx.Err() == nil {
		select {
		case <-d.roomier:
		case <-ctx.Done():
		}
	}
}

// wakeup wakes one loop. Wakes that come while it is busy count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
