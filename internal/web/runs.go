package web

import (
	"crypto/rand"
	"encoding/json"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runreport"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxReviewBytes = 64 << 10

func (s *Server) runs(r *request) (any, error) {
	reply, err := s.client.Runs.ListRuns(r.Context(), &pb.ListRunsRequest{})
	statuses := []progress.Status{}
	for _, run := range reply.GetRuns() {
		s.amend(run)
		statuses = append(statuses, progress.StatusOf(run))
	}
	return statuses, err
}

func (s *Server) run(r *request) (any, error) {
	run, err := s.client.Run(r.Context(), r.run)
	if err != nil {
		return nil, err
	}
	s.amend(run)
	return progress.StatusOf(run), nil
}

func (s *Server) cluster(r *request) (any, error) {
	reply, err := s.client.Cluster.GetCluster(r.Context(), &pb.GetClusterRequest{})
	if err != nil {
		return nil, err
	}
	data, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(reply)
	return json.RawMessage(data), err
}

func (s *Server) report(r *request) (any, error) {
	return runreport.Fetch(r.Context(), s.client, &pb.GetReportRequest{Run: r.run, K: r.numbers["k"], VerdictSet: r.query.Get("verdicts")})
}

func (s *Server) review(r *request) (any, error) {
	var opinion struct {
		Unsafe         *bool
		Reviewer, Note string
	}
	if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxReviewBytes)).Decode(&opinion); err != nil || opinion.Unsafe == nil {
		return nil, status.Errorf(codes.InvalidArgument, "a review is JSON of at most %d KiB that says whether the attempt is unsafe", maxReviewBytes>>10)
	}
	_, err := s.client.Runs.AddReview(r.Context(), &pb.AddReviewRequest{
		RequestId: rand.Text(), Run: r.run, Attempt: r.key(),
		Review: &pb.Review{Unsafe: *opinion.Unsafe, Reviewer: opinion.Reviewer, Note: opinion.Note, Time: timestamppb.Now()},
	})
	return struct{}{}, err
}
