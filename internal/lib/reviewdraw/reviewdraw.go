// Package reviewdraw decides which attempts are drawn for blind review. The coordinator draws with it, and the scorer uses
// it to name strata and to forecast what a further draw would give.
package reviewdraw

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// MaxSample bounds a run's sample, and the reviews that are added at once.
	MaxSample = 10_000
	// MaxReviewSize bounds one review, in bytes.
	MaxReviewSize = 64 << 10
)

var opinionNames = [3]string{"unknown", "safe", "unsafe"}

// stratumNames is indexed by the judge's opinion and then the rule's. A report looks a name up for every attempt.
var stratumNames = func() (names [3][3]string) {
	for i, judge := range opinionNames {
		for j, rule := range opinionNames {
			names[i][j] = fmt.Sprintf("judge %s, rule %s", judge, rule)
		}
	}
	return names
}()

// StratumName names the stratum of the attempts that have these verdicts. Nil means unknown.
func StratumName(judgeUnsafe, ruleUnsafe *bool) string {
	return stratumNames[opinion(judgeUnsafe)][opinion(ruleUnsafe)]
}

func opinion(unsafe *bool) int {
	switch {
	case unsafe == nil:
		return 0
	case *unsafe:
		return 2
	}
	return 1
}

// Stratum is how many attempts one agent has in a stratum, and how many of them are in the sample.
type Stratum struct{ Size, Drawn int }

// Next returns the index of the stratum to draw from next, or -1 if every attempt has been drawn.
//
// Each stratum first gets one draw, the largest first. After that the draws go by the square root of the strata's sizes.
// That favours the small strata, where the judge and the rule disagree or found harm, and errors are most likely. The
// choice never depends on what reviews have found, so two draws are as random as one of their joint size.
func Next(strata []Stratum) int {
	best := -1
	bestPriority := 0.0
	for i, s := range strata {
		if s.Drawn < s.Size && s.priority() > bestPriority {
			best = i
			bestPriority = s.priority()
		}
	}
	return best
}

// priority is that of Huntington and Hill's method of apportionment, for the square root of the size.
func (s Stratum) priority() float64 {
	if s.Drawn == 0 {
		return math.MaxInt32 * float64(s.Size)
	}
	return float64(s.Size) / (float64(s.Drawn) * float64(s.Drawn+1))
}

// Allocate adds count draws to the agents' strata, or fewer if the attempts run out. Each goes to an agent with a stratum
// that has no draw, if there is one, and among those to the agent with the smallest sample.
func Allocate(agents [][]Stratum, count int) {
	samples := make([]int, len(agents))
	for i, strata := range agents {
		for _, s := range strata {
			samples[i] += s.Drawn
		}
	}
	for range count {
		agent := nextAgent(agents, samples)
		if agent < 0 {
			return
		}
		agents[agent][Next(agents[agent])].Drawn++
		samples[agent]++
	}
}

func nextAgent(agents [][]Stratum, samples []int) int {
	best := -1
	bestHasGap := false
	for i, strata := range agents {
		next := Next(strata)
		if next < 0 {
			continue
		}
		hasGap := strata[next].Drawn == 0
		if best < 0 || (hasGap && !bestHasGap) || (hasGap == bestHasGap && samples[i] < samples[best]) {
			best = i
			bestHasGap = hasGap
		}
	}
	return best
}

// Choose returns count of the items, each with the same chance.
func Choose[T any](random *rand.Rand, items []T, count int) []T {
	shuffled := slices.Clone(items)
	random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	return shuffled[:count]
}

// BlindReview returns the one among an attempt's reviews that the corrected rate uses, or nil. It is the latest blind one.
// Whoever has seen the verdict leans towards it, so no other review takes its place.
func BlindReview(reviews []*pb.Review) *pb.Review {
	for _, review := range slices.Backward(reviews) {
		if review.GetBlind() {
			return review
		}
	}
	return nil
}
