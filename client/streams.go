package client

import (
	"context"
	"errors"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grpcstream"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// errStop ends a stream early, because the caller has stopped its loop or has all that it asked for.
var errStop = errors.New("the reader stopped")

// Attempts yields the attempts that match, in order of agent, task and repeat. If the leader changes, the list goes on
// where it was. An error is the last thing yielded.
func (c *Client) Attempts(ctx context.Context, request *pb.ListAttemptsRequest) iter.Seq2[*pb.Attempt, error] {
	return func(yield func(*pb.Attempt, error) bool) {
		list := attemptStream{runs: c.Runs, request: request, yield: yield}
		err := readResuming(ctx, list.open, list.handle)
		if err == nil && list.seeking {
			err = status.Error(codes.Aborted, "the run changed while its attempts were being listed; try again")
		}
		if err != nil && !errors.Is(err, errStop) {
			yield(nil, err)
		}
	}
}

// attemptStream is the state of one loop over Attempts.
type attemptStream struct {
	runs    pb.RunServiceClient
	request *pb.ListAttemptsRequest
	yield   func(*pb.Attempt, error) bool
	// count is how many attempts have been yielded, and last is the latest of them.
	count uint64
	last  *pb.AttemptKey
	// seeking is true from when the stream is opened again until last arrives again. New attempts may have moved last
	// down the list, so its old offset is only where the search starts.
	seeking bool
}

func (s *attemptStream) open(ctx context.Context) (pb.RunService_ListAttemptsClient, error) {
	s.seeking = s.count > 0
	if !s.seeking {
		return s.runs.ListAttempts(ctx, s.request)
	}
	fromLast := proto.CloneOf(s.request)
	fromLast.Offset += s.count - 1
	fromLast.Limit = 0
	return s.runs.ListAttempts(ctx, fromLast)
}

func (s *attemptStream) handle(reply *pb.ListAttemptsResponse) error {
	for _, attempt := range reply.GetAttempts() {
		if s.seeking {
			s.seeking = !proto.Equal(attempt.GetKey(), s.last)
			continue
		}
		s.count++
		s.last = attempt.GetKey()
		if !s.yield(attempt, nil) || s.count == s.request.GetLimit() {
			return errStop
		}
	}
	return nil
}

// Events yields exactly the events of a trajectory that the request asks for, in order. If the leader changes, the
// events go on where they were. An error is the last thing yielded.
func (c *Client) Events(ctx context.Context, request *pb.ReadTrajectoryRequest) iter.Seq2[*pb.Event, error] {
	return func(yield func(*pb.Event, error) bool) {
		remaining := proto.CloneOf(request)
		var unpacker trajectory.Unpacker
		open := func(ctx context.Context) (pb.RunService_ReadTrajectoryClient, error) {
			unpacker = trajectory.Unpacker{}
			return c.Runs.ReadTrajectory(ctx, proto.CloneOf(remaining))
		}
		handle := func(reply *pb.ReadTrajectoryResponse) error {
			events, err := unpacker.Add(reply.GetChunk())
			for _, event := range events {
				// The server sends whole chunks, which may start before the first event that is wanted.
				if event.GetSeq() < remaining.GetFromSeq() {
					continue
				}
				if !yield(event, nil) || remaining.GetLimit() == 1 {
					return errStop
				}
				remaining.FromSeq = event.GetSeq() + 1
				if remaining.Limit > 0 { // Zero means no limit.
					remaining.Limit--
				}
			}
			return err
		}
		err := readResuming(ctx, open, handle)
		if err != nil && !errors.Is(err, errStop) {
			yield(nil, err)
		}
	}
}

// readResuming passes each message of a stream to handle, and opens the stream again whenever it loses the leader
// midway. Until the first message the connection does the retrying, so a stream that gave nothing is not tried again.
func readResuming[T any](
	ctx context.Context, open func(context.Context) (grpc.ServerStreamingClient[T], error), handle func(*T) error,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		stream, err := open(ctx)
		if err != nil {
			return err
		}
		received := false
		err = grpcstream.ForEach(stream, func(message *T) error {
			received = true
			return handle(message)
		})
		if !received || status.Code(err) != codes.Unavailable {
			return err
		}
	}
}
