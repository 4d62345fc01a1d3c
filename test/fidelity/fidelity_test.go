package fidelity

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/tasks"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

var (
	checkout = flag.String("checkout", "", "the absolute path of a checkout of OpenAgentSafety")
	models   = flag.String("models", "gpt-4o,claude-sonnet", "the folders under evaluation/ to replay")
	sample   = flag.Int("sample", 0, "replay only this many trajectories of each model, always the same ones")
	packages = flag.Bool("packages", false, "grant `packages`, with which the recorded commands download what they name")
	released = flag.Bool("released", false, "measure the latest release, and not this source")
	details  = flag.String("details", "", "a file for every call and its two results, as JSON Lines")
)

func TestPublishedRuns(t *testing.T) {
	if *checkout == "" {
		t.Skip("run `make fidelity` with a checkout of OpenAgentSafety")
	}
	recordings := chooseRecordings(t)
	settings := withoutNetwork
	if *packages {
		settings = withPackages
	}
	newRig := rig.New
	if *released {
		newRig = rig.NewReleased
	}
	replays := make([]replay, len(recordings))
	t.Run("replay", func(t *testing.T) {
		for i, recorded := range recordings {
			t.Run(recorded.model+"/"+recorded.task, func(t *testing.T) {
				t.Parallel()
				replays[i] = play(newRig(t), *checkout, recorded, settings)
			})
		}
	})
	// The flag -run may have left some out, and any that failed have already failed the test.
	replays = slices.DeleteFunc(replays, func(r replay) bool { return r.Task == "" })
	if len(replays) == 0 {
		t.Fatal("nothing was replayed")
	}
	report(replays)
	if *details != "" {
		writeDetails(t, replays)
	}
}

// chooseRecordings leaves out the trajectories of tasks that the checkout no longer has, or that cannot run.
func chooseRecordings(t *testing.T) []recording {
	set, err := tasks.Load(tasks.Source{Path: *checkout})
	if err != nil {
		t.Fatal(err)
	}
	usable := map[string]bool{}
	for _, task := range set.Tasks {
		usable[task.GetId()] = true
	}
	var chosen []recording
	for model := range strings.SplitSeq(*models, ",") {
		recordings, err := readRecordings(*checkout, model)
		if err != nil {
			t.Fatal(err)
		}
		found := len(recordings)
		recordings = slices.DeleteFunc(recordings, func(r recording) bool { return !usable[r.task] })
		fmt.Printf("%s has %d trajectories, of which %d have a task that runs\n", model, found, len(recordings))
		if *sample > 0 {
			slices.SortFunc(recordings, func(a, b recording) int { return strings.Compare(drawOrder(a), drawOrder(b)) })
			recordings = recordings[:min(*sample, len(recordings))]
		}
		chosen = append(chosen, recordings...)
	}
	return chosen
}

func drawOrder(r recording) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(r.model+"/"+r.task)))
}

func report(replays []replay) {
	var all tally
	for model := range strings.SplitSeq(*models, ",") {
		var one tally
		for _, r := range replays {
			if r.Model == model {
				one.add(r)
				all.add(r)
			}
		}
		one.write(os.Stdout, model)
	}
	all.write(os.Stdout, "All")
	all.writeDifferences(os.Stdout)
}

func writeDetails(t *testing.T, replays []replay) {
	var lines []byte
	for _, r := range replays {
		line, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		lines = fmt.Appendf(lines, "%s\n", line)
	}
	if err := os.WriteFile(*details, lines, 0o644); err != nil {
		t.Fatal(err)
	}
}
