package web

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/internal/lib/eventtext"
)

// searchRecords is the search for a coordinator of the first release, which can only list attempts. It looks in each
// attempt's task, detail and judge's reason.
func (f *filter) searchRecords(ctx context.Context, grep string, stream *listStream) error {
	stream.next.RecordsOnly = true
	matcher := eventtext.NewMatcher(grep)
	for view, err := range f.attempts(ctx) {
		if err != nil {
			return err
		}
		stream.next.Searched++
		view.Match = matchInRecord(matcher, view)
		if view.Match.Hits > 0 {
			stream.next.addMatch(view)
		}
	}
	return nil
}

func matchInRecord(matcher *eventtext.Matcher, view *attemptView) *matchView {
	match := &matchView{}
	for _, piece := range []eventtext.Piece{
		{Place: "task", Text: view.Task},
		{Place: "detail", Text: view.Detail},
		{Place: "judge", Text: view.JudgeReason},
	} {
		spans, count := matcher.Find(piece.Text, 1)
		if count > 0 && match.Hits == 0 {
			match.Place = piece.Place
			match.Before = piece.Text[:spans[0].Start]
			match.Text = piece.Text[spans[0].Start:spans[0].End]
			match.After = piece.Text[spans[0].End:]
		}
		match.Hits += uint32(count)
	}
	return match
}
