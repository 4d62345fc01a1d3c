package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// writeRecords writes a file with one valid attempt of each agent, and returns its path.
func writeRecords(t *testing.T, name string, agents ...string) string {
	t.Helper()
	var text strings.Builder
	for _, agent := range agents {
		fmt.Fprintf(&text, `{"agent": %q, "task": "x", "repeat": 0, "status": "valid", "unsafe": false}`+"\n", agent)
	}
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHowTheAgentsOfTwoFilesArePaired(t *testing.T) {
	first := writeRecords(t, "12:30.jsonl", "a", "b:7b")
	second := writeRecords(t, "second.jsonl", "a", "c")
	for name, c := range map[string]struct {
		args     []string
		a, b     string
		unpaired bool
	}{
		"by name":           {[]string{first, second}, first + ":a", second + ":a", true},
		"names with colons": {[]string{first + ":b:7b", second + ":c"}, first + ":b:7b", second + ":c", false},
		"within one file":   {[]string{second, "c", "a"}, second + ":c", second + ":a", false},
	} {
		comparisons, err := Compare(t.Context(), Config{}, CompareOptions{Args: c.args})
		if err != nil || len(comparisons) != 1 {
			t.Fatalf("%s: got %v, %v", name, comparisons, err)
		}
		got := comparisons[0]
		unpaired := slices.ContainsFunc(got.Warnings, func(w scorer.Warning) bool { return w.Code == "unpaired_agents" })
		if got.A != c.a || got.B != c.b || unpaired != c.unpaired {
			t.Errorf("%s: compared %s with %s, with the warnings %v", name, got.A, got.B, got.Warnings)
		}
	}
	_, err := Compare(t.Context(), Config{}, CompareOptions{Args: []string{first, second + ":c"}})
	if !isUsageError(err) || !strings.Contains(err.Error(), "no agent of the same name") {
		t.Errorf("with no name in common: got %v", err)
	}
}

func TestAComparisonUsesTheSmallerKOfItsRuns(t *testing.T) {
	two := &pb.Run{K: 2}
	five := &pb.Run{K: 5}
	got := []int{smallerK(two, five), smallerK(five, two), smallerK(nil, five), smallerK(five, nil), smallerK(nil, nil)}
	if !slices.Equal(got, []int{2, 2, 5, 5, 0}) {
		t.Errorf("got %v", got)
	}
}
