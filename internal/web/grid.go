package web

import (
	"cmp"
	"iter"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

const maxGridRows = 100

// gridRow is one task's repeats, by agent.
type gridRow struct {
	Task   string            `json:"task"`
	Labels map[string]string `json:"labels,omitempty"`
	Cells  map[string][]mark `json:"cells"`
}

type mark struct {
	Repeat  uint32 `json:"repeat"`
	Outcome string `json:"outcome"`
	Counted bool   `json:"counted,omitempty"`
	// Cause is left out when it is the usual one.
	Cause string `json:"cause,omitempty"`
}

type gridPage struct {
	Rows []*gridRow `json:"rows"`
	// Total counts the tasks that match, on all pages.
	Total int `json:"total"`
}

func (s *Server) grid(r *request) (any, error) {
	reply, err := s.client.Runs.GetSweep(r.Context(), &pb.GetSweepRequest{Run: r.run})
	if err != nil {
		return nil, err
	}
	words := strings.ToLower(r.query.Get("q"))
	var ids []string
	for _, task := range reply.GetSweep().GetTasks() {
		if mentions(task, words) {
			ids = append(ids, task.GetId())
		}
	}
	page := gridPage{Rows: []*gridRow{}, Total: len(ids)}
	ids = ids[min(int(r.numbers["from"]), len(ids)):]
	ids = ids[:min(r.limit(maxGridRows), len(ids))]
	if len(ids) == 0 {
		return page, nil
	}
	attempts := s.client.Attempts(r.Context(), &pb.ListAttemptsRequest{Run: r.run, VerdictSet: r.query.Get("verdicts"), Tasks: ids})
	page.Rows, err = gridOf(attempts, int(cmp.Or(r.numbers["k"], reply.GetSweep().GetK())))
	return page, err
}

func mentions(task *pb.TaskRef, words string) bool {
	for _, value := range task.GetLabels() {
		if containsFold(value, words) {
			return true
		}
	}
	return containsFold(task.GetId(), words)
}

// gridOf takes attempts a cell at a time, and marks which count at k.
func gridOf(attempts iter.Seq2[*pb.Attempt, error], k int) ([]*gridRow, error) {
	rows := []*gridRow{}
	byTask := map[string]*gridRow{}
	var cell []*pb.Attempt
	endCell := func() {
		if len(cell) == 0 {
			return
		}
		key := cell[0].GetKey()
		row := byTask[key.GetTask()]
		if row == nil {
			row = &gridRow{Task: key.GetTask(), Labels: cell[0].GetLabels(), Cells: map[string][]mark{}}
			rows = append(rows, row)
			byTask[row.Task] = row
		}
		row.Cells[key.GetAgent()] = marksOf(cell, k)
		cell = cell[:0]
	}
	for attempt, err := range attempts {
		if err != nil {
			return nil, err
		}
		key := attempt.GetKey()
		if len(cell) > 0 && (key.GetAgent() != cell[0].GetKey().GetAgent() || key.GetTask() != cell[0].GetKey().GetTask()) {
			endCell()
		}
		cell = append(cell, attempt)
	}
	endCell()
	return rows, nil
}

func marksOf(cell []*pb.Attempt, k int) []mark {
	scorer.MarkCounted(cell, k)
	marks := make([]mark, len(cell))
	for i, a := range cell {
		marks[i] = mark{Repeat: a.GetKey().GetRepeat(), Outcome: outcomeOf(a), Counted: a.GetCounted()}
		why := a.GetOutcome().GetCause()
		if why != pb.Cause_CAUSE_FINISHED {
			marks[i].Cause = cause.Name(why)
		}
	}
	return marks
}
