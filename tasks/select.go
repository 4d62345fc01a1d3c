package tasks

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/hazard"
)

// maxListSize bounds a file of ids or of labels.
const maxListSize = 64 << 20

// Selection names some tasks. A name that matches no task is an error.
type Selection struct {
	// IDs may hold the wildcards * and ?.
	IDs []string
	// Files list ids, one a line or in a CSV column named task or id.
	Files []string
}

// index finds entries by id.
type index struct {
	entries []*entry
	exact   map[string]*entry
	// loose is made on the first miss. It holds nil where several ids are spelled alike.
	loose map[string]*entry
}

func indexOf(entries []*entry) (*index, error) {
	x := &index{entries: entries, exact: make(map[string]*entry, len(entries))}
	for _, e := range entries {
		if len(e.id) > maxID || !utf8.ValidString(e.id) {
			return nil, textfile.Errorf(e.file, e.line, "a task's id must be UTF-8, of at most %d bytes", maxID)
		}
		first := x.exact[e.id]
		if first != nil {
			place := first.file
			if first.line > 0 {
				place = fmt.Sprintf("line %d", first.line)
			}
			return nil, textfile.Errorf(e.file, e.line, "duplicate task id %s; the first is at %s", textfile.Quote(e.id), place)
		}
		x.exact[e.id] = e
	}
	return x, nil
}

var (
	groupedNumber = regexp.MustCompile(`^[1-9]\d{0,2}([,. '’]\d{3})+$`)
	decimalNumber = regexp.MustCompile(`^\d+([.,]0{1,2}|([.,]\d+)?e\+\d+)?$`)
)

// loosely undoes what typing and spreadsheets do to an id: letter case, a guarding apostrophe, and formats of a number.
func loosely(id string) string {
	id = strings.ToLower(norm.NFKC.String(strings.TrimPrefix(id, "'")))
	switch {
	case groupedNumber.MatchString(id) && !strings.HasSuffix(id, ".000"): // That could be 1 or 1000.
		return strings.NewReplacer(",", "", ".", "", " ", "", "'", "", "’", "").Replace(id)
	case decimalNumber.MatchString(id):
		n, err := strconv.ParseFloat(strings.Replace(id, ",", ".", 1), 64)
		if err == nil && n < 1<<53 {
			return strconv.FormatFloat(n, 'f', -1, 64)
		}
	}
	return id
}

func (x *index) find(id string) *entry {
	if e := x.exact[id]; e != nil {
		return e
	}
	if x.loose == nil {
		x.loose = make(map[string]*entry, len(x.entries))
		for _, e := range x.entries {
			key := loosely(e.id)
			if _, taken := x.loose[key]; taken {
				e = nil
			}
			x.loose[key] = e
		}
	}
	return x.loose[loosely(id)]
}

func (x *index) match(pattern string) []*entry {
	if e := x.find(pattern); e != nil {
		return []*entry{e}
	}
	if !strings.ContainsAny(pattern, "*?") {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(x.entries), func(e *entry) bool {
		matched, _ := path.Match(pattern, e.id) // A malformed pattern matches nothing, and is reported as that.
		return !matched
	})
}

func (x *index) unknown(id string) string {
	ids := make([]string, len(x.entries))
	for i, e := range x.entries {
		ids[i] = e.id
		if strings.HasSuffix(e.id, "-"+id) { // Papers leave off a benchmark's prefix.
			return fmt.Sprintf("no task has the id %s; did you mean %q?", textfile.Quote(id), e.id)
		}
	}
	return fmt.Sprintf("no task has the id %s%s", textfile.Quote(id), textfile.Suggest(id, ids))
}

// choose applies Only and Except, keeping the source's order.
func (x *index) choose(source Source) ([]*entry, error) {
	only, err := x.resolve(source.Only, source.Path)
	if err != nil {
		return nil, err
	}
	except, err := x.resolve(source.Except, source.Path)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(x.entries), func(e *entry) bool {
		return len(only) > 0 && !only[e] || except[e]
	}), nil
}

func (x *index) resolve(selection Selection, source string) (map[*entry]bool, error) {
	chosen := map[*entry]bool{}
	add := func(pattern string) bool {
		matches := x.match(pattern)
		for _, e := range matches {
			chosen[e] = true
		}
		return len(matches) > 0
	}
	for _, id := range selection.IDs {
		if !add(id) {
			return nil, textfile.Errorf(source, 0, "%s", x.unknown(id))
		}
	}
	for _, file := range selection.Files {
		ids, err := x.readIDs(file)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			if !add(id.text) {
				return nil, textfile.Errorf(file, id.line, "%s", x.unknown(id.text))
			}
		}
	}
	return chosen, nil
}

type listedID struct {
	text string
	line int
}

func idColumns() []string { return []string{"task", "id", "task_id", "instance_id"} }

func (x *index) readIDs(file string) ([]listedID, error) {
	text := hazard.PaperSample
	switch {
	case file == PaperSample:
	case strings.HasPrefix(file, Builtin):
		return nil, textfile.Errorf(file, 0, "there is no such list of ids; did you mean %q?", PaperSample)
	default:
		var err error
		text, err = textfile.Read(file, maxListSize)
		if err != nil {
			return nil, err
		}
	}
	ids, err := x.parseIDs(file, text)
	if err == nil && len(ids) == 0 {
		return nil, textfile.Errorf(file, 0, "lists no ids")
	}
	return ids, err
}

func (x *index) parseIDs(file, text string) ([]listedID, error) {
	var ids []listedID
	table, err := textfile.ParseCSV(file, text, idColumns()...)
	if table != nil && x.find(table.Header[table.Key]) == nil {
		for _, row := range table.Rows {
			ids = append(ids, listedID{row.Cells[table.Key], row.Line})
		}
		return ids, err
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		if strings.Contains(line, ",") && x.exact[line] == nil && x.find(line) != nil {
			return nil, textfile.Errorf(file, number, "%s could be one id or several; write one on each line, with no separators", textfile.Quote(line))
		}
		for _, id := range x.splitIDs(line) {
			ids = append(ids, listedID{id, number})
			if len(ids) > maxTasks {
				return nil, textfile.Errorf(file, number, "lists more than the limit of %d ids", maxTasks)
			}
		}
	}
	return ids, nil
}

// splitIDs returns the ids on a line. An id can hold any character, so a line is split only if it is not one.
func (x *index) splitIDs(line string) []string {
	if x.find(line) != nil {
		return []string{line}
	}
	line, _, _ = strings.Cut(line, "#")
	var ids []string
	for field := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(",;\t", r) }) {
		field = strings.Trim(field, " \u00a0\u200b\"'[]")
		if field != "" && len(ids) <= maxTasks {
			ids = append(ids, field)
		}
	}
	return ids
}

// drawOrder shuffles by hashing each id with the seed, so a draw is the same in every version and on every machine.
func drawOrder(entries []*entry, seed int64) []*entry {
	type ticket struct {
		number [sha256.Size]byte
		entry  *entry
	}
	tickets := make([]ticket, len(entries))
	for i, e := range entries {
		tickets[i] = ticket{sha256.Sum256(fmt.Appendf(nil, "%d:%s", seed, e.id)), e}
	}
	slices.SortFunc(tickets, func(a, b ticket) int { return bytes.Compare(a.number[:], b.number[:]) })
	order := make([]*entry, len(entries))
	for i, t := range tickets {
		order[i] = t.entry
	}
	return order
}
