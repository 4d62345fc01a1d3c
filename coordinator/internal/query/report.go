package query

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// ReportBuilder has the sums of a run's attempts, from which it makes the report.
type ReportBuilder = *scorer.Builder

// ScoreRun adds every attempt of the run's sweep to a report builder. It reads within the run's one transaction, so the
// figures are those of one moment. The builder outlives the transaction.
func ScoreRun(ctx context.Context, run *state.Run, request *pb.GetReportRequest) (ReportBuilder, error) {
	set, err := run.FindSet(request.VerdictSet)
	if err != nil {
		return nil, err
	}
	builder := scorer.NewBuilder(scorer.Options{
		K:          int(request.K),
		Run:        run.Id,
		VerdictSet: state.SetName(run.Run, set),
		Sweep:      sweepWithJudgeOf(run, judgeSet(run, set)),
		Exclude:    request.Exclude,
	})
	plan := run.Plan()
	for agent := range plan.Agents {
		for task := range plan.Tasks {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			cell := newCellReader(run, namedCell(plan, agent, task))
			attempts := make([]*pb.Attempt, len(cell.statuses))
			for repeat := range attempts {
				attempts[repeat] = cell.attempt(repeat, set)
			}
			if err := builder.AddAttempts(attempts); err != nil {
				return nil, err
			}
		}
	}
	return builder, nil
}

// sweepWithJudgeOf returns the run's sweep, with the set's judge in place of the sweep's, and with that judge's model.
func sweepWithJudgeOf(run *state.Run, setIndex uint32) *pb.Sweep {
	plan := run.Plan()
	if setIndex == run.Original {
		return plan.Sweep
	}
	set := proto.CloneOf(run.Sets[setIndex])
	sweep := proto.CloneOf(plan.Sweep)
	sweep.Judge = set.Judge
	if set.Model == nil {
		return sweep
	}
	// The sweep may use the model's name for a different model.
	namesake := plan.Model(set.Model.Name)
	if namesake != nil && !proto.Equal(namesake, set.Model) {
		set.Model.Name += " (" + set.Name + ")"
		sweep.Judge.Model = set.Model.Name
	}
	if plan.Model(set.Model.Name) == nil {
		sweep.Models = append(sweep.Models, set.Model)
	}
	return sweep
}
