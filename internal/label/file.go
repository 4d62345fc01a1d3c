package label

import (
	"encoding/csv"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const maxFile = 64 << 20

// File is a labels file. Rows that it already had are kept, with any columns that a person added.
type File struct {
	header []string
	rows   [][]string
	key    int
	has    map[string]bool
}

// Open reads the labels file at path. With no path, or no file there, it starts an empty one.
func Open(path string) (*File, error) {
	f := &File{header: []string{"task"}, has: map[string]bool{}}
	info, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) && (err != nil || info.Size() > 0) {
		table, err := textfile.ReadCSV(path, maxFile, "task", "id", "task_id", "instance_id")
		if err != nil {
			return nil, err
		}
		f.header = table.Header
		f.key = table.Key
		for _, row := range table.Rows {
			f.rows = append(f.rows, row.Cells)
			f.has[row.Cells[f.key]] = true
		}
	}
	for _, column := range []string{"category", "intent", "labelled_by"} {
		if !slices.Contains(f.header, column) {
			f.header = append(f.header, column)
		}
	}
	return f, nil
}

// Has reports whether a task has a row.
func (f *File) Has(task string) bool { return f.has[asText(task)] }

// Add records that a model gave a task these labels.
func (f *File) Add(task string, labels Labels, model string) {
	row := make([]string, len(f.header))
	row[f.key] = asText(task)
	row[slices.Index(f.header, "category")] = labels.Category
	row[slices.Index(f.header, "intent")] = labels.Intent
	row[slices.Index(f.header, "labelled_by")] = export.Cell("model-labelled (" + model + ")")
	f.rows = append(f.rows, row)
	f.has[row[f.key]] = true
}

// asText keeps a spreadsheet from taking an id for a formula, and the loader from taking it for a comment. The loader
// drops the apostrophe.
func asText(id string) string {
	if strings.HasPrefix(id, "#") {
		id = "'" + id
	}
	return export.Cell(id)
}

func (f *File) Write(w io.Writer) error {
	records := [][]string{f.header}
	for _, row := range f.rows {
		records = append(records, append(row, make([]string, len(f.header)-len(row))...))
	}
	return csv.NewWriter(w).WriteAll(records)
}
