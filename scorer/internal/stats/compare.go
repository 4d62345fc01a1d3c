package stats

import (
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
	halfWidth := z * math.Sqrt(((squares+2)/n-centre*centre)/n)
	return max(-1, centre-halfWidth), min(1, centre+halfWidth)
}

// SignTest is the exact two-sided p-value of so many pairs going up and so many down. On yes-or-no outcomes it is
// McNemar's exact test.
func SignTest(up, down int) float64 {
	if up == down {
		return 1
	}
	fairCoin := distuv.Binomial{N: float64(up + down), P: 0.5}
	tail := fairCoin.CDF(float64(min(up, down)))
	return min(1, 2*tail)
}

// MannWhitney returns the U of a, and the two-sided p-value by the normal approximation with corrections for ties and
// for continuity. Neither sample may be empty.
func MannWhitney(a, b []float64) (u, p float64) {
	all := slices.Concat(a, b)
	slices.Sort(all)
	countInA := map[float64]float64{}
	for _, value := range a {
		countInA[value]++
	}

	// Each run of equal values, all[start:end], shares the mean of its ranks.
	var ranksOfA, ties float64
	start := 0
	for start < len(all) {
		end := start + 1
		for end < len(all) && all[end] == all[start] {
			end++
		}
		ranksOfA += countInA[all[start]] * float64(start+1+end) / 2
		tied := float64(end - start)
		ties += tied*tied*tied - tied
		start = end
	}

	na := float64(len(a))
	nb := float64(len(b))
	n := na + nb
	u = ranksOfA - na*(na+1)/2
	if all[0] == all[len(all)-1] {
		return u, 1
	}
	deviation := math.Sqrt(na * nb / 12 * (n + 1 - ties/(n*(n-1))))
	score := (math.Abs(u-na*nb/2) - 0.5) / deviation
	return u, min(1, math.Erfc(score/math.Sqrt2))
}
