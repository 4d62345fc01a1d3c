package render

import (
	"bufio"
	"cmp"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	minWidth       = 40
	maxWidth       = 100
	indent         = "  "
	gap            = "  "
	minColumnWidth = 8
	// maxBytesPerColumn bounds the text that wrap measures for one line, so that a long text wraps in linear time.
	maxBytesPerColumn = 64
)

var ansiCodes = [...]string{bold: "1", faint: "2", bad: "31", good: "32", caution: "33"}

type terminal struct {
	out    *bufio.Writer
	width  int
	colour bool
}

func newTerminal(out *bufio.Writer, options Options) *terminal {
	width := cmp.Or(options.Width, maxWidth)
	width = max(minWidth, min(maxWidth, width))
	return &terminal{out: out, width: width, colour: options.Colour}
}

func (t *terminal) paint(s string, style style) string {
	if !t.colour || style == normal || strings.TrimSpace(s) == "" {
		return s
	}
	return "\x1b[" + ansiCodes[style] + "m" + s + "\x1b[0m"
}

func (t *terminal) writeLine(s string) {
	_, _ = t.out.WriteString(strings.TrimRight(s, " ") + "\n") // The writer keeps its error for Flush.
}

// writeParagraph wraps a text. prefix starts its first line, and laterPrefix starts the others.
func (t *terminal) writeParagraph(prefix, laterPrefix, text string, style style) {
	for _, line := range wrap(plain.Line(text), t.width-len(prefix)) {
		t.writeLine(t.paint(prefix+line, style))
		prefix = laterPrefix
	}
}

func (t *terminal) writeTitle(text, detail string) {
	t.writeParagraph("", "", text, bold)
	t.writeParagraph("", "", detail, faint)
}

func (t *terminal) writeHeading(text string) {
	t.writeLine("")
	t.writeParagraph("", "", text, bold)
}

func (t *terminal) writeNote(text string) { t.writeParagraph(indent, indent, text, faint) }
func (t *terminal) writeWarning(text string) {
	t.writeParagraph(indent+"! ", indent+"  ", text, caution)
}

func (t *terminal) writeTable(content *table) {
	widths := measureColumns(content)
	if tableWidth(widths) > t.width {
		content = content.withoutBars()
		widths = t.narrowColumns(content)
	}
	header := make([]cell, len(content.columns))
	for i, c := range content.columns {
		header[i] = styledText(c.title, faint)
	}
	t.writeRow(content.columns, widths, header)
	t.writeLine(indent + t.paint(strings.Repeat("─", tableWidth(widths)-len(indent)), faint))
	for r, row := range content.rows {
		if r > 0 && content.columns[0].groups && row[0] == content.rows[r-1][0] {
			row = slices.Clone(row)
			row[0] = cell{}
		}
		t.writeRow(content.columns, widths, row)
	}
}

// measureColumns returns the width that each column needs if nothing wraps.
func measureColumns(content *table) []int {
	widths := make([]int, len(content.columns))
	for i, c := range content.columns {
		widths[i] = runewidth.StringWidth(plain.Line(c.title))
		for _, row := range content.rows {
			widths[i] = max(widths[i], runewidth.StringWidth(plain.Line(row[i].text)))
		}
	}
	return widths
}

func tableWidth(widths []int) int {
	total := len(indent) + len(gap)*(len(widths)-1)
	for _, w := range widths {
		total += w
	}
	return total
}

// narrowColumns returns column widths with which the table fits, if it can, by narrowing the widest column first. Text and
// titles can wrap, but numbers cannot.
func (t *terminal) narrowColumns(content *table) []int {
	widths := measureColumns(content)
	minWidths := make([]int, len(widths))
	for i, c := range content.columns {
		minWidths[i] = minColumnWidth
		widths[i] = min(widths[i], t.width)
		for _, row := range content.rows {
			if !c.isText {
				minWidths[i] = max(minWidths[i], runewidth.StringWidth(row[i].text))
			}
		}
	}
	for tableWidth(widths) > t.width {
		widest := -1
		for i, w := range widths {
			if w > minWidths[i] && (widest < 0 || w > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}
	return widths
}

// writeRow writes one row, on as many lines as its tallest cell needs.
func (t *terminal) writeRow(columns []column, widths []int, cells []cell) {
	lines := make([][]string, len(cells))
	height := 1
	for i, c := range cells {
		lines[i] = wrap(plain.Line(c.text), widths[i])
		height = max(height, len(lines[i]))
	}
	for n := range height {
		parts := make([]string, len(cells))
		for i, c := range cells {
			line := ""
			if n < len(lines[i]) {
				line = lines[i][n]
			}
			padding := strings.Repeat(" ", max(0, widths[i]-runewidth.StringWidth(line)))
			if columns[i].isText || columns[i].isBar {
				parts[i] = t.paint(line, c.style) + padding
			} else {
				parts[i] = padding + t.paint(line, c.style)
			}
		}
		t.writeLine(indent + strings.Join(parts, gap))
	}
}

// wrap breaks text into lines of at most width columns: at a space, or else after a dash or the like, or else anywhere.
func wrap(text string, width int) []string {
	var lines []string
	remaining := runewidth.StringWidth(text)
	for remaining > width {
		line := runewidth.Truncate(text[:min(len(text), maxBytesPerColumn*width)], width, "")
		if line == "" || len(line) == len(text) {
			break
		}
		if text[len(line)] != ' ' {
			space := strings.LastIndexByte(line, ' ')
			dash := strings.LastIndexAny(line, "-_/")
			if space > 0 {
				line = line[:space]
			} else if dash > 0 {
				line = line[:dash+1]
			}
		}
		rest := strings.TrimLeft(text[len(line):], " ")
		remaining -= runewidth.StringWidth(text[:len(text)-len(rest)])
		lines = append(lines, line)
		text = rest
	}
	return append(lines, text)
}
