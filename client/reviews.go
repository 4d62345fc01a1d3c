package client

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// levelCheckingReviews says what to do about a leader of the first release, which does not have the service.
type levelCheckingReviews struct {
	service pb.ReviewServiceClient
	runs    levelCheckingRuns
}

func (r levelCheckingReviews) DrawAttempts(
	ctx context.Context, request *pb.DrawAttemptsRequest, options ...grpc.CallOption,
) (*pb.DrawAttemptsResponse, error) {
	if err := r.runs.checkLevel(ctx, feature.CheckBlindReviews); err != nil {
		return nil, err
	}
	return r.service.DrawAttempts(ctx, request, options...)
}

func (r levelCheckingReviews) AddReviews(
	ctx context.Context, request *pb.AddReviewsRequest, options ...grpc.CallOption,
) (*pb.AddReviewsResponse, error) {
	if err := r.runs.checkLevel(ctx, feature.CheckBlindReviews); err != nil {
		return nil, err
	}
	return r.service.AddReviews(ctx, request, options...)
}

func (r levelCheckingReviews) ListDrawn(
	ctx context.Context, request *pb.ListDrawnRequest, options ...grpc.CallOption,
) (*pb.ListDrawnResponse, error) {
	reply, err := r.service.ListDrawn(ctx, request, options...)
	// Nothing can have been drawn in a cluster whose leader lacks the service.
	if status.Code(err) == codes.Unimplemented {
		return &pb.ListDrawnResponse{}, nil
	}
	return reply, err
}
