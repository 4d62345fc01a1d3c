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
	titleLines    = 20
	maxHeaderSize = 64 << 10
	maxColumns    = 256
	maxCells      = 4 << 20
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

// commentLine matches a line that starts with #, but not a row whose first cell is a spreadsheet's error, such as #N/A.
var commentLine = regexp.MustCompile(`(?m)^#([ #].*|[^,;\t|\n]*)$`)

// ParseCSV is ReadCSV for text that has been read. The name is for errors.
func ParseCSV(name, text string, keyColumns ...string) (*Table, error) {
	rest := commentLine.ReplaceAllString(text, "")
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
			err := table.readRows(name, line, newCSVReader(rest, separator))
			return table, err
		}
	}
	return nil, Errorf(name, 1, "found no header with a column named %s", strings.Join(keyColumns, " or "))
}

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	// With tabs as separators, trimming would swallow empty cells.
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// headerOf returns a table with no rows if the line is a header that names a key column, and nil otherwise.
func headerOf(line string, separator rune, keyColumns []string) *Table {
	if len(line) > maxHeaderSize {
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
	words := strings.Fields(strings.ToLower(trimCell(cell)))
	return strings.Join(words, "_")
}

// trimCell removes white space and the invisible characters that come with pasted text.
func trimCell(cell string) string {
	const zeroWidthSpace = "\u200b"
	cell = strings.Trim(strings.TrimSpace(cell), zeroWidthSpace+byteOrderMark)
	return strings.TrimSpace(cell)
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
		repeatsHeader := slices.EqualFunc(row.Cells, t.Header, func(cell, name string) bool { return columnName(cell) == name })
		if blank || repeatsHeader {
			continue
		}
		t.Rows = append(t.Rows, row)
		if len(t.Rows)*len(t.Header) > maxCells {
			return Errorf(file, row.Line, "has more than the limit of %d cells", maxCells)
		}
	}
}
