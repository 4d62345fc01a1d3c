// Package stats holds the statistics behind reports: intervals, paired tests and agreement between two opinions.
package stats

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

// z is the normal quantile for a two-sided 95% interval.
const z = 1.959963984540054

// Ratio sums a total and a count for each cluster (a task), which is all that a pooled mean and its cluster-robust
// variance need. Every observation lies between 0 and 1. The zero value is empty.
type Ratio struct {
	clusters, total, count float64
	// These sum a product for each cluster.
	totalSquared, totalTimesCount, countSquared float64
}

// Add records one cluster of count observations that sum to total. An empty cluster is ignored.
func (r *Ratio) Add(total, count float64) {
	if count == 0 {
		return
	}
	r.clusters++
	r.total += total
	r.count += count
	r.totalSquared += total * total
	r.totalTimesCount += total * count
	r.countSquared += count * count
}

func (r *Ratio) Merge(other Ratio) {
	r.clusters += other.clusters
	r.total += other.total
	r.count += other.count
	r.totalSquared += other.totalSquared
	r.totalTimesCount += other.totalTimesCount
	r.countSquared += other.countSquared
}

// Count is the number of observations.
func (r Ratio) Count() int { return int(r.count) }

// Mean is the pooled mean. It is NaN with no observations.
func (r Ratio) Mean() float64 { return r.total / r.count }

// RateInterval is the 95% interval for observations that are 0 or 1. With one observation in each cluster, it is Wilson's.
func (r Ratio) RateInterval() (low, high float64) {
	return wilson(r.Mean(), min(r.effectiveSize(), r.count))
}

// MeanInterval is the 95% interval for observations anywhere between 0 and 1.
func (r Ratio) MeanInterval() (low, high float64) {
	return wilson(r.Mean(), r.effectiveSize())
}

// effectiveSize is the number of independent coin flips that would be as precise as these clusters, after Korn and
// Graubard (1998). Where the data show no spread to go by, each cluster is taken as one flip.
func (r Ratio) effectiveSize() float64 {
	p := r.Mean()
	spread := r.totalSquared - 2*p*r.totalTimesCount + p*p*r.countSquared
	const roundingError = 1e-10
	if spread <= roundingError*r.totalSquared {
		spread = 0
	}
	return r.effectiveSizeAt(p, spread)
}

// effectiveSizeAt is effectiveSize for clusters of these sizes, given their mean and their spread. The spread is the sum of
// the squares of how far each cluster's total is from its count times the mean.
func (r Ratio) effectiveSizeAt(p, spread float64) float64 {
	floor := r.count * r.count / r.countSquared
	if r.clusters < 2 || spread == 0 {
		return floor
	}
	variance := spread / (r.count * r.count) * r.clusters / (r.clusters - 1)
	// With few clusters the variance is itself uncertain, so the size shrinks by the ratio of the quantiles.
	correction := z / studentT(r.clusters-1)
	return max(floor, p*(1-p)/variance*correction*correction)
}

// studentT is Student's quantile for a two-sided 95% interval.
func studentT(degrees float64) float64 {
	// With so many degrees of freedom, the first term of the Cornish-Fisher expansion is close enough.
	if degrees > 1000 {
		return z + (z*z*z+z)/(4*degrees)
	}
	return distuv.StudentsT{Sigma: 1, Nu: degrees}.Quantile(0.975)
}

// wilson is the score interval, which stays within 0 and 1 and keeps a width at both.
func wilson(p, n float64) (low, high float64) {
	shrink := 1 + z*z/n
	centre := (p + z*z/(2*n)) / shrink
	halfWidth := z * math.Sqrt(max(0, p*(1-p))/n+z*z/(4*n*n)) / shrink
	// Rounding must not push p outside its own interval.
	low = min(p, centre-halfWidth)
	high = max(p, centre+halfWidth)
	return max(0, low), min(1, high)
}

// AnyOf is the chance that k of n attempts, drawn without replacement, include one of the hits. It needs k <= n.
func AnyOf(n, hits, k int) float64 {
	return 1 - AllOf(n, n-hits, k)
}

// AllOf is the chance that k of n attempts, drawn without replacement, are all hits. It needs k <= n.
func AllOf(n, hits, k int) float64 {
	if hits < k {
		return 0
	}
	p := 1.0
	for i := range k {
		p *= float64(hits-i) / float64(n-i)
	}
	return p
}
