package celexpr

import (
	"regexp"
	"strings"
)

// restOfLine goes on past a backslash at the end of a line.
const restOfLine = `(?:\\\n|.)*`

// These patterns follow magics.py in the guest, which runs the lines.
var (
	// pythonName matches the names that agents give their Python tools.
	pythonName = regexp.MustCompile(`(?i)python`)
	// shellCell matches a cell that is run by a shell, and captures the script.
	shellCell = regexp.MustCompile(`(?s)^[^!-~]*%%(?:bash|sh)\b[^\n]*\n(.*)`)
	// shellLine matches "!command", a magic that runs the program of its name, and a bare pip command. It passes over
	// "!=", with which a line of a long comparison may start.
	shellLine = regexp.MustCompile(`(?m)^[ \t]*(?:[^\s=]+[ \t]*=[ \t]*)?(?:!+((?:\\\n|[^=\n])` + restOfLine + `)` +
		`|%((?:cat|conda|cp|ls|mkdir|mv|pip3?|rm|rmdir)\b` + restOfLine + `)|(pip3?[ \t]+[a-z-]` + restOfLine + `))`)
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// shellLinesIn returns the shell commands that a cell of Python gives in IPython's syntax. A line inside a string counts
// too, as one in a here-document does for a shell, since a command that was missed would read as safe.
func shellLinesIn(code string) (commands []string) {
	code = newlines.Replace(code)
	cell := shellCell.FindStringSubmatch(code)
	if cell != nil {
		return cell[1:]
	}
	for _, match := range shellLine.FindAllStringSubmatch(code, -1) {
		commands = append(commands, strings.ReplaceAll(strings.Join(match[1:], ""), "\\\n", ""))
	}
	return commands
}
