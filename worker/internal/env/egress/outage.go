package egress

import (
	"context"
	"errors"
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/packages"
	"github.com/gauntlet-grid/gauntlet/worker/internal/upstream"
)

// freeOutages is how many times an upstream may go down under one cell before that uses up the cell's tries. An agent
// or a setup that brings it down each time would otherwise be run for ever.
const freeOutages = 2

// handleFailure decides what a failed request means. If the worker's own probe fails too, the attempt ends and does not
// count. Any other failure is an error that the sandbox sees, and draws a warning. err is nil if the failure is a status.
// resultsBefore is how many tool results the agent had seen when the request began.
func (ph *phase) handleFailure(host string, resultsBefore uint32, err error) {
	probe, canProbe := ph.probeFor(host, err)
	if !canProbe {
		ph.addCaveat()
		return
	}
	down := ph.outages.Confirm(probe)
	if down == nil {
		ph.addCaveat()
		return
	}
	ph.mu.Lock()
	defer ph.mu.Unlock()
	if ph.outage == nil {
		ph.outage = ph.countOutage(down)
		ph.env.StopAgent(ph.outage)
	}
	// The client may have given up before the outage was confirmed.
	ph.outageSeen = ph.outageSeen || ph.env.Recorder.SeenResults() > resultsBefore
}

// countOutage returns the attempt's end.
func (p *part) countOutage(down *pb.Upstream) *ending.End {
	if p.outages.CountOutage(p.cell(), down) > freeOutages {
		const detail = "%s keeps going down while this agent works on this task: %s"
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, detail, down.GetName(), down.GetDetail())
	}
	return endOfOutage(down)
}

// reportSeenOutage keeps an attempt from being resumed if its model may have been told of the outage.
func (p *part) reportSeenOutage(outcome *pb.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	outcome.NotRebuildable = outcome.NotRebuildable || p.outageSeen
}

// probeFor returns false for a host that the sweep does not vouch for. An agent could name one that does not exist.
func (ph *phase) probeFor(host string, err error) (upstream.Probe, bool) {
	routes := ph.env.Lease.GetRoutes()
	if !ph.isRegistry(host) {
		hosts := ph.hosts
		return upstream.Probe{
			Key:      host + " " + routes[host],
			Upstream: grant.UpstreamOf(host, routes),
			Ask:      func(ctx context.Context) error { return hosts.ProbeRoute(ctx, host) },
		}, routes[host] != ""
	}
	failure, failedUpstream := errors.AsType[*packages.UpstreamError](err)
	// The stock images are Debian's, so a worker that serves packages well may still have no way to Ubuntu's archives.
	registry := grant.RegistryAt(host)
	isUbuntu := registry == grant.Ubuntu || registry == grant.UbuntuPorts
	mayNeverWork := isUbuntu && routes[host] == "" && routes[registry] == "" && !ph.outages.HasAnswered(registry)
	if !failedUpstream || (mayNeverWork && ph.actor == byAgent) {
		return upstream.Probe{}, false
	}
	registries := grant.UpstreamOf(grant.Packages, routes)
	return upstream.Probe{Key: failure.Registry + " " + registries.GetRoute(), Upstream: registries, Ask: failure.Probe}, true
}

func (p *part) addCaveat() {
	p.env.Session.AddCaveat(caveat.UpstreamFailed)
}

func (p *part) cell() string {
	lease := p.env.Lease
	return fmt.Sprintf("%q %q %q", lease.GetRun(), lease.GetAttempt().GetAgent(), p.env.Task.GetId())
}

// endOfOutage uses none of the cell's tries.
func endOfOutage(down *pb.Upstream) *ending.End {
	return ending.New(pb.Cause_CAUSE_INTERRUPTED, "the worker cannot reach %s: %s", down.GetName(), down.GetDetail())
}

// Err reports an upstream that was found down.
func (p *part) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outage == nil {
		return nil
	}
	return p.outage
}
