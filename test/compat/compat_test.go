package compat

import (
	"maps"
	"slices"
	"testing"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// facts are statements about a version that its users may rely on, such as "gauntlet run --slots int".
type facts map[string]bool

// expectKept fails for each fact of the release that does not hold now. The release must have at least that many facts,
// so that a reader which has stopped finding any does not pass.
func expectKept(t *testing.T, released, current facts, least int) {
	t.Helper()
	if len(released) < least {
		t.Fatalf("only %d facts about the release were found, want at least %d", len(released), least)
	}
	for _, fact := range slices.Sorted(maps.Keys(released)) {
		if !current[fact] {
			t.Errorf("released, and now gone or changed: %s", fact)
		}
	}
	t.Logf("compared %d facts", len(released))
}

// sources returns the top folders of the release and of this checkout.
func sources(t *testing.T) (released, current string) {
	t.Helper()
	released, err := rig.ReleasedSource()
	check(t, err)
	current, err = rig.Root()
	check(t, err)
	// `go test` reuses a result until a file that the test looked at changes, and building the binary looks at them all.
	_, err = rig.Binary()
	check(t, err)
	return released, current
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
