package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// fetchTask returns a lease's task. The caller must call release when it has finished with the task's files.
func (d *daemon) fetchTask(ctx context.Context, lease *pb.Lease) (task *pb.Task, release func(), err error) {
	request := &pb.GetBundleRequest{Token: lease.GetToken(), Address: lease.GetTask().GetBundle()}
	download := func(to io.Writer) error {
		size := 0
		return receive(ctx, d.work.GetBundle, request, func(piece *pb.GetBundleResponse) error {
			size += len(piece.GetData())
			if size > bundle.MaxSize {
				return fmt.Errorf("it is over %d MiB", bundle.MaxSize>>20)
			}
			_, err := to.Write(piece.GetData())
			return err
		})
	}
	err = untilAnswered(ctx, func(ctx context.Context) (err error) {
		task, release, err = d.tasks.Get(ctx, request.GetAddress(), download)
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot fetch task %s: %w", lease.GetTask().GetId(), err)
	}
	return task, release, nil
}

func (d *daemon) fetchTrajectory(ctx context.Context, lease *pb.Lease) (events []*pb.Event, err error) {
	err = untilAnswered(ctx, func(ctx context.Context) error {
		var unpacker trajectory.Unpacker
		events = nil
		return receive(ctx, d.work.GetEvidence, &pb.GetEvidenceRequest{Token: lease.GetToken()}, func(piece *pb.GetEvidenceResponse) error {
			more, err := unpacker.Add(piece.GetChunk())
			events = append(events, more...)
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("cannot fetch the trajectory: %w", err)
	}
	return events, nil
}

// untilAnswered repeats try for as long as there is no leader.
func untilAnswered(ctx context.Context, try func(context.Context) error) error {
	for {
		err := try(ctx)
		if status.Code(err) != codes.Unavailable || !sleep(ctx, retryDelay) {
			return err
		}
	}
}

// receive calls a streaming method and passes each message to take.
func receive[Request, Response any](
	ctx context.Context,
	method func(context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Response], error),
	request *Request, take func(*Response) error,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := method(ctx, request)
	for err == nil {
		var response *Response
		response, err = stream.Recv()
		if err == nil {
			err = take(response)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
