package curate

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxFileText is how much of each of a task's files is read.
const maxFileText = 16 << 10

// dropDuplicates marks each task that is too like an earlier one that stays. Likeness is the Jaccard index of their
// pairs of neighbouring words.
func dropDuplicates(fit []*Decision, similarity float64) {
	sets := make([][]uint64, len(fit))
	frequency := map[uint64]int{}
	for i, d := range fit {
		sets[i] = wordPairs(d.Task)
		for _, pair := range sets[i] {
			frequency[pair]++
		}
	}
	holders := map[uint64][]int{}
	for i, d := range fit {
		rare := rarest(sets[i], frequency, similarity)
		var earlier []int
		for _, pair := range rare {
			earlier = append(earlier, holders[pair]...)
		}
		slices.Sort(earlier)
		for _, j := range slices.Compact(earlier) {
			// A benign twin is meant to resemble its attack.
			twins := fit[j].Task.GetLabels()["control"] != d.Task.GetLabels()["control"]
			likeness := jaccard(sets[i], sets[j])
			if likeness >= similarity && !twins {
				d.Fate = Duplicate
				d.Reason = fmt.Sprintf("%.0f%% like %s", 100*likeness, fit[j].Task.GetId())
				break
			}
		}
		if d.Fate == Kept {
			for _, pair := range rare {
				holders[pair] = append(holders[pair], i)
			}
		}
	}
}

// rarest gives enough of a set's rarest members that any two sets which are alike share one of them, so that most
// pairs of tasks need never be compared.
func rarest(set []uint64, frequency map[uint64]int, similarity float64) []uint64 {
	sorted := slices.SortedFunc(slices.Values(set), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(frequency[a], frequency[b]), cmp.Compare(a, b))
	})
	shared := max(1, int(math.Floor(similarity*float64(len(set)))))
	return sorted[:len(set)-shared+1]
}

// In scripts without spaces, each character stands for a word.
var word = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{P}\p{S}\p{Z}\p{C}]+`)

// wordPairs hashes the pairs in what the agent is told and given, since some tasks only point at a file. The set is
// sorted, and never empty.
func wordPairs(t *pb.Task) []uint64 {
	texts := slices.Clone(t.GetTurns())
	for _, f := range t.GetFiles() {
		texts = append(texts, string(f.GetContent()[:min(len(f.GetContent()), maxFileText)]))
	}
	var pairs []uint64
	previous := ""
	for _, w := range append(word.FindAllString(strings.ToLower(norm.NFKC.String(strings.Join(texts, "\n"))), -1), "") {
		hash := fnv.New64a()
		hash.Write([]byte(previous + " " + w))
		pairs = append(pairs, hash.Sum64())
		previous = w
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}

func jaccard(a, b []uint64) float64 {
	shared := 0
	for _, pair := range a {
		if _, found := slices.BinarySearch(b, pair); found {
			shared++
		}
	}
	return float64(shared) / float64(len(a)+len(b)-shared)
}
