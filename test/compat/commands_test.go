package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEveryReleasedCommandAndFlagRemains(t *testing.T) {
	t.Parallel()
	released, current := sources(t)
	now := commandsOf(t, current)
	for fact := range now {
		single := asSingleValued(fact)
		if single != "" {
			now[single] = true
		}
	}
	expectKept(t, commandsOf(t, released), now, 300)
}

// commaFree lists the string flags that became lists although a list splits its value at commas. No value that the
// release accepted for them has a comma.
var commaFree = []string{"gauntlet compare --figure"}

// asSingleValued returns the fact about a flag of one value that a repeatable flag still honours, or "".
func asSingleValued(fact string) string {
	flag, isList := strings.CutSuffix(fact, " stringSlice")
	if isList && !slices.Contains(commaFree, flag) {
		return ""
	}
	for _, suffix := range []string{"Slice", "Array"} {
		if single, repeatable := strings.CutSuffix(fact, suffix); repeatable {
			return single
		}
	}
	return ""
}

// commandsOf lists the commands, flags, types and shorthands of the source in a folder.
func commandsOf(t *testing.T, source string) facts {
	t.Helper()
	describer, err := filepath.Abs("testdata/describe_commands.go")
	check(t, err)
	overlay, err := json.Marshal(map[string]any{
		"Replace": map[string]string{filepath.Join(source, "internal/cli/describe_commands.go"): describer},
	})
	check(t, err)
	overlayFile := filepath.Join(t.TempDir(), "overlay.json")
	check(t, os.WriteFile(overlayFile, overlay, 0o644))

	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlayFile, "./cmd/gauntlet")
	cmd.Dir, cmd.Stderr = source, &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("cannot list the commands of %s: %v\n%s", source, err, &complaint)
	}
	found := facts{}
	for line := range strings.Lines(string(out)) {
		found[strings.TrimSpace(line)] = true
	}
	return found
}
