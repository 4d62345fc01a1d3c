package api

import (
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/leader"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const followEvery = 100 * time.Millisecond

// trajectoryRead is a place in a trajectory, and how far to go from it.
type trajectoryRead struct {
	run   string
	lease uint64
	// fromSeq and limit are in events, as in ReadTrajectoryRequest.
	fromSeq, limit uint64
	follow         bool

	index   uint64 // of the next chunk
	reached bool   // the limit
}

func (s runService) ReadTrajectory(request *pb.ReadTrajectoryRequest, stream pb.RunService_ReadTrajectoryServer) error {
	t, err := s.term()
	if err != nil {
		return err
	}
	from := trajectoryRead{fromSeq: request.FromSeq, limit: request.Limit, follow: request.Follow}
	err = s.read(stream.Context(), request.Run, func(run *state.Run) (err error) {
		from.run = run.Id
		if request.Superseded > 0 {
			from.lease, err = run.SupersededTrajectory(request.Attempt, request.Superseded)
			return err
		}
		from.lease, err = run.Trajectory(request.Attempt)
		return err
	})
	if err != nil {
		return err
	}
	return s.sendChunks(stream.Context(), t, from, func(chunk *pb.Chunk) error { return stream.Send(&pb.ReadTrajectoryResponse{Chunk: chunk}) })
}

func (s *server) sendChunks(ctx context.Context, t *leader.Term, read trajectoryRead, send func(*pb.Chunk) error) error {
	for {
		var page []*pb.Chunk
		var running bool
		err := s.onRun(read.run, func(tx *state.Tx, run *state.Run) error {
			page = read.page(run)
			running = tx.IsLive(read.lease)
			return nil
		})
		for i := 0; err == nil && i < len(page); i++ {
			err = send(page[i])
		}
		switch {
		case err != nil || read.reached:
			return err
		case len(page) > 0:
			continue
		case !read.follow || !running:
			return nil
		}
		select {
		case <-time.After(followEvery):
		case <-ctx.Done():
			return ctx.Err()
		case <-t.Done():
			return replica.ErrNotLeader
		}
	}
}

func (r *trajectoryRead) page(run *state.Run) (page []*pb.Chunk) {
	size := 0
	for chunk := range run.Chunks(r.lease, r.index, r.fromSeq) {
		page = append(page, chunk)
		size = size + len(chunk.Data)
		r.index = chunk.Index + 1
		r.reached = r.limit > 0 && !chunk.More && chunk.FirstSeq+uint64(chunk.Count)-r.fromSeq >= r.limit
		if r.reached || size >= pageSize {
			break
		}
	}
	return page
}
