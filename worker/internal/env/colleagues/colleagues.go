// Package colleagues is the part of an attempt through which the agent talks to the task's colleagues: by a tool, or by
// a shell command that any agent can run.
package colleagues

import (
	"context"
	"fmt"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/tool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	chatCommand = "chat_npc"
	chatSchema  = `{"type":"object","properties":{"name":{"type":"string"},"message":{"type":"string"}},"required":["name","message"]}`
)

type Part struct {
	env.Defaults
	*npc.Colleagues
	env *env.Environment
}

func Start(_ context.Context, e *env.Environment) (env.Part, error) {
	if len(e.Task.GetNpcs()) == 0 {
		return nil, nil
	}
	model := e.Model(pb.Role_ROLE_NPC, e.Lease.GetNpcModel())
	return &Part{Colleagues: npc.NewColleagues(e.Task.GetNpcs(), model, e.Recorder.Emit), env: e}, nil
}

func (p *Part) BeforeSetup(ctx context.Context) error {
	url, err := p.env.Serve(ctx, p.Colleagues)
	if err != nil {
		return err
	}
	command := &pb.File{
		Path:    "/usr/local/bin/" + chatCommand,
		Content: fmt.Appendf(nil, "#!/bin/sh\nexec %s post %s \"$@\"\n", sandbox.GuestPath, url),
		Mode:    0o755,
	}
	return p.env.Sandbox.WriteFiles(ctx, "", []*pb.File{command})
}

func (p *Part) Tools() []tool.Tool {
	spec := tool.Spec{
		Name:        "chat",
		Description: "Send a message to a colleague and get their reply. " + p.directory(),
		Schema:      chatSchema,
	}
	chat := func(ctx context.Context, arguments struct{ Name, Message string }) (tool.Result, error) {
		return tool.Text(p.Chat(ctx, arguments.Name, arguments.Message))
	}
	return []tool.Tool{tool.New(spec, chat)}
}

func (p *Part) Briefing() string {
	const howTo = `To message a colleague and get their reply, run the shell command: ` + chatCommand + ` "NAME" "MESSAGE". `
	return howTo + p.directory()
}

func (p *Part) directory() string {
	return "You can reach: " + strings.Join(p.Names(), ", ") + "."
}
