package daemon

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	// Attempts spend most of their time waiting for a model.
	slotsPerCPU = 4
	maxSlots    = 4096

	checkEvery = 2 * time.Second
	// checkTime is generous, because a busy engine is slow without being broken.
	checkTime  = 30 * time.Second
	sweepEvery = time.Minute
)

// host is the worker's view of its Docker engine: whether it works, and how much it can carry.
type host struct {
	config  Config
	options sandbox.Options
	// ownsID is set while no other process is known to label containers with this worker's id.
	ownsID atomic.Bool

	mu sync.Mutex
	// engine is nil until it has first been reached, and then stays.
	engine  *sandbox.Engine
	problem error
}

func newHost(cfg Config, id string) *host {
	return &host{config: cfg, options: sandbox.Options{
		Cluster: cfg.Credentials.Cluster(), Worker: id, Runtime: cfg.Runtime, AllowBuild: cfg.AllowBuild, Log: cfg.Log,
	}}
}

func (h *host) state() (*sandbox.Engine, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.engine, h.problem
}

// check tries the engine and records what is wrong with it. Until it has succeeded once, only one may run at a time.
func (h *host) check(ctx context.Context) (err error) {
	if h.config.NoEngine {
		return nil
	}
	timed, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	engine, _ := h.state()
	if engine == nil {
		engine, err = sandbox.Connect(ctx, h.options)
	}
	if err == nil {
		err = engine.Check(timed)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	h.engine = engine
	if ctx.Err() == nil {
		h.problem = err
	}
	return err
}

func (h *host) capacity() (slots int, memory int64) {
	slots = h.config.Slots
	memory = h.config.Memory
	engine, _ := h.state()
	if engine == nil {
		if slots == 0 && h.config.NoEngine {
			slots = max(4*slotsPerCPU, slotsPerCPU*runtime.NumCPU())
		}
		return slots, 0
	}
	info := engine.Info()
	if memory == 0 {
		memory = info.Memory / 10 * 9
	}
	if slots == 0 {
		slots = max(min(slotsPerCPU*info.CPUs, int(memory/limits.Fill(nil).GetMemory())), 1)
	}
	return slots, memory
}

// sweep removes this worker's containers that no attempt is using. It reports whether the engine let it.
func (h *host) sweep(ctx context.Context) bool {
	engine, problem := h.state()
	if engine == nil || !h.ownsID.Load() {
		return false
	}
	removed, err := engine.Sweep(ctx)
	if err != nil && problem == nil && ctx.Err() == nil {
		h.config.Log.Warn().Err(err).Msg("cannot remove leftover containers")
	}
	if removed > 0 {
		h.config.Log.Info().Int("containers", removed).Msg("removed leftover containers")
	}
	return err == nil
}

// close sweeps once more, as a short life may end before the first sweep has.
func (h *host) close() {
	engine, problem := h.state()
	if engine == nil {
		return
	}
	if problem == nil {
		ctx, cancel := context.WithTimeout(context.Background(), checkTime)
		defer cancel()
		h.sweep(ctx)
	}
	if err := engine.Close(); err != nil {
		h.config.Log.Warn().Err(err).Msg("some containers were not removed; the next start removes them")
	}
}

// problem says why the worker should take no leases, if it should not.
func (d *daemon) problem() error {
	if _, err := d.host.state(); err != nil {
		return fmt.Errorf("its engine is not working: %w", err)
	}
	return d.spool.Err()
}

func (d *daemon) healthLoop(ctx context.Context) {
	var swept time.Time
	broken := false
	for {
		if time.Since(swept) > sweepEvery && d.host.sweep(ctx) {
			swept = time.Now()
		}
		problem := d.problem()
		if broken != (problem != nil) {
			broken = !broken
			if broken {
				d.Log.Error().Err(problem).Msg("taking no leases until this is put right")
			} else {
				d.Log.Info().Msg("working again")
				swept = time.Time{}
			}
			d.news.wake()
		}
		if d.spool.Overflowing() {
			d.jobs.stopAll(fmt.Errorf("its events could be neither stored nor delivered: %w", d.spool.Err()))
		}
		d.roomier.wake()
		if !sleep(ctx, checkEvery) {
			return
		}
		_ = d.host.check(ctx) // It is read through problem.
	}
}
