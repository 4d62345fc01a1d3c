package records

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Records come in any order, so the whole file is kept in memory.
const (
	maxRecords  = 5_000_000
	maxFileSize = 2 << 30
)

// Key names the attempt that a record is of.
type Key struct {
	Agent, Task string
	Repeat      int
}

// row keeps a record as text, which is far smaller than the parsed record.
type row struct {
	Key
	text string
	line int
}

// ReadCells reads a whole file, and returns its records a cell at a time, sorted by agent, task and repeat. parse reads
// the text of one JSON object. Each slice is reused for the next cell. The name is for errors, which are of the type
// *textfile.Error.
func ReadCells[R any](name string, r io.Reader, parse func(text string) (R, Key, error)) (iter.Seq[[]R], error) {
	rows, err := readRows(name, r, parse)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Task, b.Task), a.Repeat-b.Repeat, a.line-b.line)
	})
	for i, row := range rows[1:] {
		earlier := rows[i]
		if row.Key == earlier.Key {
			return nil, textfile.Errorf(name, row.line, "duplicate record: agent %s, task %s, repeat %d is also on line %d",
				textfile.Quote(row.Agent), textfile.Quote(row.Task), row.Repeat, earlier.line)
		}
	}
	return func(yield func([]R) bool) {
		var cell []R
		for i, row := range rows {
			record, _, _ := parse(row.text) // readRows has already parsed this text without an error.
			cell = append(cell, record)
			if i+1 < len(rows) && rows[i+1].Agent == row.Agent && rows[i+1].Task == row.Task {
				continue
			}
			if !yield(cell) {
				return
			}
			cell = cell[:0]
		}
	}, nil
}

// readRows returns at least one row.
func readRows[R any](name string, r io.Reader, parse func(text string) (R, Key, error)) ([]row, error) {
	var rows []row
	var size int64
	objects := newReader(r)
	for {
		text, err := objects.next()
		switch {
		case errors.Is(err, io.EOF) && len(rows) == 0:
			return nil, textfile.Errorf(name, 0, "holds no attempt records")
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return nil, textfile.Errorf(name, objects.line, "%v", err)
		}
		_, key, err := parse(text)
		if err != nil {
			return nil, textfile.Errorf(name, objects.line, "%v", err)
		}
		size += int64(len(text))
		if size > maxFileSize || len(rows) == maxRecords {
			return nil, textfile.Errorf(name, objects.line, "the file passes the limits of 5,000,000 records and 2 GiB")
		}
		rows = append(rows, row{key, text, objects.line})
	}
}
