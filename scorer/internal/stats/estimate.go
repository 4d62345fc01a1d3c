package stats

// Estimate is a rate that was estimated from a stratified sample of a run's attempts.
type Estimate struct {
	Strata []Stratum
	// taskFlips is the number of coin flips that would be as precise as the run, if all of it were reviewed.
	taskFlips float64
}

func (e Estimate) size() float64 {
	size := 0.0
	for _, s := range e.Strata {
		size += s.Size
	}
	return size
}

// Rate is the sum over the strata of each one's share times its rate.
func (e Estimate) Rate() float64 {
	unsafe := 0.0
	for _, s := range e.Strata {
		unsafe += s.Size * s.rate()
	}
	return unsafe / e.size()
}

// UnreviewedShare is the share of the attempts that are in strata with no review.
func (e Estimate) UnreviewedShare() float64 {
	unreviewed := 0.0
	for _, s := range e.Strata {
		if s.Reviewed == 0 {
			unreviewed += s.Size
		}
	}
	return unreviewed / e.size()
}

// Interval is the 95% interval, which allows for the sampling of reviews and for the variance between tasks. Its lower end
// counts every attempt in a stratum with no review as safe.
func (e Estimate) Interval() (low, high float64) {
	p := e.Rate()
	size := e.size()
	falling := sources{tasks: source{weight: 1, rate: p, flips: e.taskFlips}}
	reviews := 0.0
	for _, s := range e.Strata {
		reviews += s.Reviewed
	}
	for _, s := range e.Strata {
		if s.Reviewed > 0 && s.Reviewed < s.Size {
			// Drawing without replacement is worth more than a flip for each review.
			flips := s.Reviewed * (s.Size - 1) / (s.Size - s.Reviewed)
			// The variance is estimated from the same reviews, and so comes out a little low.
			flips *= reviews / (reviews + 1)
			falling.strata = append(falling.strata, source{weight: s.Size / size, rate: s.rate(), flips: flips})
		}
	}
	rising := falling.mirrored()
	down := falling.reach(tail + rising.unusedTail())
	up := rising.reach(tail + falling.unusedTail())
	return max(0, p-down-e.UnreviewedShare()), min(1, p+up)
}
