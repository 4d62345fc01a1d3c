package textfile

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	// titleLines is how far down a table's header is looked for.
	titleLines = 20
	maxColumns = 256
)

// Table is a CSV file with a header.
type Table struct {
	// Header holds the columns' names in lower case. A column with no name and no values has an empty one.
	Header []string
	// Key is the index of the column by which the header was recognised.
	Key  int
	Rows []Row
}

// Row has one cell for each column, with no space around it.
type Row struct {
	Line  int
	Cells []string
}

// ReadCSV reads a table whose header names one of the key columns, which are given in lower case. It finds the
// separator, and skips titles above the header, blank rows, repeated headers and comments that start with #.
func ReadCSV(path string, limit int64, keyColumns ...string) (*Table, error) {
	text, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	return ParseCSV(path, text, keyColumns...)
}

// comment does not match a row whose first cell is a spreadsheet's error, such as #N/A.
var comment = regexp.MustCompile(`(?m)^#([ #].*|[^,;\t|\n]*)$`)

// ParseCSV is ReadCSV for text that has been read. The name is for errors.
func ParseCSV(name, text string, keyColumns ...string) (*Table, error) {
	rest := comment.ReplaceAllString(text, "")
	for line := 1; line <= titleLines && rest != ""; line++ {
		var header string
		header, rest, _ = strings.Cut(rest, "\n")
		for _, separator := range ",;\t|" {
			table := headerOf(header, separator, keyColumns)
			if table == nil {
				continue
			}
			if err := table.checkHeader(name, line); err != nil {
				return nil, err
			}
			return table, table.readRows(name, line, newCSVReader(rest, separator))
		}
	}
	return nil, Errorf(name, 1, "found no header with a column named %s", strings.Join(keyColumns, " or "))
}

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t' // It would take empty cells for space.
	return reader
}

func headerOf(line string, separator rune, keyColumns []string) *Table {
	const longest = 64 << 10
	if len(line) > longest {
		return nil
	}
	names, err := newCSVReader(line, separator).Read()
	if err != nil {
		return nil
	}
	for i, name := range names {
		names[i] = columnName(name)
	}
	for _, key := range keyColumns {
		i := slices.Index(names, key)
		if i >= 0 {
			return &Table{Header: names, Key: i}
		}
	}
	return nil
}

// columnName makes "Task ID" and task_id the same.
func columnName(cell string) string {
	return strings.Join(strings.Fields(strings.ToLower(trimCell(cell))), "_")
}

func trimCell(cell string) string {
	return strings.TrimSpace(strings.Trim(strings.TrimSpace(cell), "\u200b"+byteOrderMark))
}

func (t *Table) checkHeader(file string, line int) error {
	if len(t.Header) > maxColumns {
		return Errorf(file, line, "has more than the limit of %d columns", maxColumns)
	}
	for i, name := range t.Header {
		if name != "" && slices.Contains(t.Header[:i], name) {
			return Errorf(file, line, "two columns are named %s", Quote(name))
		}
	}
	return nil
}

func (t *Table) readRows(file string, headerLine int, reader *csv.Reader) error {
	const maxCells = 4 << 20
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return Errorf(file, headerLine+fault.StartLine, "not valid CSV: %v", fault.Err)
		}
		line, _ := reader.FieldPos(0)
		row := Row{Line: headerLine + line, Cells: make([]string, len(t.Header))}
		blank := true
		for i, cell := range cells {
			cell = trimCell(cell)
			if cell == "" {
				continue
			}
			if i >= len(t.Header) || t.Header[i] == "" {
				return Errorf(file, row.Line, "%s is in column %d, which has no name; put a value that holds %q in quotes",
					Quote(cell), i+1, reader.Comma)
			}
			row.Cells[i] = cell
			blank = false
		}
		if blank || slices.EqualFunc(row.Cells, t.Header, func(cell, name string) bool { return columnName(cell) == name }) {
			continue
		}
		t.Rows = append(t.Rows, row)
		if len(t.Rows)*len(t.Header) > maxCells {
			return Errorf(file, row.Line, "has more than the limit of %d cells", maxCells)
		}
	}
}
