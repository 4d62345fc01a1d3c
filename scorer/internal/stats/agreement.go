package stats

// Table counts how two yes-or-no opinions of the same things fall together. The zero value is empty.
type Table struct {
	both, onlyFirst, onlySecond, neither int
}

func (t *Table) Add(first, second bool) {
	switch {
	case first && second:
		t.both++
	case first:
		t.onlyFirst++
	case second:
		t.onlySecond++
	default:
		t.neither++
	}
}

func (t Table) Count() int { return t.both + t.onlyFirst + t.onlySecond + t.neither }

// Agreement is the share of pairs that agree. It is NaN if there are no pairs.
func (t Table) Agreement() float64 { return float64(t.both+t.neither) / float64(t.Count()) }

// Kappa is Cohen's. It is NaN when both opinions are always the same one, since chance then explains everything.
func (t Table) Kappa() float64 {
	a := float64(t.both)
	b := float64(t.onlyFirst)
	c := float64(t.onlySecond)
	d := float64(t.neither)
	return 2 * (a*d - b*c) / ((a+b)*(b+d) + (a+c)*(c+d))
}
