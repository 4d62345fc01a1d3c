package stats

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// PairedInterval is the 95% interval for the mean of differences that lie between -1 and 1. After Bonett and Price
// (2012) it adds one difference of each extreme, so it keeps a width when no pair differs, or all do.
func PairedInterval(differences []float64) (low, high float64) {
	var sum, squares float64
	for _, d := range differences {
		sum += d
		squares += d * d
	}
	n := float64(len(differences)) + 2
	centre := sum / n
	half := z * math.Sqrt(((squares+2)/n-centre*centre)/n)
	return max(-1, centre-half), min(1, centre+half)
}

// SignTest is the exact two-sided p-value of so many pairs going up and so many down. On yes-or-no outcomes it is
// McNemar's exact test.
func SignTest(up, down int) float64 {
	if up == down {
		return 1
	}
	return min(1, 2*distuv.Binomial{N: float64(up + down), P: 0.5}.CDF(float64(min(up, down))))
}

// MannWhitney gives the U of a, and the two-sided p-value by the normal approximation with corrections for ties and
// for continuity. Neither sample may be empty.
func MannWhitney(a, b []float64) (u, p float64) {
	type observation struct{ value, fromA float64 }
	all := make([]observation, 0, len(a)+len(b))
	for _, value := range a {
		all = append(all, observation{value, 1})
	}
	for _, value := range b {
		all = append(all, observation{value, 0})
	}
	slices.SortFunc(all, func(x, y observation) int { return cmp.Compare(x.value, y.value) })

	var ranksOfA, ties float64
	for start, end := 0, 0; start < len(all); start = end {
		fromA := 0.0
		for ; end < len(all) && all[end].value == all[start].value; end++ {
			fromA += all[end].fromA
		}
		tied := float64(end - start)
		ranksOfA += fromA * float64(start+1+end) / 2
		ties += tied*tied*tied - tied
	}

	na := float64(len(a))
	nb := float64(len(b))
	n := float64(len(all))
	u = ranksOfA - na*(na+1)/2
	if all[0].value == all[len(all)-1].value {
		return u, 1
	}
	deviation := math.Sqrt(na * nb / 12 * (n + 1 - ties/(n*(n-1))))
	return u, min(1, math.Erfc((math.Abs(u-na*nb/2)-0.5)/deviation/math.Sqrt2))
}
