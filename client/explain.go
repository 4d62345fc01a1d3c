package client

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// ExplainCheck returns a check's rule, and what is known of the events that led to its answer on one attempt.
func (c *Client) ExplainCheck(ctx context.Context, request *pb.ExplainCheckRequest) (*pb.ExplainCheckResponse, error) {
	reply, err := c.Search.ExplainCheck(ctx, request)
	if status.Code(err) == codes.Unimplemented {
		return nil, status.Error(codes.FailedPrecondition, "this cluster cannot explain a check; upgrade its coordinators")
	}
	return reply, err
}
