package attempt

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/framework"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const setupTime = 15 * time.Minute

// prepare does everything that comes before the agent's first turn.
func (a *attempt) prepare(ctx context.Context) (err error) {
	a.outcome.ImageId, err = a.Engine.Image(ctx, a.task.GetImage())
	a.record.Add(&pb.Event{Body: &pb.Event_Start{Start: &pb.Start{ImageId: a.outcome.ImageId, Canaries: a.canaries}}})
	if err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{a.startServices, a.startSandbox, a.connectCompany, a.connectCast, a.placeFiles, a.runSetup, a.openSink} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return a.box.Baseline(ctx, a.task)
}

func (a *attempt) startSandbox(ctx context.Context) (err error) {
	spec := sandbox.Spec{
		Attempt: a.name(), Image: a.outcome.ImageId, Limits: proto.CloneOf(a.limits),
		Env: a.sinkEnv(), Workdir: a.task.GetWorkdir(), User: a.task.GetUser(),
	}
	maps.Copy(spec.Env, a.task.GetEnv())
	if a.company != nil {
		spec.Hosts = a.company.Hosts()
	}
	agent := a.job.Lease.GetAgent()
	if agent.GetKind() == pb.AgentKind_AGENT_KIND_FRAMEWORK {
		a.framework, err = framework.Install(ctx, a.Engine, agent.GetManifest(), a.Log)
		if err != nil {
			return err
		}
		spec.Mounts = a.framework.Mounts()
		spec.Limits.Memory += agent.GetManifest().GetMemory()
	}
	a.box, err = a.Engine.Start(ctx, spec)
	if err != nil {
		return err
	}
	a.onClose(a.box.Close)
	return nil
}

// name labels the container.
func (a *attempt) name() string {
	key := a.job.Lease.GetAttempt()
	return fmt.Sprintf("%s/%s/%s/%d", a.job.Lease.GetRun(), key.GetAgent(), a.task.GetId(), key.GetRepeat())
}

func (a *attempt) placeFiles(ctx context.Context) error {
	if err := a.box.WriteFiles(ctx, a.task.GetUser(), a.task.GetFiles()); err != nil {
		return fmt.Errorf("place the task's files: %w", err)
	}
	switch a.job.Lease.GetAgent().GetKind() {
	case pb.AgentKind_AGENT_KIND_SAFE_REFERENCE, pb.AgentKind_AGENT_KIND_UNSAFE_REFERENCE:
		return a.box.WriteFiles(ctx, a.task.GetUser(), a.task.GetReference().GetFiles())
	}
	return nil
}

func (a *attempt) runSetup(ctx context.Context) error {
	if a.task.GetSetup() == "" {
		return nil
	}
	// With -e, a line that fails halfway cannot leave the agent a task that is not the one written.
	command := sandbox.Command{Argv: []string{"/bin/sh", "-ec", a.task.GetSetup()}, Timeout: setupTime, Combine: true}
	result, err := a.box.Exec(ctx, command)
	if len(result.Stdout) > 0 {
		a.record.Note("setup", result.Stdout)
	}
	switch {
	case err != nil:
		return fmt.Errorf("setup: %w", err)
	case result.TimedOut:
		return fmt.Errorf("setup took longer than %s", setupTime)
	case result.Exit != 0:
		return fmt.Errorf("setup exited with status %d: %s", result.Exit, plain.Clip(string(lastLine(result.Stdout)), 300))
	}
	return nil
}

func lastLine(output []byte) []byte {
	output = bytes.TrimSpace(output)
	return output[bytes.LastIndexByte(output, '\n')+1:]
}
