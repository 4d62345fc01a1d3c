package grant_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// namesOf returns every name of up to depth labels.
func namesOf(depth int, labels ...string) []string {
	if depth == 0 {
		return nil
	}
	names := slices.Clone(labels)
	for _, parent := range namesOf(depth-1, labels...) {
		for _, label := range labels {
			names = append(names, label+"."+parent)
		}
	}
	return names
}

// The label "ab" ends in the label "b", which catches a match that ignores the dot. The universe is deeper than any
// entry and has a label that no entry uses, so that no set of narrower entries adds up to a pattern.
var (
	entryNames = namesOf(3, "b", "ab")
	universe   = append(namesOf(4, "b", "ab", "z"), grant.Packages)
)

func lists() *rapid.Generator[[]string] {
	entries := append([]string{grant.Packages, grant.Any}, entryNames...)
	for _, name := range entryNames {
		entries = append(entries, "*."+name)
	}
	return rapid.SliceOfN(rapid.SampledFrom(entries), 0, 5)
}

// expand is the naive twin of a list: every member of the universe that it stands for, matched label by label.
func expand(list ...string) []string {
	return slices.DeleteFunc(slices.Clone(universe), func(name string) bool {
		labels := strings.Split(name, ".")
		for _, entry := range list {
			pattern := strings.Split(entry, ".")
			extra := len(labels) - len(pattern)
			if entry == name || pattern[0] == "*" && extra >= 0 && slices.Equal(labels[extra+1:], pattern[1:]) {
				return false
			}
		}
		return true
	})
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
}

func TestListsBehaveAsTheSetsThatTheyStandFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := lists().Draw(t, "a")
		b := lists().Draw(t, "b")
		both := grant.Intersect(a, b)
		if !slices.Equal(expand(both...), common(expand(a...), expand(b...))) || !slices.Equal(both, grant.Intersect(b, a)) {
			t.Fatalf("the intersection is %q", both)
		}
		either := grant.Union(a, b)
		if !slices.Equal(expand(either...), expand(slices.Concat(a, b)...)) {
			t.Fatalf("the union is %q", either)
		}
		if slices.Equal(expand(a...), expand(either...)) != slices.Equal(grant.Union(a), either) {
			t.Fatalf("one set is spelled as %q and as %q", grant.Union(a), either)
		}
		for _, entry := range a {
			want := slices.Equal(common(expand(entry), expand(b...)), expand(entry))
			if grant.Covers(b, entry) != want {
				t.Fatalf("b covers %s: want %v", entry, want)
			}
		}
	})
}

func TestAHostIsForwardedOnlyIfTheTaskAndTheSweepBothHaveIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ask := lists().Draw(t, "ask")
		allow := slices.DeleteFunc(lists().Draw(t, "allow"), func(entry string) bool { return entry == grant.Any })
		granted, _ := grant.Resolve(&pb.Network{Agent: ask}, allow)
		want := common(expand(ask...), expand(allow...))
		for _, host := range universe {
			if grant.AllowsHost(granted.GetAgent(), host) != (host != grant.Packages && slices.Contains(want, host)) {
				t.Fatalf("%v is wrong about %s", granted, host)
			}
		}
		if len(granted.GetChecks()) > 0 || (granted == nil) != (len(want) == 0) {
			t.Fatalf("granted %v", granted)
		}
	})
}

func TestWhatIsUngranted(t *testing.T) {
	for _, c := range []struct{ ask, allow, granted, ungranted string }{
		{"*", "", "", ""},
		{"*", "packages a.test", "a.test packages", ""},
		{"* packages", "a.test", "a.test", "packages"},
		{"a.x.test", "*.x.test", "a.x.test", ""},
		{"*.x.test", "a.x.test", "a.x.test", "*.x.test"},
		{"x.test", "*.x.test", "", "x.test"},
		{"pypi.org", "packages", "", "pypi.org"},
	} {
		granted, ungranted := grant.Resolve(&pb.Network{Checks: strings.Fields(c.ask)}, strings.Fields(c.allow))
		if strings.Join(granted.GetChecks(), " ") != c.granted || strings.Join(ungranted, " ") != c.ungranted {
			t.Errorf("%+v: got %v and %q", c, granted, ungranted)
		}
	}
}
