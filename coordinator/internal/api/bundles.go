package api

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/leader"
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

type bundleStream = pb.RunService_PutBundlesServer

// PutBundles stores each bundle of the stream in turn, and replies when all are committed.
func (s runService) PutBundles(stream bundleStream) error {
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
		if err := s.putBundle(stream, first, term, &writer); err != nil {
			return err
		}
	}
	if err := writer.waitUntilPending(stream.Context(), 0); err != nil {
		return err
	}
	return stream.SendAndClose(&pb.PutBundlesResponse{})
}

// putBundle stores the bundle that starts with the piece first. The bundle waits in a temporary file until it is whole and
// matches its address, so no unchecked byte reaches the log.
func (s runService) putBundle(stream bundleStream, first *pb.PutBundlesRequest, term *leader.Term, writer *blobWriter) error {
	buffer := spill.Buffer{Dir: s.TempDir}
	defer buffer.Close()
	packed, err := buffer.Append(func(to io.Writer) error { return receiveBundle(stream, first, to) })
	if err != nil {
		return err
	}
	address, err := taskfile.Address(packed)
	if err != nil {
		return err
	}
	if packed.Size() == 0 || address != first.Address {
		return invalid("the bundle %.70q does not match its address", first.Address)
	}
	term.Keep(address)
	return writer.write(stream.Context(), address, packed)
}

// receiveBundle writes out the given piece, and the pieces that follow it up to the last one of its bundle.
func receiveBundle(stream bundleStream, piece *pb.PutBundlesRequest, to io.Writer) error {
	address := piece.Address
	size := 0
	for {
		size += len(piece.Data)
		if size > bundle.MaxSize {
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
}

// putPacked stores a request as a blob and returns its address, so that no entry of the log is large.
func (s *server) putPacked(ctx context.Context, request proto.Message) (string, error) {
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
