package api

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

var refusalCodes = map[state.Code]codes.Code{
	state.InvalidArgument:    codes.InvalidArgument,
	state.NotFound:           codes.NotFound,
	state.AlreadyExists:      codes.AlreadyExists,
	state.PermissionDenied:   codes.PermissionDenied,
	state.ResourceExhausted:  codes.ResourceExhausted,
	state.FailedPrecondition: codes.FailedPrecondition,
	state.Aborted:            codes.Aborted,
	state.Unavailable:        codes.Unavailable,
}

// asStatus gives an error the status code that clients act on.
func (s *server) asStatus(err error) error {
	if refusal, ok := errors.AsType[*state.Refusal](err); ok {
		// A code that is missing from the table must not become zero, which means success.
		return status.Error(cmp.Or(refusalCodes[refusal.Code], codes.Unknown), err.Error())
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, replica.ErrNotLeader):
		return s.notLeader()
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, disk.ErrDamaged): // This member is about to stop, and another may be able to answer.
		return status.Error(codes.Unavailable, err.Error())
	}
	s.Log.Error().Err(err).Msg("a call failed")
	return status.Error(codes.Internal, err.Error())
}

// notLeader returns a status whose details tell the client where to try next.
func (s *server) notLeader() error {
	hint := &pb.NotLeader{Leader: s.Node.Leader().Address, Members: s.Node.Addresses()}
	message := "the cluster has no leader; it needs more than half of its members"
	switch {
	case len(hint.Members) == 0:
		message = "this member has not joined a cluster yet"
	case hint.Leader == s.Node.Self().Address:
		hint.Leader = ""
		message = "the leader is changing"
	case hint.Leader != "":
		message = "the leader is at " + hint.Leader
	}
	detailed, err := status.New(codes.Unavailable, message).WithDetails(hint)
	if err != nil {
		return status.Error(codes.Unavailable, message)
	}
	return detailed.Err()
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func failedPrecondition(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}
