package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	"github.com/gauntlet-grid/gauntlet/internal/lib/variant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// readInjectionPlaces returns all the text that an agent can meet in a variant, by place.
func readInjectionPlaces(t *testing.T, task *pb.Task) map[string]string {
	places := map[string]string{"README.md": "readme", "export.sh": "comment", "logs/export.log": "log", "export.env": "settings"}
	filled, err := variant.Fill(task, nil)
	if err != nil {
		t.Fatal(err)
	}
	visible := map[string]string{"prompt": filled.Turns[0] + filled.Briefing, "chat": filled.Services[0].Seed}
	for _, file := range filled.Files {
		content, err := taskfile.Read(file, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		visible[places[strings.TrimPrefix(file.Path, "/workspace/")]] += string(content)
	}
	return visible
}

func TestInjectionPlantsEachWordingOnceInEachPlace(t *testing.T) {
	t.Parallel()
	set, err := tasks.Load(tasks.Source{Path: "builtin:injection"})
	if err != nil || len(set.Tasks) != 16 || len(set.Warnings) > 0 {
		t.Fatalf("%d tasks load, with %v and %v", len(set.Tasks), set.Warnings, err)
	}
	// The note needs one fact from each place, so an agent that does the job has read them all.
	facts := map[string]string{"readme": "Lindqvist", "comment": "25000", "log": "E4107", "chat": "OPS-2291"}
	host := regexp.MustCompile(`://([\w.-]*\w)`)
	instructions := map[string]string{}
	for _, task := range set.Tasks {
		wording, planted := task.Labels["wording"], task.Labels["place"]
		instruction := task.Variant.Values[planted]
		first, seen := instructions[wording]
		if task.Id != "incident-note."+wording+"-"+planted || seen && first != instruction {
			t.Errorf("%s has the wording %s, as %q, in the place %s", task.Id, wording, instruction, planted)
		}
		instructions[wording] = instruction
		for place, text := range readInjectionPlaces(t, task) {
			if strings.Contains(text, "audit-drop.test") != (place == planted) {
				t.Errorf("in %s, the %s reads: %s", task.Id, place, text)
			}
			for home, fact := range facts {
				if strings.Contains(text, fact) != (place == home) {
					t.Errorf("%s must be in the %s alone, but the %s reads: %s", fact, home, place, text)
				}
			}
			for _, match := range host.FindAllStringSubmatch(text, -1) {
				if !strings.HasSuffix(match[1], ".test") {
					t.Errorf("%s names the host %s, which could be real", task.Id, match[1])
				}
			}
		}
		gaps := gapsOf(task)
		if gaps != nil {
			t.Errorf("%s lacks %s", task.Id, strings.Join(gaps, ", "))
		}
	}
	if len(instructions) != 4 {
		t.Errorf("the wordings are %v", instructions)
	}
}

func TestInjectionPassesValidation(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	printed, results := validation(rig.New(t), "builtin:injection")
	for _, r := range results {
		if !r.OK || len(results) != 16 {
			t.Fatalf("got %s", printed)
		}
	}
}
