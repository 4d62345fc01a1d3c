package api

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

// uploadWindow is how many bytes one upload may have waiting for the log, ahead of workers' results.
const uploadWindow = 2 << 20

func (s runService) MissingBundles(_ context.Context, request *pb.MissingBundlesRequest) (*pb.MissingBundlesResponse, error) {
	t, err := s.term()
	if err != nil {
		return nil, err
	}
	t.Keep(request.Addresses...)
	reply := &pb.MissingBundlesResponse{}
	return reply, s.machine.View(func(tx *state.Tx) error {
		reply.Addresses = slices.DeleteFunc(request.Addresses, tx.HasBlob)
		return nil
	})
}

func (s runService) PutBundles(stream pb.RunService_PutBundlesServer) error {
	t, err := s.term()
	if err != nil {
		return err
	}
	up := upload{node: s.Node}
	for {
		address, data, err := receiveBundle(stream)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			t.Keep(address)
			err = up.put(stream.Context(), address, data)
		}
		if err != nil {
			return err
		}
	}
	if err := up.drain(stream.Context(), 0); err != nil {
		return err
	}
	return stream.SendAndClose(&pb.PutBundlesResponse{})
}

// receiveBundle gives io.EOF if the stream ends between bundles.
func receiveBundle(stream pb.RunService_PutBundlesServer) (address string, data []byte, err error) {
	for first := true; ; first = false {
		piece, err := stream.Recv()
		switch {
		case !first && (errors.Is(err, io.EOF) || err == nil && piece.Address != address):
			return "", nil, invalid("the bundle %.70q ended before its last piece", address)
		case err != nil:
			return "", nil, err
		case len(data)+len(piece.Data) > bundle.MaxSize:
			return "", nil, invalid("the bundle %.70q is over the limit of %d MiB", piece.Address, bundle.MaxSize>>20)
		}
		address = piece.Address
		data = append(data, piece.Data...)
		if !piece.Last {
			continue
		}
		if len(data) == 0 || bundle.Address(data) != address {
			return "", nil, invalid("the bundle %.70q does not match its address", address)
		}
		return address, data, nil
	}
}

// putPacked stores a request as a blob, so that no entry of the log is large.
func (s runService) putPacked(ctx context.Context, request proto.Message) (string, error) {
	t, err := s.term()
	if err != nil {
		return "", err
	}
	address, data, err := state.Pack(request)
	if err != nil {
		return "", err
	}
	t.Keep(address)
	stored := false
	if err := s.machine.View(func(tx *state.Tx) error { stored = tx.HasBlob(address); return nil }); err != nil || stored {
		return address, err
	}
	up := upload{node: s.Node}
	if err := up.put(ctx, address, data); err != nil {
		return "", err
	}
	return address, up.drain(ctx, 0)
}

// upload keeps a window of pieces on their way through the log.
type upload struct {
	node    *replica.Node
	waiting []pendingPiece
	bytes   int
}

type pendingPiece struct {
	proposal *replica.Proposal
	size     int
}

func (u *upload) put(ctx context.Context, address string, data []byte) error {
	for _, command := range state.Pieces(address, data) {
		size := proto.Size(command)
		u.waiting = append(u.waiting, pendingPiece{u.node.Propose(command), size})
		u.bytes = u.bytes + size
		if err := u.drain(ctx, uploadWindow); err != nil {
			return err
		}
	}
	return nil
}

// drain waits until at most this many bytes are uncommitted.
func (u *upload) drain(ctx context.Context, bytes int) error {
	for u.bytes > bytes {
		if _, err := u.waiting[0].proposal.Wait(ctx); err != nil {
			return err
		}
		u.waiting, u.bytes = u.waiting[1:], u.bytes-u.waiting[0].size
	}
	return nil
}
