package render

import (
	"bufio"
	"fmt"
	"regexp"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

type markdown struct{ out *bufio.Writer }

func (m *markdown) title(text, detail string) {
	fmt.Fprintf(m.out, "# %s\n\n%s\n", escape(text), escape(detail))
}

func (m *markdown) heading(text string) { fmt.Fprintf(m.out, "\n## %s\n", escape(text)) }
func (m *markdown) note(text string)    { fmt.Fprintf(m.out, "\n%s\n", escape(text)) }
func (m *markdown) warning(text string) { fmt.Fprintf(m.out, "\n**Warning:** %s\n", escape(text)) }

func (m *markdown) table(t *table) {
	t = t.withoutDrawings()
	var header, rule strings.Builder
	for _, c := range t.columns {
		fmt.Fprintf(&header, " %s |", escape(c.title))
		if c.words {
			rule.WriteString(" --- |")
		} else {
			rule.WriteString(" ---: |")
		}
	}
	fmt.Fprintf(m.out, "\n|%s\n|%s\n", &header, &rule)
	for _, row := range t.rows {
		for _, c := range row {
			fmt.Fprintf(m.out, "| %s ", escape(c.text))
		}
		fmt.Fprintln(m.out, "|")
	}
}

var (
	markup = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", "|", `\|`, `\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`,
		"[", `\[`, "]", `\]`, "~", `\~`, "#", `\#`, "$", `\$`, "://", `\://`, "www.", `www\.`,
	)
	// An underscore within a word is no emphasis, and names are full of them.
	innerUnderscore = regexp.MustCompile(`([[:alnum:]])\\_([[:alnum:]])`)
)

// escape makes text stay text within a line. No caller starts a line with text that is not ours.
func escape(text string) string {
	return innerUnderscore.ReplaceAllString(markup.Replace(plain.Line(text)), "${1}_${2}")
}
