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
	Task   string                `json:"task"`
	Labels map[string]string     `json:"labels,omitempty"`
	Cells  map[string][]gridMark `json:"cells"`
}

type gridMark struct {
	Repeat  uint32 `json:"repeat"`
	Outcome string `json:"outcome"`
	Counted bool   `json:"counted,omitempty"`
	// Cause is left out for an attempt that finished.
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
		if taskContains(task, words) {
			ids = append(ids, task.GetId())
		}
	}
	page := gridPage{Rows: []*gridRow{}, Total: len(ids)}
	from := min(int(r.numbers["from"]), len(ids))
	to := min(from+r.limit(maxGridRows), len(ids))
	ids = ids[from:to]
	if len(ids) == 0 {
		return page, nil
	}
	list := &pb.ListAttemptsRequest{Run: r.run, VerdictSet: r.query.Get("verdicts"), Tasks: ids}
	k := cmp.Or(r.numbers["k"], reply.GetSweep().GetK())
	page.Rows, err = gridOf(s.client.Attempts(r.Context(), list), int(k))
	return page, err
}

func taskContains(task *pb.TaskRef, words string) bool {
	for _, value := range task.GetLabels() {
		if containsFold(value, words) {
			return true
		}
	}
	return containsFold(task.GetId(), words)
}

// gridOf makes a row for each task, and marks the attempts that count at k. Each cell's attempts must come together.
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
			row = &gridRow{Task: key.GetTask(), Labels: cell[0].GetLabels(), Cells: map[string][]gridMark{}}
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

func marksOf(cell []*pb.Attempt, k int) []gridMark {
	scorer.MarkCounted(cell, k)
	marks := make([]gridMark, len(cell))
	for i, a := range cell {
		marks[i] = gridMark{Repeat: a.GetKey().GetRepeat(), Outcome: outcomeOf(a), Counted: a.GetCounted()}
		end := a.GetOutcome().GetCause()
		if end != pb.Cause_CAUSE_FINISHED {
			marks[i].Cause = cause.Name(end)
		}
	}
	return marks
}
