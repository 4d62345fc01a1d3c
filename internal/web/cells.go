package web

import (
	"iter"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// cellsOf groups a listing into the attempts of one agent on one task. An error is the last thing yielded.
func cellsOf(attempts iter.Seq2[*pb.Attempt, error]) iter.Seq2[[]*pb.Attempt, error] {
	return func(yield func([]*pb.Attempt, error) bool) {
		var cell []*pb.Attempt
		for attempt, err := range attempts {
			if err != nil {
				yield(nil, err)
				return
			}
			if len(cell) > 0 && !sameCell(cell[0].GetKey(), attempt.GetKey()) {
				if !yield(cell, nil) {
					return
				}
				cell = nil
			}
			cell = append(cell, attempt)
		}
		if len(cell) > 0 {
			yield(cell, nil)
		}
	}
}

func sameCell(a, b *pb.AttemptKey) bool {
	return a.GetAgent() == b.GetAgent() && a.GetTask() == b.GetTask()
}
