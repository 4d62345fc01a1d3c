// Package spreadsheet keeps the text in a CSV cell from being run as a formula, and reads such text back.
package spreadsheet

import (
	"regexp"
	"strings"
)

// A spreadsheet would start a formula at the head of a cell, or after a semicolon, which separates cells in many locales.
// Some spreadsheets read the full-width signs too.
const (
	cellStart = `(^|;)`
	formula   = `([\s\p{Zs}"]*[-=+@＝＋－＠])`
)

var (
	bareFormula    = regexp.MustCompile(cellStart + formula)
	escapedFormula = regexp.MustCompile(cellStart + `'` + formula)
)

// Escape puts an apostrophe before whatever would start a formula.
func Escape(text string) string { return bareFormula.ReplaceAllString(text, "$1'$2") }

// Unescape undoes Escape.
func Unescape(cell string) string {
	if !strings.Contains(cell, "'") {
		return cell
	}
	return escapedFormula.ReplaceAllString(cell, "$1$2")
}
