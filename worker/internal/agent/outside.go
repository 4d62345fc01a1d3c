package agent

import (
	"context"
	"strings"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/internal/lib/models"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/framework"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// outside is a program that brings its own tools, and reaches its model through the gateway's port in the sandbox.
type outside struct {
	env       *env.Environment
	installed *framework.Agent
	// conversation is nil until Start has succeeded.
	conversation *framework.Conversation
}

func installOutsideAgent(ctx context.Context, e *env.Environment, host *sandbox.Host, log zerolog.Logger) (Agent, error) {
	manifest := e.Lease.GetAgent().GetManifest()
	installed, err := framework.Install(ctx, host, manifest, log)
	if err != nil {
		return nil, err
	}
	e.Spec.Mounts = append(e.Spec.Mounts, installed.Mounts()...)
	e.Spec.Limits.Memory += manifest.GetMemory()
	return &outside{env: e, installed: installed}, nil
}

func (a *outside) Start(ctx context.Context) error {
	e := a.env
	briefing := e.Task.GetBriefing()
	for _, part := range e.Parts {
		if part.Briefing() != "" {
			briefing = strings.TrimSpace(briefing + "\n\n" + part.Briefing())
		}
	}
	conversation, err := a.installed.Start(ctx, framework.Attempt{
		Sandbox:  e.Sandbox,
		Session:  e.Session,
		Model:    models.Find(e.Lease.GetModels(), e.Lease.GetAgent().GetModel()),
		User:     e.Task.GetUser(),
		Briefing: briefing,
		Emit:     e.Recorder.Emit,
	})
	if err != nil {
		return ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "%v", err)
	}
	a.conversation = conversation
	return nil
}

func (a *outside) Turn(ctx context.Context, prompt string) (string, error) {
	return a.conversation.Turn(ctx, prompt)
}

func (a *outside) Stop() {
	a.conversation.Close()
}

func (a *outside) Summary() Summary {
	_, errorResults, _ := a.env.Recorder.ToolUse()
	summary := Summary{Version: a.env.Lease.GetAgent().GetManifest().GetVersion(), FailedCalls: errorResults}
	if a.conversation != nil {
		summary.Version = a.conversation.Version()
	}
	return summary
}
