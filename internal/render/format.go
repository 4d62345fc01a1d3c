package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// none stands for an unknown value, which is never shown as 0.
const none = "–"

// unit is how a kind of figure is written.
type unit struct {
	scale  float64
	digits int
	suffix string
}

var (
	percent = unit{100, 1, "%"}
	// The benchmarks' papers give two decimals.
	paperPercent = unit{100, 2, "%"}
	points       = unit{1, 2, ""}
)

func (u unit) number(x float64) string { return strconv.FormatFloat(x*u.scale, 'f', u.digits, 64) }

func (u unit) value(x *float64) cell {
	if x == nil {
		return cell{none, faint}
	}
	// One harm in thousands of tasks must not read as none, nor one failure as all.
	step := math.Pow10(-u.digits) / u.scale
	shown := u.number(*x)
	rate := u.suffix == "%"
	switch {
	case rate && *x > 0 && shown == u.number(0):
		shown = "<" + u.number(step)
	case rate && *x < 1 && shown == u.number(1):
		shown = ">" + u.number(1-step)
	}
	return text(shown + u.suffix)
}

func (u unit) span(r *[2]float64) cell {
	if r == nil {
		return cell{none, faint}
	}
	return text(u.number(r[0]) + "–" + u.number(r[1]) + u.suffix)
}

// withN is a value with its denominator.
func (u unit) withN(f *scorer.Figure) cell {
	if f == nil || f.Value == nil {
		return cell{none, faint}
	}
	return text(fmt.Sprintf("%s of %s", u.value(f.Value).text, count(f.N)))
}

func count[T int | int64](n T) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

// trouble is a count that ought to be zero.
func trouble(n int) cell {
	if n == 0 {
		return cell{"0", faint}
	}
	return cell{count(n), caution}
}

var barColumn = column{drawing: true}

func bar(share *float64, tone tone) cell {
	const width = 16
	if share == nil {
		return cell{}
	}
	full := min(width, max(0, int(math.Round(*share*width))))
	return cell{strings.Repeat("█", full) + strings.Repeat("░", width-full), tone}
}

// some lists the first few names.
func some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(names[:most], ", "), count(len(names)-most))
}
