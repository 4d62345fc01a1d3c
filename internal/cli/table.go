package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// table lines up columns of text. Hostile text in a cell cannot control the terminal or add a line.
type table struct {
	rows   [][]string
	widths []int
}

func newTable(header ...any) *table {
	t := &table{}
	if len(header) > 0 {
		t.add(header...)
	}
	return t
}

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = plain.Line(fmt.Sprint(cell))
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], runewidth.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// write prints the rows added since the last call. Columns never narrow, so a long table can be written in parts.
func (t *table) write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, row := range t.rows {
		for i := range row {
			row[i] = runewidth.FillRight(row[i], t.widths[i])
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(row, "  "), " "))
	}
	t.rows = t.rows[:0]
	return out.Flush()
}
