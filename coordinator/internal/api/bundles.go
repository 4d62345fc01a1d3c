package api

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/spill"
	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

// uploadWindow is how many bytes of one upload may wait to be committed. Workers' results queue behind those bytes, so
// the window is small.
const uploadWindow = 2 << 20

func (s runService) MissingBundles(_ context.Context, request *pb.MissingBundlesRequest) (*pb.MissingBundlesResponse, error) {
	term, err := s.term()
	if err != nil {
		return nil, err
	}
	// The client will not send the bundles that are stored already, so they must last until it submits.
	term.Keep(request.Addresses...)
	reply := &pb.MissingBundlesResponse{}
	err = s.machine.View(func(tx *state.Tx) error {
		reply.Addresses = slices.DeleteFunc(request.Addresses, tx.HasBlob)
		return nil
	})
	return reply, err
}

// PutBundles stores each bundle of the stream in turn. A bundle waits in a temporary file until it is whole and matches
// its address, so no unchecked byte reaches the log.
func (s runService) PutBundles(stream pb.RunService_PutBundlesServer) error {
	term, err := s.term()
	if err != nil {
		return err
	}
	writer := blobWriter{node: s.Node}
	for {
		first, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		buffer := &spill.Buffer{Dir: s.TempDir}
		packed, err := receiveBundle(stream, first, buffer)
		if err == nil {
			term.Keep(first.Address)
			err = writer.write(stream.Context(), first.Address, packed)
		}
		buffer.Close()
		if err != nil {
			return err
		}
	}
	if err := writer.waitUntilPending(stream.Context(), 0); err != nil {
		return err
	}
	return stream.SendAndClose(&pb.PutBundlesResponse{})
}

// receiveBundle collects in buffer the bundle that starts with the given piece, and checks the bundle against its address.
func receiveBundle(stream pb.RunService_PutBundlesServer, piece *pb.PutBundlesRequest, buffer *spill.Buffer) (*io.SectionReader, error) {
	address := piece.Address
	packed, err := buffer.Append(func(to io.Writer) error {
		for {
			if buffer.Size()+int64(len(piece.Data)) > bundle.MaxSize {
				return invalid("the bundle %.70q is over the limit of %d MiB", address, bundle.MaxSize>>20)
			}
			_, err := to.Write(piece.Data)
			if err != nil || piece.Last {
				return err
			}
			piece, err = stream.Recv()
			if errors.Is(err, io.EOF) || (err == nil && piece.Address != address) {
				return invalid("the bundle %.70q ended before its last piece", address)
			}
			if err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	actual, err := taskfile.Address(packed)
	if err == nil && (packed.Size() == 0 || actual != address) {
		return nil, invalid("the bundle %.70q does not match its address", address)
	}
	return packed, err
}

// putPacked stores a request as a blob and returns its address, so that no entry of the log is large.
func (s runService) putPacked(ctx context.Context, request proto.Message) (string, error) {
	term, err := s.term()
	if err != nil {
		return "", err
	}
	address, data, err := state.Pack(request)
	if err != nil {
		return "", err
	}
	term.Keep(address)
	stored := false
	err = s.machine.View(func(tx *state.Tx) error {
		stored = tx.HasBlob(address)
		return nil
	})
	if err != nil || stored {
		return address, err
	}
	writer := blobWriter{node: s.Node}
	if err := writer.write(ctx, address, spill.InMemory(data)); err != nil {
		return "", err
	}
	return address, writer.waitUntilPending(ctx, 0)
}

// blobWriter proposes the pieces of blobs. It keeps up to uploadWindow bytes in flight, and does not wait for each piece.
type blobWriter struct {
	node         *replica.Node
	pending      []pendingPiece
	pendingBytes int
}

type pendingPiece struct {
	proposal *replica.Proposal
	size     int
}

// write has finished reading the blob when it returns, but the last pieces may not be committed yet.
func (w *blobWriter) write(ctx context.Context, address string, blob *io.SectionReader) error {
	return state.PutBlob(address, blob, func(command *sp.Command) error {
		piece := pendingPiece{proposal: w.node.Propose(command), size: proto.Size(command)}
		w.pending = append(w.pending, piece)
		w.pendingBytes += piece.size
		return w.waitUntilPending(ctx, uploadWindow)
	})
}

// waitUntilPending waits until at most maxBytes are uncommitted.
func (w *blobWriter) waitUntilPending(ctx context.Context, maxBytes int) error {
	for w.pendingBytes > maxBytes {
		oldest := w.pending[0]
		if _, err := oldest.proposal.Wait(ctx); err != nil {
			return err
		}
		w.pending = slices.Delete(w.pending, 0, 1) // Unlike slicing, this lets go of the piece's data.
		w.pendingBytes -= oldest.size
	}
	return nil
}
