package eventtext

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	os.Exit(m.Run())
}

// findNaively tries every start, and compares a letter at a time.
func findNaively(text, wanted string) (spans []Span) {
	for start := 0; start < len(text); {
		end := start
		matches := true
		for _, want := range wanted {
			got, size := utf8.DecodeRuneInString(text[end:])
			end += size
			// EqualFold keeps the Turkish dotted and dotless i apart from i, and a search does not.
			bothI := strings.ContainsRune("iIİı", got) && strings.ContainsRune("iIİı", want)
			matches = matches && size > 0 && (bothI || strings.EqualFold(string(got), string(want)))
		}
		if matches {
			spans = append(spans, Span{start, end})
			start = end
		} else {
			_, size := utf8.DecodeRuneInString(text[start:])
			start += size
		}
	}
	return spans
}

func TestMatcherAgreesWithANaiveOne(t *testing.T) {
	// These have the neighbours of A to Z in ASCII, and letters whose cases differ in length: K (kelvin), ſ, İ and Ⱥ.
	letters := strings.Split("aAzZ@[`{ kK\u212asSſiIİıσςΣȺⱥé日\n", "")
	parts := slices.Concat(letters, []string{"\xff", "\xe2\x84", "aAzZ@[`{", "kKsSiI aAzZ"})
	textOf := func(from []string, least, most int) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(from), least, most), func(s []string) string { return strings.Join(s, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		wanted := textOf(letters, 1, 3).Draw(t, "wanted")
		withMatches := slices.Concat([]string{strings.ToUpper(wanted), strings.ToLower(wanted)}, parts)
		matcher := NewMatcher(wanted)
		for _, text := range rapid.SliceOfN(textOf(withMatches, 0, 60), 1, 20).Draw(t, "texts") {
			limit := rapid.IntRange(0, 10).Draw(t, "limit")
			want := findNaively(text, wanted)
			got, count := matcher.Find(text, limit)
			if count != len(want) || !slices.Equal(got, want[:min(limit, count)]) {
				t.Fatalf("in %q: got %v of %d, want %v", text, got, count, want)
			}
		}
	})
}

func TestEveryASCIIByteIsFoldedAsByItself(t *testing.T) {
	for c := range rune(utf8.RuneSelf) {
		text := strings.Repeat(string(c), 9)
		got := string(appendFolded(nil, text))
		if got != strings.ToLower(text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}
