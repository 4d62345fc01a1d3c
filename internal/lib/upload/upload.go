// Package upload sends task bundles and sweeps to a cluster. A bundle is read piece by piece, so it may be on disk.
package upload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	pieceSize = 256 << 10
	maxTries  = 5
)

// Bundles maps the address of each packed task to its bytes.
type Bundles map[string]*io.SectionReader

// Submit uploads the bundles and starts a run of the sweep, or goes on with the run that extend names. The request has
// an id, so a change of leader does not submit it twice.
func (b Bundles) Submit(ctx context.Context, runs pb.RunServiceClient, sweep *pb.Sweep, extend string) (*pb.SubmitResponse, error) {
	if err := b.Upload(ctx, runs); err != nil {
		return nil, err
	}
	return runs.Submit(ctx, &pb.SubmitRequest{RequestId: rand.Text(), Sweep: sweep, Extend: extend})
}

// Upload sends the bundles that the cluster lacks. It starts again if the leader changes midway.
func (b Bundles) Upload(ctx context.Context, runs pb.RunServiceClient) (err error) {
	for range maxTries {
		err = b.sendMissing(ctx, runs)
		if status.Code(err) != codes.Aborted {
			break
		}
	}
	return err
}

// sendMissing fails with ABORTED if it lost the leader midway.
func (b Bundles) sendMissing(ctx context.Context, runs pb.RunServiceClient) error {
	missing, err := runs.MissingBundles(ctx, &pb.MissingBundlesRequest{Addresses: slices.Sorted(maps.Keys(b))})
	if err != nil || len(missing.GetAddresses()) == 0 {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := runs.PutBundles(ctx)
	if err != nil {
		return err
	}
	for _, address := range missing.GetAddresses() {
		err = b.send(stream, address)
		if err != nil {
			break
		}
	}
	// Send gives io.EOF when the server has ended the call, and the reply then has the real status.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	if status.Code(err) == codes.Unavailable {
		return status.Errorf(codes.Aborted, "upload tasks: %s", status.Convert(err).Message())
	}
	return err
}

func (b Bundles) send(stream pb.RunService_PutBundlesClient, address string) error {
	packed := b[address]
	if packed == nil {
		return fmt.Errorf("the cluster asked for the bundle %.70q, which it was not offered", address)
	}
	for offset := int64(0); ; offset += pieceSize {
		remaining := packed.Size() - offset
		piece := &pb.PutBundlesRequest{
			Address: address,
			Data:    make([]byte, min(remaining, pieceSize)),
			Last:    remaining <= pieceSize,
		}
		count, err := packed.ReadAt(piece.Data, offset)
		if count < len(piece.Data) {
			return status.Errorf(codes.DataLoss, "read the bundle %s: %v", address, err)
		}
		err = stream.Send(piece)
		if err != nil || piece.Last {
			return err
		}
	}
}
