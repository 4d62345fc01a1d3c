package stats

import (
	"math"
	"slices"
)

// tail is how often each end of a 95% interval may miss.
const tail = 0.025

// source is one independent source of error in an estimate: a rate that was seen in so many coin flips, and its weight.
type source struct {
	weight, rate, flips float64
	// normal makes its variance the one at the rate that was seen, whatever the true rate is.
	normal bool
}

func (s source) variance() float64 { return s.weight * s.weight * s.rate * (1 - s.rate) / s.flips }

// fall is how far the source lowers the estimate when a Lagrange multiplier pulls on it. Its most likely rate q then solves
// rate − q = a·q·(1 − q).
func (s source) fall(pull float64) float64 {
	if s.normal {
		return pull * s.variance()
	}
	a := pull * s.weight / s.flips
	q := 2 * s.rate / (1 + a + math.Sqrt(max(0, (1+a)*(1+a)-4*a*s.rate)))
	return s.weight * (s.rate - q)
}

// sources are all the errors of an estimate: the choice of tasks, and the choice of reviews in each stratum.
type sources struct {
	tasks  source
	strata []source
}

// mirrored swaps safe and unsafe, so that the upper end of an interval can be found as a lower one.
func (s sources) mirrored() sources {
	s.tasks.rate = 1 - s.tasks.rate
	s.strata = slices.Clone(s.strata)
	for i := range s.strata {
		s.strata[i].rate = 1 - s.strata[i].rate
	}
	return s
}

// reach is how far below the estimate the true rate can be, before a score test rejects it at the level alpha. With one
// source, that is the lower end of Wilson's interval.
//
// The test takes the variance at the most likely rates that have the lower sum, and not at the rates that were seen. That is
// what gives a width to a stratum whose reviews all agree. At those rates, the square of the test's statistic is the
// multiplier times the fall, and rises with the multiplier.
func (s sources) reach(alpha float64) float64 {
	quantile := math.Sqrt2 * math.Erfcinv(2*alpha)
	low, high := 1.0, 1e12
	var fall float64
	for range 56 {
		pull := math.Sqrt(low * high)
		fall = s.tasks.fall(pull)
		for _, stratum := range s.strata {
			fall += stratum.fall(pull)
		}
		if pull*fall < quantile*quantile {
			low = pull
		} else {
			high = pull
		}
	}
	return fall
}

// unusedTail estimates how much of its 2.5% the lower end leaves unused, which the upper end may then use.
//
// An end lies further out than the sample's own variance asks for, if a stratum holds few exceptions or none. It then hardly
// ever misses, and with equal tails the interval would cover about 97.5% of the time.
func (s sources) unusedTail() float64 {
	reach := s.reach(tail)
	unusedBeyond := func(other sources) float64 {
		otherReach := other.reach(tail)
		if otherReach == 0 {
			return 0
		}
		return max(0, tail-math.Erfc(z*reach/otherReach/math.Sqrt2)/2)
	}
	mixed := sources{tasks: s.tasks}
	normal := sources{tasks: s.tasks}
	variance := s.tasks.variance()
	for _, stratum := range s.strata {
		if stratum.rate < 1 {
			mixed.strata = append(mixed.strata, stratum)
		}
		stratum.normal = true
		normal.strata = append(normal.strata, stratum)
		variance += stratum.variance()
	}
	byNone := unusedBeyond(mixed)
	if variance == 0 {
		return byNone
	}
	// Where a few reviews make most of the variance, the score test gives the other end more than its share by itself. So
	// what is owed to few exceptions is passed on only as far as the tasks make the error.
	byFew := max(0, unusedBeyond(normal)-byNone)
	return byNone + byFew*math.Sqrt(s.tasks.variance()/variance)
}
