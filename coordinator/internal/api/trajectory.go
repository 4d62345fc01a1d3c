package api

import (
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/leader"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const followInterval = 100 * time.Millisecond

// trajectoryRead is a stream's position in a trajectory, and how far the stream is to go.
type trajectoryRead struct {
	run   string
	lease uint64
	// fromSeq and limit count events, as in ReadTrajectoryRequest.
	fromSeq, limit uint64
	follow         bool

	nextChunk    uint64
	limitReached bool
	// running says whether the attempt was still running when the last page was read.
	running bool
}

func (s runService) ReadTrajectory(request *pb.ReadTrajectoryRequest, stream pb.RunService_ReadTrajectoryServer) error {
	term, err := s.term()
	if err != nil {
		return err
	}
	read := trajectoryRead{fromSeq: request.FromSeq, limit: request.Limit, follow: request.Follow}
	read.lease, err = readRun(stream.Context(), s.server, request.Run, func(run *state.Run) (uint64, error) {
		read.run = run.Id
		return query.FindTrajectory(run, request)
	})
	if err != nil {
		return err
	}
	return s.sendChunks(stream.Context(), term, read, func(chunk *pb.Chunk) error {
		return stream.Send(&pb.ReadTrajectoryResponse{Chunk: chunk})
	})
}

// sendChunks streams a trajectory. Each page is read in a transaction of its own, so a slow client keeps none open.
func (s *server) sendChunks(ctx context.Context, term *leader.Term, read trajectoryRead, send func(*pb.Chunk) error) error {
	for !read.limitReached {
		page, err := viewRun(s.machine, read.run, read.nextPage)
		if err != nil {
			return err
		}
		for _, chunk := range page {
			if err := send(chunk); err != nil {
				return err
			}
		}
		if len(page) > 0 {
			continue
		}
		if !read.follow || !read.running {
			break
		}
		select {
		case <-time.After(followInterval):
		case <-ctx.Done():
			return ctx.Err()
		case <-term.Done():
			return replica.ErrNotLeader
		}
	}
	return nil
}

func (r *trajectoryRead) nextPage(run *state.Run) ([]*pb.Chunk, error) {
	r.running = run.Lease(r.lease).State == sp.LeaseState_LEASE_STATE_LIVE
	var page []*pb.Chunk
	size := 0
	for chunk := range run.Trajectories().Chunks(r.lease, r.nextChunk, r.fromSeq) {
		page = append(page, chunk)
		size += len(chunk.Data)
		r.nextChunk = chunk.Index + 1
		// A batch of events can only be decoded whole, so the stream stops at the end of one.
		events := chunk.FirstSeq + uint64(chunk.Count) - r.fromSeq
		r.limitReached = r.limit > 0 && !chunk.More && events >= r.limit
		if r.limitReached || size >= pageSize {
			break
		}
	}
	return page, nil
}
