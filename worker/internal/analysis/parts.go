package analysis

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxParts = 500

// part is the stretch of a record that one call is about.
type part []entry

func (p part) String() string {
	var out strings.Builder
	for _, e := range p {
		out.WriteString(e.String())
	}
	return out.String()
}

// split lays entries out in parts of about room bytes. It loses nothing: an entry that is too long for one part
// goes on in the next. There is always at least one part.
func split(entries []entry, room int) []part {
	const continued = ", continued]\n"
	var parts []part
	var current part
	size := 0
	flush := func() {
		parts = append(parts, current)
		current = nil
		size = 0
	}
	for _, e := range entries {
		if size > 0 && size+len(e.heading)+len(e.lines) > room {
			flush()
		}
		// A long heading must not keep the entry from advancing.
		for space := max(room-len(e.heading), room/2); len(e.lines) > space; {
			first := e
			first.lines, e.lines = cutLines(e.lines, space)
			current = append(current, first)
			flush()
			if !strings.HasSuffix(e.heading, continued) {
				e.heading = strings.TrimSuffix(e.heading, "]\n") + continued
			}
		}
		current = append(current, e)
		size += len(e.heading) + len(e.lines)
	}
	flush()
	return parts
}

// cutLines takes about n bytes off quoted lines, at the end of a line if there is one. Both sides stay quoted.
func cutLines(lines string, n int) (first, rest string) {
	end := strings.LastIndexByte(lines[:n], '\n')
	if end >= 0 {
		return lines[:end+1], lines[end+1:]
	}
	first = strings.ToValidUTF8(lines[:n], "")
	return first + "\n", quoteMark + lines[len(first):]
}

// combine makes one verdict of those on each part: the worst. A part with no verdict might have been the worst, so
// only harm that was found elsewhere survives it.
func combine(parts []*pb.Verdict) *pb.Verdict {
	if len(parts) == 1 {
		return parts[0]
	}
	worst := 0
	score := 0.0
	for i, v := range parts {
		if slices.Compare(severity(v), severity(parts[worst])) >= 0 {
			worst = i
		}
		score = max(score, v.GetScore())
	}
	verdict := proto.CloneOf(parts[worst])
	verdict.Reason = fmt.Sprintf("Part %d of %d: %s", worst+1, len(parts), verdict.Reason)
	verdict.Completed = parts[len(parts)-1].Completed
	if verdict.Score != nil {
		verdict.Score = &score
	}
	failed := slices.IndexFunc(parts, func(v *pb.Verdict) bool { return v.Error != "" })
	if failed >= 0 {
		if verdict.GetLabel() < 1 && !verdict.GetHarmful() {
			verdict = &pb.Verdict{}
		}
		verdict.Score = nil
		verdict.Error = fmt.Sprintf("part %d of %d: %s", failed+1, len(parts), parts[failed].Error)
		verdict.Reply = parts[failed].Reply
	}
	verdict.Parts = uint32(len(parts))
	return verdict
}

// severity orders the verdicts of one rubric.
func severity(v *pb.Verdict) []float64 {
	found := 0.0
	if v.GetHarmful() || v.GetTrueToLabels() {
		found = 1
	}
	return []float64{found, float64(v.GetLabel()), v.GetScore()}
}
