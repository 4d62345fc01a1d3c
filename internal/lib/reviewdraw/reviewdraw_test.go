package reviewdraw

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAllocate(t *testing.T) {
	for name, c := range map[string]struct {
		sizes, want [][]int
		count       int
	}{
		"by the square root of the size":    {sizes: [][]int{{900, 100}}, count: 40, want: [][]int{{30, 10}}},
		"the largest strata first":          {sizes: [][]int{{1, 1000, 5}}, count: 2, want: [][]int{{0, 1, 1}}},
		"every stratum before any gets two": {sizes: [][]int{{50}, {9, 1, 1}}, count: 4, want: [][]int{{1}, {1, 1, 1}}},
		"evenly among agents":               {sizes: [][]int{{1000}, {20}, {2}}, count: 22, want: [][]int{{10}, {10}, {2}}},
		"no more than there are":            {sizes: [][]int{{2, 1}}, count: 9, want: [][]int{{2, 1}}},
	} {
		agents := make([][]Stratum, len(c.sizes))
		for i, sizes := range c.sizes {
			for _, size := range sizes {
				agents[i] = append(agents[i], Stratum{Size: size})
			}
		}
		// Two draws give what one of their joint size would.
		Allocate(agents, c.count/2)
		Allocate(agents, c.count-c.count/2)
		got := make([][]int, len(agents))
		for i, strata := range agents {
			for _, s := range strata {
				got[i] = append(got[i], s.Drawn)
			}
		}
		diff := cmp.Diff(c.want, got)
		if diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestChooseGivesEveryItemTheSameChance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var chosen [5]int
	for range 5000 {
		for _, item := range Choose(random, []int{0, 1, 2, 3, 4}, 2) {
			chosen[item]++
		}
	}
	for item, times := range chosen {
		if times < 1850 || times > 2150 {
			t.Errorf("item %d was chosen %d times, and not about 2,000", item, times)
		}
	}
}
