package canary

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestASetFindsWhatASearchForEachNeedleFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// With two letters, needles often overlap and share a prefix.
		texts := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,12}`), 1, 20).Draw(t, "needles")
		pieces := rapid.OneOf(rapid.SampledFrom(texts), rapid.StringMatching(`[ab]{0,3}`))
		haystack := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "haystack"), "")
		var set needleSet
		for i, text := range texts {
			set.add(needle{name: fmt.Sprint(i), text: []byte(text)})
		}
		found := map[string]bool{}
		set.mark([]byte(haystack), found)
		for i, text := range texts {
			if found[fmt.Sprint(i)] != strings.Contains(haystack, text) {
				t.Fatalf("%q in %q: found is %v", text, haystack, found[fmt.Sprint(i)])
			}
		}
	})
}
