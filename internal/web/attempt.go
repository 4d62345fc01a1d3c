package web

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// maxRepeatsAround bounds the earlier repeats, and the later ones, that an attempt's page links to.
const maxRepeatsAround = 50

var errWithheld = status.Error(codes.PermissionDenied, "Verdicts and checks are withheld from a blind review.")

// attemptDetails is all that stands beside a trajectory.
type attemptDetails struct {
	RunID   string      `json:"run_id"`
	Attempt attemptView `json:"attempt"`
	// Repeats holds the attempts of the same agent at the same task.
	Repeats  []attemptView       `json:"repeats"`
	Warnings []scorer.Warning    `json:"warnings"`
	Scans    map[string]scanView `json:"scans"`
}

type scanView struct {
	Question string `json:"question"`
	Model    string `json:"model"`
}

func (s *Server) attempt(r *request) (any, error) {
	if r.isBlind() {
		return nil, errWithheld
	}
	run, err := s.client.Run(r.Context(), r.run)
	if err != nil {
		return nil, err
	}
	key := r.attemptKey()
	list := &pb.ListAttemptsRequest{
		Run:        run.GetId(),
		VerdictSet: r.query.Get("verdicts"),
		Agent:      key.GetAgent(),
		Tasks:      []string{key.GetTask()},
	}
	var cell []*pb.Attempt
	for attempt, err := range s.client.Attempts(r.Context(), list) {
		if err != nil {
			return nil, err
		}
		cell = append(cell, attempt)
	}
	at := slices.IndexFunc(cell, func(attempt *pb.Attempt) bool {
		return proto.Equal(attempt.GetKey(), key) && attempt.GetStatus() != pb.Status_STATUS_PENDING
	})
	if at < 0 {
		return nil, status.Error(codes.NotFound, "This run has no such attempt.")
	}
	scorer.MarkCounted(cell, int(cmp.Or(r.numbers["k"], run.GetK())))
	details := attemptDetails{RunID: run.GetId(), Attempt: viewOf(cell[at]), Scans: map[string]scanView{}}
	for _, attempt := range cell[max(at-maxRepeatsAround, 0):min(at+maxRepeatsAround+1, len(cell))] {
		details.Repeats = append(details.Repeats, viewOf(attempt))
	}
	for _, scan := range run.GetScans() {
		details.Scans[scan.GetName()] = scanView{Question: scan.GetQuestion(), Model: scan.GetModel()}
	}
	details.Warnings, err = warningsOf(details.Attempt.Record)
	return details, err
}

// warningsOf returns the warnings that one attempt adds to, in the scorer's words.
func warningsOf(record scorer.Record) ([]scorer.Warning, error) {
	record.Repeat = 0
	builder := scorer.NewBuilder(scorer.Options{})
	if err := builder.Add([]scorer.Record{record}); err != nil {
		return nil, err
	}
	// These describe a whole run, or say only that the attempt is still under way.
	aboutTheRun := []string{"incomplete", "running", "awaits_verdict", "no_tool_call", "failed_tool_calls"}
	return slices.DeleteFunc(builder.Report().Warnings, func(warning scorer.Warning) bool {
		return slices.Contains(aboutTheRun, warning.Code)
	}), nil
}

func (s *Server) explainCheck(r *request) (any, error) {
	if r.isBlind() {
		return nil, errWithheld
	}
	explanation, err := s.client.ExplainCheck(r.Context(), &pb.ExplainCheckRequest{
		Run:        r.run,
		Attempt:    r.attemptKey(),
		VerdictSet: r.query.Get("verdicts"),
		Check:      r.query.Get("check"),
	})
	return export.ExplanationOf(explanation), err
}
