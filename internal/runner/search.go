package runner

import (
	"context"
	"iter"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// maxUndecidedReasons is how many different reasons the user is given.
const maxUndecidedReasons = 5

// Matches yields the attempts that are known to match, in batches as they are found. When the search has ended, it tells the
// user how many were undecided, and why. An error is the last thing yielded.
func (r *Runner) Matches(ctx context.Context, request *pb.SearchAttemptsRequest) iter.Seq2[[]*pb.Match, error] {
	return func(yield func([]*pb.Match, error) bool) {
		var undecided undecidedTally
		for reply, err := range r.SearchAttempts(ctx, request) {
			if err != nil {
				yield(nil, err)
				return
			}
			var decided []*pb.Match
			for _, match := range reply.GetMatches() {
				if match.GetUndecided() == "" {
					decided = append(decided, match)
				} else {
					undecided.add(match)
				}
			}
			if len(decided) > 0 && !yield(decided, nil) {
				return
			}
		}
		undecided.report(r.Reporter)
	}
}

type undecidedTally struct {
	total   int
	reasons []*undecidedReason
}

type undecidedReason struct {
	first *pb.Match
	count int
}

func (t *undecidedTally) add(match *pb.Match) {
	t.total++
	for _, reason := range t.reasons {
		if reason.first.GetUndecided() == match.GetUndecided() {
			reason.count++
			return
		}
	}
	if len(t.reasons) < maxUndecidedReasons {
		t.reasons = append(t.reasons, &undecidedReason{first: match, count: 1})
	}
}

func (t *undecidedTally) report(reporter Reporter) {
	if t.total == 0 {
		return
	}
	reporter.Notef("Left out as undecided: %s that may or may not match.", progress.Count(t.total, "attempt"))
	others := t.total
	for _, reason := range t.reasons {
		key := reason.first.GetAttempt().GetKey()
		reporter.Notef("  %d, such as %s %s %d: %s",
			reason.count, key.GetAgent(), key.GetTask(), key.GetRepeat(), plain.Line(reason.first.GetUndecided()))
		others -= reason.count
	}
	if others > 0 {
		reporter.Notef("  %d for other reasons", others)
	}
}
