package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// printMatches prints the results of a search as they arrive.
func printMatches(ctx context.Context, out *console, r *runner.Runner, filter *attemptFilter, request *pb.ListAttemptsRequest) error {
	t := newAttemptTable()
	if filter.grep != "" {
		t = newTable("AGENT", "TASK", "REPEAT", "STATUS", "UNSAFE", "HITS", "STEP", "EVENT", "IN", "FIRST HIT")
	}
	var example *pb.Match
	count := 0
	for matches, err := range filter.search(ctx, r, request) {
		if err != nil {
			return err
		}
		count += len(matches)
		if example == nil {
			example = matches[0]
		}
		if err := printBatch(out, t, matches); err != nil {
			return err
		}
	}
	switch {
	case out.json:
	case example == nil:
		out.Notef("No attempt matches.")
	default:
		out.Notef("Found %s. To read the first: %s", progress.Count(count, "attempt"), commandToOpen(request, example))
	}
	return nil
}

func printBatch(out *console, t *table, matches []*pb.Match) error {
	for _, match := range matches {
		switch {
		case out.json:
			if err := export.MatchLine(out.stdout, match); err != nil {
				return err
			}
		case len(match.GetHits()) > 0:
			addHitRow(t, match)
		default:
			addAttemptRow(t, match.GetAttempt())
		}
	}
	if out.json {
		return nil
	}
	return t.write(out.stdout)
}

func addHitRow(t *table, match *pb.Match) {
	record := scorer.RecordOf(match.GetAttempt())
	hit := match.GetHits()[0]
	step := "-"
	event := "-"
	if hit.Seq != nil {
		step = fmt.Sprint(hit.GetStep())
		event = fmt.Sprint(hit.GetSeq())
	}
	line := strings.TrimSpace(hit.GetBefore() + hit.GetText() + hit.GetAfter())
	t.add(record.Agent, record.Task, record.Repeat, record.Status, formatYesNo(record.Unsafe),
		match.GetHitCount(), step, event, hit.GetPlace(), line)
}

// commandToOpen returns the command that prints a match's trajectory, from its first hit.
func commandToOpen(request *pb.ListAttemptsRequest, match *pb.Match) string {
	key := match.GetAttempt().GetKey()
	command := fmt.Sprintf("gauntlet trajectory %s %s %s %d",
		request.GetRun(), shellword.QuoteIfNeeded(key.GetAgent()), shellword.QuoteIfNeeded(key.GetTask()), key.GetRepeat())
	if request.GetSuperseded() > 0 {
		command += fmt.Sprintf(" --superseded=%d", request.GetSuperseded())
	}
	if request.GetVerdictSet() != "" {
		command += " --verdicts " + shellword.QuoteIfNeeded(request.GetVerdictSet())
	}
	hits := match.GetHits()
	if len(hits) > 0 && hits[0].Seq != nil {
		command += fmt.Sprintf(" --from %d", hits[0].GetSeq())
	}
	return command
}
