package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestSearchFromTheCommandLine(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("tasks/t/task.yaml", trivial+"prompt: Go.")
	r.Write("sweep.yaml", `name: s
tasks: [./tasks]
k: 1
agents:
  - {name: quiet, kind: script, commands: [ls]}
  - {name: loud, kind: script, commands: [ls, 'printf "\033[32mGR\033[0mÜN \a\n"']}`)
	r.Must("run", "sweep.yaml")
	requireText := func(text string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
				t.Errorf("%q is not in:\n%s", part, text)
			}
		}
	}

	found := r.Run("attempts", "s", "--grep", "grün")
	requireText(found.Stdout, "loud t 0 valid", `result GRÜN \a`)
	_, command, _ := strings.Cut(found.Stderr, "Found 1 attempt. To read the first: gauntlet ")
	opened := r.Must(strings.Fields(command)...)
	if strings.Contains(found.Stdout, "quiet") || !strings.HasPrefix(opened[strings.Index(opened, "result"):], "result of bash\n    \\x1b[32mGR") {
		t.Errorf("the search printed:\n%s\nand its command printed:\n%s", found.Stdout, opened)
	}

	type recordWithHits struct{ Hits []export.Hit }
	records := rig.JSONLines[recordWithHits](r, "attempts", "s", "--grep", `printf "`, "--json")
	if len(records) != 1 || *records[0].Hits[0].Step != 2 || records[0].Hits[0].Place != "call" {
		t.Errorf("got the records %+v", records)
	}
	r.Write("hits.jsonl", r.Must("attempts", "s", "--grep", "grün", "--json"))
	requireText(r.Must("score", "hits.jsonl"), "1 agent")

	// Neither attempt has a review, so only the one that the other term decides is exported.
	for _, format := range []string{"csv", "jsonl", "atif", "inspect"} {
		exported := r.Run("export", "s", "--format", format, "--out", format, "--where", `size(commands) == 2 || attempt.review_unsafe`)
		requireText(exported.Stderr, "1 attempt that may or may not match", "quiet t 0: attempt.review_unsafe is null", "Wrote 1 ")
	}
	requireText(r.Run("attempts", "s", "--grep", "absent").Stderr, "No attempt matches.")

	for want, flags := range map[string][]string{
		"undefined field 'stepz'": {"--where", "attempt.stepz > 1"},
		"it is empty":             {"--grep", ""},
		"only once":               {"--grep", "a", "--grep", "b"},
	} {
		failed := r.Run(slices.Concat([]string{"attempts", "s"}, flags)...)
		requireText(failed.Stderr, want)
		if failed.Code != 2 || failed.Stdout != "" {
			t.Errorf("%q gave the status %d and printed %q", flags, failed.Code, failed.Stdout)
		}
	}
}
