package standalone

import (
	"context"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

// Ask makes one model call outside any run, with the gateway's retries and a key from this process's environment.
func Ask(ctx context.Context, model *pb.Model, request *llm.Request) (*llm.Response, error) {
	session := gateway.New(gateway.Options{Log: zerolog.Nop()}).Open(gateway.Call{Lease: &pb.Lease{Models: []*pb.Model{model}}})
	defer session.Close()
	return session.Complete(ctx, pb.Role_ROLE_JUDGE, model.GetName(), request)
}
