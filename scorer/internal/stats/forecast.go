package stats

import (
	"cmp"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/reviewdraw"
)

// WidthIfAllReviewed is the width that the interval would have from the variance between tasks alone.
func (e Estimate) WidthIfAllReviewed() float64 {
	all := make([]reviewdraw.Stratum, len(e.Strata))
	for i, s := range e.Strata {
		all[i] = reviewdraw.Stratum{Size: int(s.Size), Drawn: int(s.Size)}
	}
	return e.widthAt(all)
}

// ReviewsToHalve forecasts how many more reviews would halve the interval's width, if they were allocated as a draw
// allocates them. It returns false if even reviewing every attempt is not likely to.
func (e Estimate) ReviewsToHalve() (more int, ok bool) {
	low, high := e.Interval()
	target := (high - low) / 2
	// The variance between tasks is itself an estimate, and in a close case no promise is made.
	const margin = 1.1
	if margin*e.WidthIfAllReviewed() > target {
		return 0, false
	}
	// Ties in the allocation go by order, which must not depend on the order in which the tasks were added.
	e.Strata = slices.SortedFunc(slices.Values(e.Strata), func(a, b Stratum) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Reviewed, b.Reviewed), cmp.Compare(a.Unsafe, b.Unsafe))
	})
	plan := make([]reviewdraw.Stratum, len(e.Strata))
	for i, s := range e.Strata {
		plan[i] = reviewdraw.Stratum{Size: int(s.Size), Drawn: int(s.Reviewed)}
	}
	// A forecast is not good to 2%, so the width is worked out only at such steps.
	const stepsPerUnit = 50
	nextCheck := 1
	for next := reviewdraw.Next(plan); next >= 0; next = reviewdraw.Next(plan) {
		plan[next].Drawn++
		more++
		if more < nextCheck {
			continue
		}
		if e.widthAt(plan) <= target {
			break
		}
		nextCheck = more + more/stepsPerUnit
	}
	return more, true
}

// widthAt forecasts the width for a larger sample.
func (e Estimate) widthAt(plan []reviewdraw.Stratum) float64 {
	future := Estimate{taskFlips: e.taskFlips}
	for i, s := range e.Strata {
		// A stratum in which the reviews so far all agree may yet hold exceptions, so its rate is moved a little towards a half.
		const nudge = 0.25
		expected := (s.Unsafe + nudge) / (s.Reviewed + 2*nudge)
		reviewed := float64(plan[i].Drawn)
		future.Strata = append(future.Strata, Stratum{
			Size:     s.Size,
			Reviewed: reviewed,
			Unsafe:   s.Unsafe + expected*(reviewed-s.Reviewed),
		})
	}
	low, high := future.Interval()
	return high - low
}
