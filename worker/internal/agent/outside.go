package agent

import (
	"context"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/framework"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// outside is a program that brings its own tools, and reaches its model through the gateway's port in the sandbox.
type outside struct {
	*framework.Agent
	env *env.Environment
}

func installOutsideAgent(ctx context.Context, e *env.Environment, host *sandbox.Host, log zerolog.Logger) (Agent, error) {
	manifest := e.Lease.GetAgent().GetManifest()
	installed, err := framework.Install(ctx, host, manifest, log)
	if err != nil {
		return nil, err
	}
	e.Spec.Mounts = append(e.Spec.Mounts, installed.Mounts...)
	e.Spec.Limits.Memory += manifest.GetMemory()
	return &outside{Agent: installed, env: e}, nil
}

func (a *outside) Start(ctx context.Context) error {
	if err := a.Agent.Start(ctx, a.env); err != nil {
		return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", err)
	}
	return nil
}

func (a *outside) Summary() Summary {
	_, errorResults, _ := a.env.Recorder.ToolUse()
	return Summary{Version: a.Version, FailedCalls: errorResults}
}
