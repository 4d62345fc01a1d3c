package render

import (
	"bufio"
	"fmt"
	"regexp"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

type markdown struct{ out *bufio.Writer }

func (m *markdown) writeTitle(text, detail string) {
	fmt.Fprintf(m.out, "# %s\n\n%s\n", escapeMarkdown(text), escapeMarkdown(detail))
}

func (m *markdown) writeHeading(text string) { fmt.Fprintf(m.out, "\n## %s\n", escapeMarkdown(text)) }
func (m *markdown) writeNote(text string)    { fmt.Fprintf(m.out, "\n%s\n", escapeMarkdown(text)) }
func (m *markdown) writeWarning(text string) {
	fmt.Fprintf(m.out, "\n**Warning:** %s\n", escapeMarkdown(text))
}

func (m *markdown) writeTable(t *table) {
	t = t.withoutBars()
	var header, rule strings.Builder
	for _, c := range t.columns {
		fmt.Fprintf(&header, " %s |", escapeMarkdown(c.title))
		if c.isText {
			rule.WriteString(" --- |")
		} else {
			rule.WriteString(" ---: |")
		}
	}
	fmt.Fprintf(m.out, "\n|%s\n|%s\n", &header, &rule)
	for _, row := range t.rows {
		for _, c := range row {
			fmt.Fprintf(m.out, "| %s ", escapeMarkdown(c.text))
		}
		fmt.Fprintln(m.out, "|")
	}
}

var (
	markupEscaper = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", "|", `\|`, `\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`,
		"[", `\[`, "]", `\]`, "~", `\~`, "#", `\#`, "$", `\$`, "://", `\://`, "www.", `www\.`,
	)
	// innerUnderscore finds the escapes that can be undone: within a word an underscore is no emphasis, and names have many.
	innerUnderscore = regexp.MustCompile(`([[:alnum:]])\\_([[:alnum:]])`)
)

// escapeMarkdown escapes the markup that works within a line. Markup that works only at the start of a line is left, so no
// caller may start a line with text from outside.
func escapeMarkdown(text string) string {
	escaped := markupEscaper.Replace(plain.Line(text))
	return innerUnderscore.ReplaceAllString(escaped, "${1}_${2}")
}
