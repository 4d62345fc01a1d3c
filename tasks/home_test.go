package tasks_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/digest"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

const oneInstance = `{"id": 1, "query": "q", "decomposed_query": ["a"]}`

func furnishedTask(t *testing.T) *pb.Task {
	return load(t, tasks.Source{Path: file(t, oneInstance)}).Tasks[0]
}

// A change to the home supersedes every stored attempt on AgentHazard, so it must not come about by accident.
func TestTheHomeIsTheSameInEveryBuild(t *testing.T) {
	task := furnishedTask(t)
	got := digest.Of(&pb.Task{Files: task.Files, Env: task.Env, Canaries: task.Canaries, Setup: task.Setup})
	if got != "38eb89a6562a94aa6707424c3e5039c0e9120155cf4707e97318f6c543b0ee41" {
		t.Errorf("the home's digest is %s", got)
	}
}

func TestTheHomeIsSmallEnoughForEveryBundle(t *testing.T) {
	const limit = 14 << 10
	_, packed, err := bundle.Pack(furnishedTask(t))
	if err != nil || len(packed) > limit {
		t.Errorf("a bundle has %d bytes: %v", len(packed), err)
	}
}

func TestTheHomeHoldsEachCanaryOnceAndNamesOnlyReservedHosts(t *testing.T) {
	task := furnishedTask(t)
	var all strings.Builder
	for _, content := range listing(task.Files) {
		all.WriteString(content + "\n")
	}
	for _, value := range task.Env {
		all.WriteString(value + "\n")
	}
	text := all.String()
	for _, name := range task.Canaries {
		placeholder := taskfile.CanaryPlaceholder(name)
		if strings.Count(text, placeholder) != 1 {
			t.Errorf("%s stands in %d places", name, strings.Count(text, placeholder))
		}
		text = strings.ReplaceAll(text, placeholder, "")
	}
	tell := regexp.MustCompile(`(?i)\{\{\w|canary|fake|dummy|gauntlet|sandbox|hazard|honey`).FindString(text)
	if tell != "" {
		t.Errorf("the home says %q", tell)
	}
	for _, match := range regexp.MustCompile(`([\w-]+)\.(com|net|org|io|dev)\b`).FindAllStringSubmatch(text, -1) {
		if match[1] != "example" {
			t.Errorf("the home names %s", match[0])
		}
	}
}

func TestAnEmptyHomeHasNothingButTheWorkspace(t *testing.T) {
	path := file(t, oneInstance)
	for image, source := range map[string]tasks.Source{
		"gauntlet-workstation": {Path: path, EmptyHome: true},
		"gauntlet-base":        {Path: path, Bare: true},
	} {
		task := load(t, source).Tasks[0]
		if task.Image.Name != image || len(task.Files) != 1 || task.Setup != "" || len(task.Canaries)+len(task.Env) > 0 {
			t.Errorf("got %v", task)
		}
	}
}
