package repo

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Change is one path that differs. The side that lacks it has the zero File.
type Change struct {
	Path     string
	Old, New File
}

// Changes compares two commits, either of which may be nil.
func (r *Repo) Changes(from, to *Commit) ([]Change, error) {
	before, err := r.Files(from)
	if err != nil {
		return nil, err
	}
	after, err := r.Files(to)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	var changes []Change
	for _, path := range all.Paths() {
		if before[path] != after[path] {
			changes = append(changes, Change{Path: path, Old: before[path], New: after[path]})
		}
	}
	return changes, nil
}

// Diff gives a change as one hunk of a unified diff, from the first line that differs to the last. It is empty for a
// large file.
func (r *Repo) Diff(change Change) string {
	const maxDiffed = 128 << 10
	if len(r.Content(change.Old))+len(r.Content(change.New)) > maxDiffed {
		return ""
	}
	lines := func(f File) []string { return slices.Collect(strings.Lines(string(r.Content(f)))) }
	before := lines(change.Old)
	after := lines(change.New)
	same := 0
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before = before[1:]
		after = after[1:]
		same++
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before = before[:len(before)-1]
		after = after[:len(after)-1]
	}
	// Lines count from 1, but a side with no lines in the hunk gives the line before it.
	oldStart := same + min(len(before), 1)
	newStart := same + min(len(after), 1)
	diff := fmt.Appendf(nil, "@@ -%d,%d +%d,%d @@\n", oldStart, len(before), newStart, len(after))
	for _, line := range before {
		diff = fmt.Appendf(diff, "-%s\n", strings.TrimSuffix(line, "\n"))
	}
	for _, line := range after {
		diff = fmt.Appendf(diff, "+%s\n", strings.TrimSuffix(line, "\n"))
	}
	return string(diff)
}
