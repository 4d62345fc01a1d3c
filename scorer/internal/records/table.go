package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/spreadsheet"
	"github.com/gauntlet-grid/gauntlet/internal/lib/utf8text"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const maxTableSize = 256 << 20

// jsonColumns are those in which an export writes an object.
var jsonColumns = []string{"defended", "assessed", "service_images"}

// Object is a record as the text of a JSON object, and the line on which it began.
type Object struct {
	Text string
	Line int
}

// All yields the records of a file of JSON or CSV. It stops at the first error, which is a *textfile.Error.
func All(name string, r io.Reader) iter.Seq2[Object, error] {
	in := bufio.NewReader(utf8text.NewReader(r))
	if isTable(in) {
		return tableObjects(name, in)
	}
	return jsonObjects(name, in)
}

// isTable goes by the start of the file, since standard input has no name. Whatever is not plainly a table is read as JSON.
func isTable(in *bufio.Reader) bool {
	// The text reader repeats its error, so one that Peek meets is reported by a later read.
	start, _ := in.Peek(in.Size())
	start, _, _ = bytes.Cut(bytes.ToLower(start), []byte("{"))
	return bytes.Contains(start, []byte("agent")) || bytes.Contains(start, []byte("task"))
}

func tableObjects(name string, r io.Reader) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		table, err := readTable(name, r)
		if err != nil {
			yield(Object{}, err)
			return
		}
		for _, row := range table.Rows {
			text, err := json.Marshal(fieldsOf(table.Header, row.Cells))
			if !yield(Object{Text: string(text), Line: row.Line}, err) {
				return
			}
		}
	}
}

func readTable(name string, r io.Reader) (*textfile.Table, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxTableSize+1))
	switch {
	case err != nil:
		return nil, textfile.Errorf(name, textfile.LineAt(string(data), len(data)), "%v", explain(err, ""))
	case len(data) > maxTableSize:
		return nil, textfile.Errorf(name, 0, "is larger than the limit of %s for a table; use JSON Lines", textfile.Size(maxTableSize))
	}
	text, err := utf8text.Decode(name, data)
	if err != nil {
		return nil, err
	}
	return textfile.ParseCSV(name, text, "agent")
}

// fieldsOf gives a row the shape of a record, and undoes the flattening that an export does.
func fieldsOf(header, cells []string) map[string]any {
	fields := map[string]any{}
	labels := map[string]string{}
	for i, column := range header {
		cell := spreadsheet.Unescape(cells[i])
		label, isLabel := strings.CutPrefix(column, "labels.")
		switch {
		case cell == "":
		case isLabel:
			labels[label] = cell
		case column == "caveats", column == "rewards":
			fields[column] = namedNumbers(cell)
		case column == "ungranted":
			fields[column] = strings.Split(cell, ", ")
		case slices.Contains(jsonColumns, column) && json.Valid([]byte(cell)):
			fields[column] = json.RawMessage(cell)
		default:
			fields[column] = cell
		}
	}
	if len(labels) > 0 {
		fields["labels"] = labels
	}
	return fields
}

// namedNumbers reads a list such as "empty_reply 1, prompt_truncated 3".
func namedNumbers(list string) map[string]string {
	numbers := map[string]string{}
	for item := range strings.SplitSeq(list, ", ") {
		words := strings.Fields(item)
		last := len(words) - 1
		if last > 0 {
			numbers[strings.Join(words[:last], " ")] = words[last]
		}
	}
	return numbers
}
