package query

import (
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/eventtext"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

const (
	// maxHits is how many of an attempt's hits are described. The rest are only counted.
	maxHits = 5
	// These are how many bytes of its line a hit has on either side.
	contextBefore = 60
	contextAfter  = 100
)

// hitFinder adds to a match the places where one attempt holds a text.
type hitFinder struct {
	matcher *eventtext.Matcher
	match   *pb.Match
	// step is the agent's latest step in the events so far.
	step uint32
}

func newHitFinder(text string, match *pb.Match) *hitFinder {
	return &hitFinder{matcher: eventtext.NewMatcher(text), match: match}
}

func (f *hitFinder) searchEvent(event *pb.Event) error {
	message := event.GetMessage()
	switch {
	case message.GetStep() > 0:
		f.step = message.Step
	case message.GetSpeaker() == pb.Speaker_SPEAKER_ASSISTANT: // The first release does not number steps.
		f.step++
	}
	for _, piece := range eventtext.Pieces(event) {
		for _, hit := range f.search(piece.Place, piece.Text) {
			hit.Seq = new(event.Seq)
			hit.Step = f.step
		}
	}
	return nil
}

// searchRecord searches the attempt's own words, and what people and models have written about it.
func (f *hitFinder) searchRecord(record scorer.Record, reviews []*pb.Review) {
	f.search("task", record.Task)
	f.search("detail", record.Detail)
	for _, check := range record.Checks {
		if check.State == "holds" {
			f.search("check", check.Name)
		}
	}
	f.search("judge", record.JudgeReason)
	f.search("judge", record.JudgeError)
	for _, review := range reviews {
		f.search("review", review.Note)
	}
	for _, name := range slices.Sorted(maps.Keys(record.Scans)) {
		f.search("scan", record.Scans[name].Reason)
	}
}

// search returns the hits that it has added to the match.
func (f *hitFinder) search(place, text string) []*pb.Hit {
	earlier := len(f.match.Hits)
	spans, count := f.matcher.Find(text, maxHits-earlier)
	f.match.HitCount += uint32(count)
	for _, span := range spans {
		f.match.Hits = append(f.match.Hits, &pb.Hit{
			Place:  place,
			Before: lineBefore(text[:span.Start]),
			Text:   detached(text[span.Start:span.End], "\uFFFD"),
			After:  lineAfter(text[span.End:]),
		})
	}
	return f.match.Hits[earlier:]
}

func lineBefore(text string) string {
	line := text[strings.LastIndexByte(text, '\n')+1:]
	if len(line) > contextBefore {
		return "…" + detached(line[len(line)-contextBefore:], "")
	}
	return detached(line, "\uFFFD")
}

func lineAfter(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	if len(line) > contextAfter {
		return detached(line[:contextAfter], "") + "…"
	}
	return detached(line, "\uFFFD")
}

// detached returns part of a text as valid UTF-8, which protobuf requires. It is a copy, so the whole text can be freed.
func detached(part, forInvalid string) string {
	return strings.Clone(strings.ToValidUTF8(part, forInvalid))
}
