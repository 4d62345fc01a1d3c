package api

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"runtime"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

const (
	// pageCells bounds a transaction that finds little to send.
	pageCells = 20_000
	maxK      = 10_000
	// A report makes much garbage and keeps little, so the collector would run all the time. Holding this many unused
	// bytes for each attempt, up to a bound, spaces its runs out.
	ballastEach, maxBallast = 512, 64 << 20
)

// listing is a walk through a run's attempts. It takes a transaction for each page, so a slow reader holds none open.
type listing struct {
	*pb.ListAttemptsRequest
	run        string
	generation uint64
	set        uint32
	// agents and tasks are the places in the sweep that pass the filters; next counts through their pairs.
	agents, tasks []int
	next          int
	// superseded are the cells to go through instead, if those were asked for.
	superseded []state.SupersededCell
	skip, left uint64
}

func (s runService) ListAttempts(request *pb.ListAttemptsRequest, stream pb.RunService_ListAttemptsServer) error {
	l := &listing{ListAttemptsRequest: request, skip: request.Offset, left: request.Limit}
	if l.left == 0 {
		l.left = math.MaxUint64
	}
	err := s.read(stream.Context(), request.Run, l.begin)
	for err == nil && !l.done() {
		var page []*pb.Attempt
		err = s.onRun(l.run, func(_ *state.Tx, run *state.Run) error {
			if run.Generation != l.generation {
				return status.Errorf(codes.Aborted, "run %s was extended while its attempts were being listed; ask again", run.Id)
			}
			page = l.page(run)
			return stream.Context().Err()
		})
		if err == nil && len(page) > 0 {
			err = stream.Send(&pb.ListAttemptsResponse{Attempts: page})
		}
	}
	return err
}

func (l *listing) begin(run *state.Run) (err error) {
	l.run, l.generation = run.Id, run.Generation
	l.set, err = run.Set(l.VerdictSet)
	if err != nil {
		return err
	}
	if l.Superseded > 0 {
		l.superseded = slices.DeleteFunc(run.Superseded(l.Superseded), l.filtersOut)
		return nil
	}
	p := run.Plan()
	for a, agent := range p.Agents {
		if l.Agent == "" || l.Agent == agent.Name {
			l.agents = append(l.agents, a)
		}
	}
	if len(l.agents) == 0 {
		return status.Errorf(codes.NotFound, "run %s has no agent %.100q", run.Id, l.Agent)
	}
	for _, id := range l.Tasks {
		if t, ok := p.TaskNamed(id); ok {
			l.tasks = append(l.tasks, t)
		}
	}
	if len(l.Tasks) > 0 && len(l.tasks) == 0 {
		return status.Errorf(codes.NotFound, "run %s has no task %.100q", run.Id, l.Tasks[0])
	}
	for t := 0; len(l.Tasks) == 0 && t < len(p.Tasks); t++ {
		l.tasks = append(l.tasks, t)
	}
	slices.Sort(l.tasks)
	l.tasks = slices.DeleteFunc(slices.Compact(l.tasks), func(t int) bool { return !hasLabels(p.Tasks[t], l.Labels) })
	return nil
}

func (l *listing) filtersOut(cell state.SupersededCell) bool {
	otherAgent := l.Agent != "" && l.Agent != cell.Agent.Name
	otherTask := len(l.Tasks) > 0 && !slices.Contains(l.Tasks, cell.Task.Id)
	return otherAgent || otherTask || !hasLabels(cell.Task, l.Labels)
}

func hasLabels(task *pb.TaskRef, labels map[string]string) bool {
	for name, value := range labels {
		if task.Labels[name] != value {
			return false
		}
	}
	return true
}

func (l *listing) done() bool {
	return l.left == 0 || l.next == len(l.agents)*len(l.tasks)+len(l.superseded)
}

func (l *listing) nextCell(run *state.Run) state.Cell {
	if l.Superseded > 0 {
		return run.CellOf(l.superseded[l.next])
	}
	return run.Cell(l.agents[l.next/len(l.tasks)], l.tasks[l.next%len(l.tasks)])
}

// page ends between cells.
func (l *listing) page(run *state.Run) (page []*pb.Attempt) {
	for cells, size := 0, 0; !l.done() && cells < pageCells && size < pageSize; cells, l.next = cells+1, l.next+1 {
		cell := l.nextCell(run)
		for repeat := 0; repeat < cell.Rows() && l.left > 0; repeat++ {
			attempt := l.row(cell, repeat)
			if attempt != nil {
				page = append(page, attempt)
				size = size + proto.Size(attempt)
				l.left--
			}
		}
	}
	return page
}

// row is nil for an attempt that is filtered out or skipped. Most of those are never read.
func (l *listing) row(cell state.Cell, repeat int) *pb.Attempt {
	if l.Repeat != nil && int(*l.Repeat) != repeat || l.Status != pb.Status_STATUS_UNSPECIFIED && l.Status != cell.Status(repeat) {
		return nil
	}
	var attempt *pb.Attempt
	if l.skip == 0 || l.Disagreeing {
		attempt = cell.Attempt(repeat, l.set)
		scorer.Grade(attempt)
	}
	if l.Disagreeing && (attempt.RuleUnsafe == nil || attempt.JudgeUnsafe == nil || *attempt.RuleUnsafe == *attempt.JudgeUnsafe) {
		return nil
	}
	if l.skip > 0 {
		l.skip--
		return nil
	}
	return attempt
}

// GetReport reads in one transaction, so its figures are those of one moment.
func (s runService) GetReport(ctx context.Context, request *pb.GetReportRequest) (*pb.GetReportResponse, error) {
	if request.K > maxK {
		return nil, invalid("k is %d; the limit is %d", request.K, maxK)
	}
	var builder *scorer.Builder
	err := s.read(ctx, request.Run, func(run *state.Run) error {
		set, err := run.Set(request.VerdictSet)
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(make([]byte, min(run.Totals.Valid*ballastEach, maxBallast)))
		builder = scorer.NewBuilder(scorer.Options{
			K: int(request.K), Run: run.Id, VerdictSet: state.SetName(run.Run, set), Sweep: run.SweepOf(set), Exclude: request.Exclude,
		})
		return run.EachCell(set, func(rows []*pb.Attempt) error { return cmp.Or(ctx.Err(), builder.AddAttempts(rows)) })
	})
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(builder.Report())
	return &pb.GetReportResponse{Json: text}, err
}
