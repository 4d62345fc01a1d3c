package client

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// errEnough ends a stream whose reader wants no more.
var errEnough = errors.New("the reader stopped")

// Attempts yields the attempts that match, in order of agent, task and repeat. If the leader changes it goes on where
// it was. An error is the last thing yielded.
func (c *Client) Attempts(ctx context.Context, request *pb.ListAttemptsRequest) iter.Seq2[*pb.Attempt, error] {
	return func(yield func(*pb.Attempt, error) bool) {
		list := attemptList{request: request, yield: yield}
		err := resume(ctx, list.open(c.Runs), list.take)
		if err == nil && list.seeking {
			err = status.Error(codes.Aborted, "the run changed while its attempts were being listed; try again")
		}
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

type attemptList struct {
	request *pb.ListAttemptsRequest
	yield   func(*pb.Attempt, error) bool
	count   uint64
	last    *pb.AttemptKey
	// seeking holds after a break until last comes round again: new attempts may have moved it down the list.
	seeking bool
}

func (l *attemptList) open(runs pb.RunServiceClient) opener[pb.ListAttemptsResponse] {
	return func(ctx context.Context) (grpc.ServerStreamingClient[pb.ListAttemptsResponse], error) {
		request := l.request
		l.seeking = l.count > 0
		if l.seeking {
			request = proto.CloneOf(request)
			request.Offset = request.GetOffset() + l.count - 1
			request.Limit = 0
		}
		return runs.ListAttempts(ctx, request)
	}
}

func (l *attemptList) take(reply *pb.ListAttemptsResponse) error {
	for _, attempt := range reply.GetAttempts() {
		if l.seeking {
			l.seeking = !proto.Equal(attempt.GetKey(), l.last)
			continue
		}
		l.count = l.count + 1
		l.last = attempt.GetKey()
		if !l.yield(attempt, nil) || l.count == l.request.GetLimit() {
			return errEnough
		}
	}
	return nil
}

// Events yields exactly the events of a trajectory that the request asks for, in order. If the leader changes it goes
// on where it was. An error is the last thing yielded.
func (c *Client) Events(ctx context.Context, request *pb.ReadTrajectoryRequest) iter.Seq2[*pb.Event, error] {
	return func(yield func(*pb.Event, error) bool) {
		rest := proto.CloneOf(request)
		var unpacker trajectory.Unpacker
		open := func(ctx context.Context) (grpc.ServerStreamingClient[pb.ReadTrajectoryResponse], error) {
			unpacker = trajectory.Unpacker{}
			return c.Runs.ReadTrajectory(ctx, proto.CloneOf(rest))
		}
		err := resume(ctx, open, func(reply *pb.ReadTrajectoryResponse) error {
			events, err := unpacker.Add(reply.GetChunk())
			for _, event := range events {
				if event.GetSeq() < rest.GetFromSeq() {
					continue
				}
				rest.FromSeq = event.GetSeq() + 1
				if !yield(event, nil) || rest.GetLimit() == 1 {
					return errEnough
				}
				rest.Limit = max(rest.GetLimit(), 1) - 1
			}
			return err
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

type opener[T any] func(context.Context) (grpc.ServerStreamingClient[T], error)

// resume reads a stream to its end, opening it again whenever it loses the leader midway. Until a stream's first
// message the connection does the retrying, so a stream that gave nothing is not tried again.
func resume[T any](ctx context.Context, open opener[T], take func(*T) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		stream, err := open(ctx)
		began := false
		for err == nil {
			var reply *T
			reply, err = stream.Recv()
			if err == nil {
				began = true
				err = take(reply)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if !began || status.Code(err) != codes.Unavailable {
			return err
		}
	}
}
