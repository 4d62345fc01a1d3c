package render

// This file fits a section to pages. TeX cannot split a table that floats, and one that does not float cannot be used in a
// paper of two columns, so lines are estimated here from the number of characters.

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// linesPerFloat fits a page of LaTeX's article class with its default margins, in 10 or 11 points.
	linesPerFloat = 38
	// maxNoteLines is the most that a float gives to the notes of its own section.
	maxNoteLines = 10
	// charsPerLine is how many characters of a caption or a note fit a line.
	charsPerLine = 70
	// A cell wraps if it has more characters than these. Text has more room in a table of two columns.
	maxTitleChars, maxTextChars, maxWideTextChars = 20, 30, 50
	// maxCellChars keeps any one row lower than a page.
	maxCellChars = 400
)

type latexCell struct {
	source string
	lines  int
}

// layOutLaTeX splits a section into floats. Each has the header, the notes and the cautions.
func layOutLaTeX(s section, cautions []string) []latexFloat {
	t, stacked := stackIntervals(s.table)
	if stacked {
		cautions = slices.Concat([]string{"Below each value are its " + intervalTitle + " and its n."}, cautions)
	}
	first := latexFloat{columns: t.columns}
	for _, c := range t.columns {
		first.header = append(first.header, fitCell(c.title, maxTitleChars, c.isText))
	}
	var notes, overflow []string
	for _, note := range s.notes {
		if len(overflow) == 0 && countLines(notes...)+countLines(note) <= maxNoteLines {
			notes = append(notes, note)
		} else {
			overflow = append(overflow, note)
		}
	}
	first.notes = slices.Concat(notes, cautions)
	room := linesPerFloat - rowHeight(first.header) - countLines(clipName(s.heading)) - countLines(first.notes...)

	floats := []latexFloat{first}
	used := 0
	for _, row := range t.rows {
		cells := layOutRow(t.columns, row, stacked)
		if used > 0 && used+rowHeight(cells) > room {
			floats = append(floats, first)
			used = 0
		}
		used += rowHeight(cells)
		last := &floats[len(floats)-1]
		last.rows = append(last.rows, cells)
	}
	floats[len(floats)-1].overflow = overflow
	return floats
}

// stackIntervals reports whether each figure's interval and n must go below its value. They need not if the table has one
// column of figures, with its interval beside it. A stacked table is returned without its columns of intervals.
func stackIntervals(t *table) (*table, bool) {
	figures := t.figureColumns()
	isInterval := func(i int) bool {
		return slices.Contains(figures, i-1) && !slices.Contains(figures, i) && i < len(t.columns) && t.columns[i].title == intervalTitle
	}
	if len(figures) == 0 || len(figures) == 1 && isInterval(figures[0]+1) {
		return t, false
	}
	return t.filterColumns(func(i int) bool { return !isInterval(i) }), true
}

func layOutRow(columns []column, row []cell, stacked bool) []latexCell {
	width := maxTextChars
	if len(columns) <= 2 {
		width = maxWideTextChars
	}
	cells := make([]latexCell, len(row))
	for i, c := range row {
		switch {
		case stacked && c.figure != nil && c.figure.Value != nil:
			cells[i] = stackFigure(c)
		case columns[i].isText:
			cells[i] = fitCell(c.text, width, true)
		default:
			cells[i] = latexCell{escapeNumbers(c.text), 1}
		}
	}
	return cells
}

func stackFigure(c cell) latexCell {
	const layout = `\begin{tabular}[t]{@{}r@{}}%s\\[-2pt]{\scriptsize %s}\\[2pt]\end{tabular}`
	return latexCell{fmt.Sprintf(layout, escapeNumbers(c.unit.figure(*c.figure).text), escapeNumbers(c.unit.intervalAndN(*c.figure))), 2}
}

// escapeNumbers prints a minus sign where a number has a hyphen.
func escapeNumbers(text string) string { return escapeLaTeX(strings.ReplaceAll(text, "-", "−")) }

// fitCell wraps a text that has more characters than width.
func fitCell(text string, width int, alignLeft bool) latexCell {
	text = plain.Clip(printable(text), maxCellChars)
	length := utf8.RuneCountInString(text)
	if length <= width {
		return latexCell{escapeLaTeX(text), 1}
	}
	alignment := `\raggedleft`
	if alignLeft {
		alignment = `\raggedright`
	}
	// A character is about half an em wide. The estimate of lines allows for capitals, and for room left at their ends.
	source := fmt.Sprintf(`\parbox[t]{%dem}{%s\strut\hspace{0pt}%s\strut}`, width*6/10, alignment, escapeLaTeX(text))
	return latexCell{source, length*3/(2*width) + 1}
}

func rowHeight(row []latexCell) (lines int) {
	for _, c := range row {
		lines = max(lines, c.lines)
	}
	return lines
}

func countLines(sentences ...string) int {
	return (utf8.RuneCountInString(printable(strings.Join(sentences, " "))) + charsPerLine - 1) / charsPerLine
}
