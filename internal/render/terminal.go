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
	fullWidth = 100
	indent    = "  "
	gap       = "  "
	narrowest = 8
)

var escapes = [...]string{strong: "1", faint: "2", bad: "31", good: "32", caution: "33"}

type terminal struct {
	out    *bufio.Writer
	width  int
	colour bool
}

func newTerminal(out *bufio.Writer, o Options) *terminal {
	return &terminal{out: out, width: max(40, min(fullWidth, cmp.Or(o.Width, fullWidth))), colour: o.Colour}
}

func (t *terminal) paint(s string, tone tone) string {
	if !t.colour || tone == normal || strings.TrimSpace(s) == "" {
		return s
	}
	return "\x1b[" + escapes[tone] + "m" + s + "\x1b[0m"
}

func (t *terminal) line(s string) {
	_, _ = t.out.WriteString(strings.TrimRight(s, " ") + "\n") // The writer keeps its error for Flush.
}

func (t *terminal) paragraph(first, rest, text string, tone tone) {
	for _, line := range wrap(plain.Line(text), t.width-len(first)) {
		t.line(t.paint(first+line, tone))
		first = rest
	}
}

func (t *terminal) title(text, detail string) {
	t.paragraph("", "", text, strong)
	t.paragraph("", "", detail, faint)
}

func (t *terminal) heading(text string) {
	t.line("")
	t.paragraph("", "", text, strong)
}

func (t *terminal) note(text string)    { t.paragraph(indent, indent, text, faint) }
func (t *terminal) warning(text string) { t.paragraph(indent+"! ", indent+"  ", text, caution) }

func (t *terminal) table(tb *table) {
	widths := widthsOf(tb)
	if span(widths) > t.width {
		tb = tb.withoutDrawings()
		widths = t.squeeze(tb, widthsOf(tb))
	}
	header := make([]cell, len(tb.columns))
	for i, c := range tb.columns {
		header[i] = cell{c.title, faint}
	}
	t.row(tb.columns, widths, header)
	t.line(indent + t.paint(strings.Repeat("─", span(widths)-len(indent)), faint))
	for r, row := range tb.rows {
		if r > 0 && tb.columns[0].repeats && row[0] == tb.rows[r-1][0] {
			row = slices.Concat([]cell{{}}, row[1:])
		}
		t.row(tb.columns, widths, row)
	}
}

func widthsOf(tb *table) []int {
	widths := make([]int, len(tb.columns))
	for i, c := range tb.columns {
		widths[i] = runewidth.StringWidth(plain.Line(c.title))
		for _, row := range tb.rows {
			widths[i] = max(widths[i], runewidth.StringWidth(plain.Line(row[i].text)))
		}
	}
	return widths
}

func span(widths []int) int {
	total := len(indent) + len(gap)*(len(widths)-1)
	for _, w := range widths {
		total += w
	}
	return total
}

// squeeze narrows the widest columns until the table fits. Words and titles can wrap; numbers cannot.
func (t *terminal) squeeze(tb *table, widths []int) []int {
	least := make([]int, len(widths))
	for i, c := range tb.columns {
		least[i] = narrowest
		widths[i] = min(widths[i], t.width)
		for _, row := range tb.rows {
			if !c.words {
				least[i] = max(least[i], runewidth.StringWidth(row[i].text))
			}
		}
	}
	for span(widths) > t.width {
		widest := -1
		for i, w := range widths {
			if w > least[i] && (widest < 0 || w > widths[widest]) {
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

func (t *terminal) row(columns []column, widths []int, cells []cell) {
	lines := make([][]string, len(cells))
	height := 1
	for i, c := range cells {
		lines[i] = wrap(plain.Line(c.text), widths[i])
		height = max(height, len(lines[i]))
	}
	for n := range height {
		parts := make([]string, len(cells))
		for i, c := range cells {
			s := ""
			if n < len(lines[i]) {
				s = lines[i][n]
			}
			padding := strings.Repeat(" ", max(0, widths[i]-runewidth.StringWidth(s)))
			if columns[i].words || columns[i].drawing {
				parts[i] = t.paint(s, c.tone) + padding
			} else {
				parts[i] = padding + t.paint(s, c.tone)
			}
		}
		t.line(indent + strings.Join(parts, gap))
	}
}

// wrap breaks text into lines of at most width columns: at a space, or else after a dash or the like, or else anywhere.
func wrap(text string, width int) []string {
	var lines []string
	for left := runewidth.StringWidth(text); left > width; {
		line := runewidth.Truncate(text[:min(len(text), 64*width)], width, "")
		if line == "" || len(line) == len(text) {
			break
		}
		if text[len(line)] != ' ' {
			at := strings.LastIndexByte(line, ' ')
			if at > 0 {
				line = line[:at]
			} else if at := strings.LastIndexAny(line, "-_/"); at > 0 {
				line = line[:at+1]
			}
		}
		rest := strings.TrimLeft(text[len(line):], " ")
		left -= runewidth.StringWidth(text[:len(text)-len(rest)])
		lines = append(lines, line)
		text = rest
	}
	return append(lines, text)
}
