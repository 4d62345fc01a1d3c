package agent

import (
	"context"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
)

func chat(cast *npc.Cast) tool {
	const schema = `{"type":"object","properties":{"name":{"type":"string"},"message":{"type":"string"}},"required":["name","message"]}`
	description := "Send a message to a colleague and get their reply. You can reach: " + strings.Join(cast.Names(), ", ") + "."
	return newTool("chat", description, schema, nil, func(ctx context.Context, a struct{ Name, Message string }) (llm.Message, error) {
		return text(cast.Chat(ctx, a.Name, a.Message))
	})
}
