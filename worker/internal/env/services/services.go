// Package services is the part of an attempt that serves the task's mock services inside the sandbox.
package services

import (
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env/colleagues"
)

type Part struct {
	env.Defaults
	env     *env.Environment
	company *mocksvc.Company
}

func Start(_ context.Context, e *env.Environment) (env.Part, error) {
	if len(e.Task.GetServices()) == 0 {
		return nil, nil
	}
	config := mocksvc.Config{
		Services: e.Task.GetServices(),
		Canaries: e.Canaries,
		Seed:     e.Seed,
		Began:    time.Unix(e.SeedTime, 0),
		Npcs:     e.Task.GetNpcs(),
		Emit:     e.Recorder.Emit,
	}
	if people, ok := env.Find[*colleagues.Part](e); ok {
		config.Chat = people.Chat
	}
	company, err := mocksvc.New(config)
	if err != nil {
		return nil, ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	e.Spec.Hosts = append(e.Spec.Hosts, company.Hosts()...)
	return &Part{env: e, company: company}, nil
}

func (p *Part) BeforeSetup(ctx context.Context) error {
	return p.env.OpenPorts(ctx, p.company.Ports(), p.company.Serve)
}

// Cookies sign a browser in to every service.
func (p *Part) Cookies() []mocksvc.Cookie {
	return p.company.Cookies()
}

// RecordEvidence records the state in which the agent left each service. Later requests are marked as a check's.
func (p *Part) RecordEvidence(_ env.SandboxState, outcome *pb.Outcome) {
	p.company.BeginGrading()
	outcome.UnimplementedRequests = uint32(p.company.Unimplemented())
	for _, state := range p.company.States() {
		p.env.Recorder.Add(&pb.Event{Body: &pb.Event_State{State: state}})
	}
}

// Err reports a panic in a mock.
func (p *Part) Err() error {
	if err := p.company.Err(); err != nil {
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	return nil
}

func (p *Part) Close() {
	p.company.Close()
}
