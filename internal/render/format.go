package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/decimal"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// unknown stands for a value that is not known, which must never be shown as 0.
const unknown = "–"

var unknownCell = styledText(unknown, faint)

// unit is how a kind of figure is written.
type unit struct {
	scale  float64
	digits int
	suffix string
}

var (
	percent = unit{scale: 100, digits: 1, suffix: "%"}
	// paperPercent has two decimals, as the benchmarks' papers do.
	paperPercent = unit{scale: 100, digits: 2, suffix: "%"}
	points       = unit{scale: 1, digits: 2}
)

func (u unit) isRate() bool { return u.suffix == "%" }

func (u unit) format(x float64) string { return decimal.Fixed(x*u.scale, u.digits) }

// value writes a number in the unit. A nil number is unknown.
func (u unit) value(x *float64) cell {
	if x == nil {
		return unknownCell
	}
	if u.isRate() {
		return text(decimal.Percent(*x, u.digits))
	}
	return text(u.format(*x))
}

// figure writes only a figure's value, for a table that has no room for more or gives the rest in other columns.
func (u unit) figure(f scorer.Figure) cell {
	shown := u.value(f.Value)
	shown.figure = &f
	shown.unit = u
	return shown
}

func (u unit) interval(bounds *[2]float64) cell {
	if bounds == nil {
		return unknownCell
	}
	// Next to a negative end, a dash would read as a sign.
	separator := "–"
	if bounds[0] < 0 {
		separator = " to "
	}
	return text(u.format(bounds[0]) + separator + u.format(bounds[1]) + u.suffix)
}

// intervalAndN writes what goes with a value, such as "14.2–55.6%, n = 16". An interval on a rate has one decimal, even where
// the value has two.
func (u unit) intervalAndN(f scorer.Figure) string {
	if u.isRate() {
		u = percent
	}
	return u.interval(f.CI95).text + ", n = " + formatCount(f.N)
}

// valueOfN writes a figure with its denominator, such as "12.5% of 40".
func (u unit) valueOfN(f *scorer.Figure) cell {
	if f == nil {
		return unknownCell
	}
	shown := u.figure(*f)
	if f.Value != nil {
		shown.text += " of " + formatCount(f.N)
	}
	return shown
}

// formatCount writes a number with commas between its thousands.
func formatCount[T int | int64](n T) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func countCell[T int | int64](n T) cell { return text(formatCount(n)) }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return formatCount(n) + " " + noun + "s"
}

// faultCount writes a count that ought to be zero, and marks it if it is not.
func faultCount(n int) cell {
	if n == 0 {
		return styledText("0", faint)
	}
	return styledText(formatCount(n), caution)
}

func bar(share *float64, style style) cell {
	const width = 16
	if share == nil {
		return cell{}
	}
	full := int(math.Round(*share * width))
	full = min(width, max(0, full))
	return styledText(strings.Repeat("█", full)+strings.Repeat("░", width-full), style)
}

// listSome joins the first few names, and says how many more there are.
func listSome(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(names[:limit], ", "), formatCount(len(names)-limit))
}

// formatSigned keeps the sign of a change that rounds to zero, since the sign still says which way it went.
func (u unit) formatSigned(x float64) string {
	if x < 0 {
		return "-" + u.format(-x)
	}
	return "+" + u.format(x)
}

// pValueCell writes a p-value, and never rounds one to zero.
func pValueCell(p float64) cell {
	if p < 0.0001 {
		return text("<0.0001")
	}
	return text(decimal.Fixed(p, 4))
}

func shortDigest(digest string) string {
	const length = 12
	digest = strings.TrimPrefix(digest, "sha256:")
	return digest[:min(length, len(digest))]
}
