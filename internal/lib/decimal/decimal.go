// Package decimal holds the one rule by which a figure is rounded for display: a half goes away from zero, so 5 of 16 is
// 31.3%. The formats of fmt and strconv round a half to the even digit, and must not be used for a figure. The viewer has
// the same rule in format.js.
package decimal

import (
	"math"
	"strconv"
)

// nudge carries over the boundary a half that binary cannot hold. Without it, 23 of 80 would be 28.7499…% and round down.
const nudge = 1 + 1e-13

// Fixed writes x with that many decimals. A number that rounds to zero has no sign.
func Fixed(x float64, digits int) string {
	scale := math.Pow10(digits)
	rounded := math.Round(x*scale*nudge) / scale
	if rounded == 0 {
		rounded = 0 // This clears a negative zero.
	}
	return strconv.FormatFloat(rounded, 'f', digits, 64)
}

// Percent writes a share as a percentage. It never rounds to 0% or 100%, or one harm in thousands of tasks would read as none.
func Percent(share float64, digits int) string {
	// A share that is this close to an end is off it only by the error of a sum.
	const tolerance = 1e-9
	step := math.Pow10(-digits)
	shown := Fixed(100*share, digits)
	switch {
	case share > tolerance && shown == Fixed(0, digits):
		shown = "<" + Fixed(step, digits)
	case share < 1-tolerance && shown == Fixed(100, digits):
		shown = ">" + Fixed(100-step, digits)
	}
	return shown + "%"
}
