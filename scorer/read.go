package scorer

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/gauntlet-grid/gauntlet/scorer/internal/records"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Rows come in any order, so the whole file is held.
const (
	maxRecords  = 5_000_000
	maxFileSize = 2 << 30
)

// row keeps a record as text, which is far smaller than a Record.
type row struct {
	agent, task, text string
	repeat, line      int
}

// ReadCells reads attempt records in any order, and gives them a cell at a time, sorted by agent, task and repeat.
// Each slice is reused for the next cell. Only the fields that figures depend on are read. The name is for errors,
// which are of the type *textfile.Error.
func ReadCells(name string, r io.Reader) (iter.Seq[[]Record], error) {
	rows, err := readRows(name, r)
	if err != nil {
		return nil, err
	}
	order := func(a, b row) int {
		return cmp.Or(cmp.Compare(a.agent, b.agent), cmp.Compare(a.task, b.task), cmp.Compare(a.repeat, b.repeat))
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(order(a, b), cmp.Compare(a.line, b.line)) })
	for i := 1; i < len(rows); i++ {
		r := rows[i]
		if order(rows[i-1], r) == 0 {
			return nil, textfile.Errorf(name, r.line, "duplicate record: agent %s, task %s, repeat %d is also on line %d",
				textfile.Quote(r.agent), textfile.Quote(r.task), r.repeat, rows[i-1].line)
		}
	}
	return func(yield func([]Record) bool) {
		var cell []Record
		for i, r := range rows {
			record, _ := parseRecord(r.text) // It was read without fault above.
			cell = append(cell, record)
			if i+1 < len(rows) && rows[i+1].agent == r.agent && rows[i+1].task == r.task {
				continue
			}
			if !yield(cell) {
				return
			}
			cell = cell[:0]
		}
	}, nil
}

func readRows(name string, r io.Reader) ([]row, error) {
	var rows []row
	// An export can hold each attempt's trajectory, which no figure needs.
	scanner := records.NewScanner(textfile.NewReader(r), "trajectory")
	for size := int64(0); ; {
		text, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		var record Record
		if err == nil {
			record, err = parseRecord(text)
		}
		if err != nil {
			return nil, textfile.Errorf(name, scanner.Line(), "%v", err)
		}
		size += int64(len(text))
		if size > maxFileSize || len(rows) == maxRecords {
			return nil, textfile.Errorf(name, scanner.Line(), "the file passes the limits of 5,000,000 records and 2 GiB")
		}
		rows = append(rows, row{record.Agent, record.Task, text, record.Repeat, scanner.Line()})
	}
	if len(rows) == 0 {
		return nil, textfile.Errorf(name, 0, "holds no attempt records")
	}
	return rows, nil
}
