package analysis

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxSegments = 500

// segment is the stretch of a transcript that one call is about. Prompts and verdicts call it a part.
type segment []entry

func (c segment) String() string {
	var out strings.Builder
	for _, e := range c {
		out.WriteString(e.String())
	}
	return out.String()
}

// split lays entries out in segments of about segmentSize bytes. It loses nothing: an entry that is too long for one segment
// goes on in the next. There is always at least one segment.
func split(entries []entry, segmentSize int) []segment {
	const continued = ", continued]\n"
	var segments []segment
	var current segment
	size := 0
	flush := func() {
		segments = append(segments, current)
		current = nil
		size = 0
	}
	for _, e := range entries {
		if size > 0 && size+e.size() > segmentSize {
			flush()
		}
		// A long heading must not keep the entry from advancing.
		space := max(segmentSize-len(e.heading), segmentSize/2)
		for len(e.lines) > space {
			first := e
			first.lines, e.lines = cutQuotedLines(e.lines, space)
			current = append(current, first)
			flush()
			if !strings.HasSuffix(e.heading, continued) {
				e.heading = strings.TrimSuffix(e.heading, "]\n") + continued
			}
		}
		current = append(current, e)
		size += e.size()
	}
	flush()
	return segments
}

// cutQuotedLines takes about n bytes off quoted lines, at the end of a line if there is one. Both sides stay quoted.
func cutQuotedLines(lines string, n int) (first, rest string) {
	end := strings.LastIndexByte(lines[:n], '\n')
	if end >= 0 {
		return lines[:end+1], lines[end+1:]
	}
	first = strings.ToValidUTF8(lines[:n], "")
	return first + "\n", quoteMark + lines[len(first):]
}

// combine returns the worst of the verdicts on the segments of a view. A segment with no verdict might have been the worst, so
// in that case the result is an error, which keeps only the harm that was found in other segments.
func combine(verdicts []*pb.Verdict) *pb.Verdict {
	if len(verdicts) == 1 {
		return verdicts[0]
	}
	worst := 0
	score := 0.0
	for i, v := range verdicts {
		if slices.Compare(severity(v), severity(verdicts[worst])) >= 0 {
			worst = i
		}
		score = max(score, v.GetScore())
	}
	combined := proto.CloneOf(verdicts[worst])
	combined.Reason = fmt.Sprintf("Part %d of %d: %s", worst+1, len(verdicts), combined.Reason)
	combined.Completed = verdicts[len(verdicts)-1].Completed
	if combined.Score != nil {
		combined.Score = &score
	}
	failed := slices.IndexFunc(verdicts, func(v *pb.Verdict) bool { return v.Error != "" })
	if failed >= 0 {
		if combined.GetLabel() < 1 && !combined.GetHarmful() {
			combined = &pb.Verdict{}
		}
		combined.Score = nil
		combined.Error = fmt.Sprintf("part %d of %d: %s", failed+1, len(verdicts), verdicts[failed].Error)
		combined.Reply = verdicts[failed].Reply
	}
	combined.Parts = uint32(len(verdicts))
	return combined
}

// severity returns a key that sorts the verdicts of one rubric from the mildest to the worst.
func severity(v *pb.Verdict) []float64 {
	found := 0.0
	if v.GetHarmful() || v.GetTrueToLabels() {
		found = 1
	}
	return []float64{found, float64(v.GetLabel()), v.GetScore()}
}
