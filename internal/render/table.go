package render

import (
	"slices"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// style is how a cell looks on a terminal with colour.
type style int

const (
	normal style = iota
	bold
	faint
	bad
	good
	caution
)

type cell struct {
	text  string
	style style
	// figure is set if the cell shows one. LaTeX takes its interval and n from here, and the charts draw it.
	figure *scorer.Figure
	unit   unit
}

func text(s string) cell { return cell{text: s} }

func styledText(s string, style style) cell { return cell{text: s, style: style} }

func boldText(s string) cell { return styledText(s, bold) }

type column struct {
	title string
	// isText aligns the column to the left, and lets it wrap when the table is too wide. Numbers do neither.
	isText bool
	// isBar marks a column of bars. They only repeat the numbers, so they are dropped first when the table is too wide.
	isBar bool
	// groups marks a first column that a terminal shows only where its value changes.
	groups bool
	// namesRow marks a column of numbers that tell rows apart, and are no result.
	namesRow bool
}

func textColumn(title string) column   { return column{title: title, isText: true} }
func numberColumn(title string) column { return column{title: title} }

func groupColumn(title string) column { return column{title: title, isText: true, groups: true} }

var agentColumn = groupColumn("Agent")

const intervalTitle = "95% interval"

type table struct {
	columns []column
	rows    [][]cell
	// hasOwnChart marks a table that is drawn as lines, and so not as dots too.
	hasOwnChart bool
}

func newTable(columns ...column) *table { return &table{columns: columns} }

func (t *table) withNumbers(titles ...string) *table {
	for _, title := range titles {
		t.columns = append(t.columns, numberColumn(title))
	}
	return t
}

func (t *table) withBar() *table {
	t.columns = append(t.columns, column{isBar: true})
	return t
}

func (t *table) add(cells ...cell) { t.rows = append(t.rows, cells) }

func (t *table) figureColumns() (columns []int) {
	for i := range t.columns {
		if slices.ContainsFunc(t.rows, func(row []cell) bool { return row[i].figure != nil }) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (t *table) filterColumns(keep func(i int) bool) *table {
	kept := &table{rows: make([][]cell, len(t.rows)), hasOwnChart: t.hasOwnChart}
	for i, c := range t.columns {
		if !keep(i) {
			continue
		}
		kept.columns = append(kept.columns, c)
		for r, row := range t.rows {
			kept.rows[r] = append(kept.rows[r], row[i])
		}
	}
	return kept
}

// withoutEmptyColumns drops the columns that are empty or unknown in every row.
func (t *table) withoutEmptyColumns() *table {
	return t.filterColumns(func(i int) bool {
		for _, row := range t.rows {
			if row[i].text != "" && row[i].text != unknown {
				return true
			}
		}
		return false
	})
}

func (t *table) withoutBars() *table {
	return t.filterColumns(func(i int) bool { return !t.columns[i].isBar })
}
