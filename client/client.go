// Package client talks to a Gauntlet cluster: it submits sweeps, follows runs and reads their results.
//
// Calls go to the leader and follow it through an election. Errors carry a gRPC status. Wherever a run is named, it is
// a run's id, or a sweep's name for its latest run.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

const (
	bundlePiece  = 256 << 10
	uploadTries  = 5
	waitInterval = 250 * time.Millisecond
)

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	// Runs and Cluster are the whole API, for the calls that have no method here.
	Runs    pb.RunServiceClient
	Cluster pb.ClusterServiceClient

	conn *dial.Conn
}

// Dial prepares a connection, given the HOST:PORT of any members and an admin's or viewer's credentials file. It
// connects on the first call.
func Dial(addresses []string, credentialsFile string) (*Client, error) {
	credentials, err := creds.Load(credentialsFile)
	if err != nil {
		return nil, err
	}
	conn, err := dial.Leader(addresses, credentials)
	if err != nil {
		return nil, err
	}
	cluster := pb.NewClusterServiceClient(conn)
	runs := levelledRuns{RunServiceClient: pb.NewRunServiceClient(conn), cluster: cluster}
	return &Client{Runs: runs, Cluster: cluster, conn: conn}, nil
}

// Close ends the calls in flight. Runs go on.
func (c *Client) Close() error {
	return c.conn.Close()
}

// Submit uploads the bundles that the cluster lacks, by address, and starts a run of the sweep. If extend names a run,
// that run goes on instead, keeping the attempts that still apply. A change of leader does not submit it twice.
func (c *Client) Submit(ctx context.Context, sweep *pb.Sweep, bundles map[string][]byte, extend string) (*pb.SubmitResponse, error) {
	if err := c.PutBundles(ctx, bundles); err != nil {
		return nil, err
	}
	return c.Runs.Submit(ctx, &pb.SubmitRequest{RequestId: rand.Text(), Sweep: sweep, Extend: extend})
}

// PutBundles uploads the task bundles that the cluster lacks, by address. Those that no run uses an hour later may be
// discarded.
func (c *Client) PutBundles(ctx context.Context, bundles map[string][]byte) (err error) {
	for range uploadTries {
		err = c.putMissing(ctx, bundles)
		if status.Code(err) != codes.Aborted {
			return err
		}
	}
	return err
}

// putMissing fails with ABORTED if it lost the leader midway.
func (c *Client) putMissing(ctx context.Context, bundles map[string][]byte) error {
	missing, err := c.Runs.MissingBundles(ctx, &pb.MissingBundlesRequest{Addresses: slices.Sorted(maps.Keys(bundles))})
	if err != nil || len(missing.GetAddresses()) == 0 {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Runs.PutBundles(ctx)
	if err != nil {
		return err
	}
	for _, address := range missing.GetAddresses() {
		err = sendBundle(stream, address, bundles[address])
		if err != nil {
			break
		}
	}
	// After io.EOF, the reply holds the real status.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	if status.Code(err) == codes.Unavailable {
		return status.Errorf(codes.Aborted, "upload tasks: %s", status.Convert(err).Message())
	}
	return err
}

func sendBundle(stream pb.RunService_PutBundlesClient, address string, data []byte) error {
	for {
		size := min(len(data), bundlePiece)
		last := size == len(data)
		err := stream.Send(&pb.PutBundlesRequest{Address: address, Data: data[:size], Last: last})
		if err != nil || last {
			return err
		}
		data = data[size:]
	}
}

// Run returns a run's progress.
func (c *Client) Run(ctx context.Context, run string) (*pb.Run, error) {
	reply, err := c.Runs.GetRun(ctx, &pb.GetRunRequest{Run: run})
	return reply.GetRun(), err
}

// Wait returns once the run has finished or was cancelled. It waits through pauses and, once it has reached the
// cluster, through outages. If watch is not nil, it gets each reading of the run's progress, and an error from it ends
// the wait.
func (c *Client) Wait(ctx context.Context, run string, watch func(*pb.Run) error) (*pb.Run, error) {
	latest, err := c.Run(ctx, run)
	if err != nil {
		return nil, err
	}
	// Short runs are noticed at once, and long ones cost little.
	for pause := waitInterval / 16; ; pause = min(2*pause, waitInterval) {
		if watch != nil {
			if err := watch(latest); err != nil {
				return latest, err
			}
		}
		state := latest.GetState()
		if state == pb.RunState_RUN_STATE_FINISHED || state == pb.RunState_RUN_STATE_CANCELLED {
			return latest, nil
		}
		select {
		case <-ctx.Done():
			return latest, ctx.Err()
		case <-time.After(pause):
		}
		next, err := c.Run(ctx, latest.GetId())
		switch status.Code(err) {
		case codes.OK:
			latest = next
		case codes.Unavailable:
			latest.Waiting = []string{status.Convert(err).Message()}
			latest.TimeLeft = nil
		default:
			return latest, err
		}
	}
}

// Report returns a run's report, in its documented JSON form.
func (c *Client) Report(ctx context.Context, request *pb.GetReportRequest) ([]byte, error) {
	reply, err := c.Runs.GetReport(ctx, request)
	return reply.GetJson(), err
}
