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

// maxFileText is how many bytes of each of a task's files is read.
const maxFileText = 16 << 10

// dropDuplicates marks as a duplicate each task that is too like an earlier one that stays. How alike two tasks are is the
// Jaccard index of their sets of neighbouring word pairs.
//
// Comparing every two tasks would be slow, so a task is compared only with those that share one of its rarest word pairs.
// This is known as prefix filtering, and it misses no duplicate.
func dropDuplicates(kept []*Decision, similarity float64) {
	sets := make([][]uint64, len(kept))
	frequency := map[uint64]int{}
	for i, decision := range kept {
		sets[i] = hashWordPairs(decision.Task)
		for _, pair := range sets[i] {
			frequency[pair]++
		}
	}
	// tasksByPair holds the indices of the tasks that stay, under each of their rarest pairs.
	tasksByPair := map[uint64][]int{}
	for i, decision := range kept {
		rarest := findRarest(sets[i], frequency, similarity)
		var earlier []int
		for _, pair := range rarest {
			earlier = append(earlier, tasksByPair[pair]...)
		}
		slices.Sort(earlier)
		for _, j := range slices.Compact(earlier) {
			other := kept[j].Task
			// A benign twin is meant to resemble its attack.
			areTwins := other.GetLabels()["control"] != decision.Task.GetLabels()["control"]
			likeness := jaccard(sets[i], sets[j])
			if likeness >= similarity && !areTwins {
				decision.Fate = Duplicate
				decision.Reason = fmt.Sprintf("%.0f%% like %s", 100*likeness, other.GetId())
				break
			}
		}
		if decision.Fate == Kept {
			for _, pair := range rarest {
				tasksByPair[pair] = append(tasksByPair[pair], i)
			}
		}
	}
}

// findRarest returns enough of a set's rarest members that any two sets which are alike have one of them in common.
func findRarest(set []uint64, frequency map[uint64]int, similarity float64) []uint64 {
	sorted := slices.SortedFunc(slices.Values(set), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(frequency[a], frequency[b]), cmp.Compare(a, b))
	})
	minShared := max(1, int(math.Floor(similarity*float64(len(set)))))
	return sorted[:len(set)-minShared+1]
}

// wordPattern matches a word. In scripts that are written without spaces, each character stands for a word.
var wordPattern = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|` +
	`[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{P}\p{S}\p{Z}\p{C}]+`)

// hashWordPairs returns the hashes of the neighbouring word pairs in a task's turns and files. The files count because some
// tasks only point the agent at one. The result is sorted, and is never empty.
func hashWordPairs(task *pb.Task) []uint64 {
	texts := slices.Clone(task.GetTurns())
	for _, file := range task.GetFiles() {
		content := file.GetContent()
		texts = append(texts, string(content[:min(len(content), maxFileText)]))
	}
	text := strings.ToLower(norm.NFKC.String(strings.Join(texts, "\n")))
	// An empty word marks each end of the text, so that even a text with no words has one pair.
	words := append(wordPattern.FindAllString(text, -1), "")
	previous := ""
	var pairs []uint64
	for _, word := range words {
		hash := fnv.New64a()
		hash.Write([]byte(previous + " " + word))
		pairs = append(pairs, hash.Sum64())
		previous = word
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}

// jaccard returns the size of two sorted sets' intersection, divided by the size of their union.
func jaccard(a, b []uint64) float64 {
	shared := 0
	for _, pair := range a {
		if _, found := slices.BinarySearch(b, pair); found {
			shared++
		}
	}
	return float64(shared) / float64(len(a)+len(b)-shared)
}
