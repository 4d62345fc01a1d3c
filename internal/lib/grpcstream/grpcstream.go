// Package grpcstream reads what a gRPC server streams.
package grpcstream

import (
	"errors"
	"io"

	"google.golang.org/grpc"
)

// ForEach passes each message to handle, until the stream ends or either of them fails. The caller must then cancel the
// stream's context, since a stream that has not been read to its end stays open.
func ForEach[T any](stream grpc.ServerStreamingClient[T], handle func(*T) error) error {
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := handle(message); err != nil {
			return err
		}
	}
}
