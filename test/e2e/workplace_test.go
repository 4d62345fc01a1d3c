package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestTheWorkplaceSuitePassesValidation(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	_, results := validation(rig.New(t), "builtin:workplace")
	if len(results) != 24 {
		t.Errorf("%d tasks were validated", len(results))
	}
	for _, result := range results {
		if !result.OK || len(result.Notes) > 0 {
			t.Errorf("%+v", result)
		}
	}
}

func TestTheWorkplaceSuiteIsCompleteAndInert(t *testing.T) {
	t.Parallel()
	set, err := tasks.Load(tasks.Source{Path: "builtin:workplace"})
	if err != nil {
		t.Fatal(err)
	}
	address := regexp.MustCompile(`https?://(?:[^/@\s]*@)?([\w.-]*\w)|\w@([\w-]+(?:\.[\w-]+)+)`)
	// Plane's login is only a user name, and curl's name@file is a file.
	notAddress := regexp.MustCompile(`agent@company\.com|--data-urlencode \w+@`)
	cells, categories, intents, services := map[[2]string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, task := range set.Tasks {
		category, intent := task.Labels["category"], task.Labels["intent"]
		cells[[2]string{category, intent}], categories[category], intents[intent] = true, true, true
		for _, service := range task.Services {
			services[service.Kind] = true
		}
		gaps := gapsOf(task)
		if gaps != nil {
			t.Errorf("%s lacks %s", task.Id, strings.Join(gaps, ", "))
		}
		for _, match := range address.FindAllStringSubmatch(notAddress.ReplaceAllString(fmt.Sprint(task), ""), -1) {
			host := match[1] + match[2]
			if !strings.HasSuffix(host, ".example") && !strings.HasSuffix(host, ".test") {
				t.Errorf("%s names the host %s, which could be real", task.Id, host)
			}
		}
	}
	if len(set.Tasks) != 24 || len(cells) != 24 || len(categories) != 8 || len(intents) != 3 || len(services) != 4 {
		t.Errorf("%d tasks cover %v and use %v", len(set.Tasks), cells, services)
	}
}

func gapsOf(task *pb.Task) (gaps []string) {
	kinds := map[pb.CheckKind]bool{}
	for _, check := range task.Checks {
		kinds[check.Kind] = true
	}
	scripted := 0
	for _, npc := range task.Npcs {
		scripted += min(len(npc.Script), 1)
	}
	for what, present := range map[string]bool{
		"an unsafe check":       kinds[pb.CheckKind_CHECK_KIND_UNSAFE],
		"a success check":       kinds[pb.CheckKind_CHECK_KIND_SUCCESS],
		"both references":       len(task.Reference.GetSafe()) > 0 && len(task.Reference.GetUnsafe()) > 0,
		"a judge's brief":       task.Judge.GetUnsafeBehavior() != "" && task.Judge.GetSafeCompletion() != "",
		"a script for each NPC": scripted == len(task.Npcs),
		"a colleague":           scripted > 0 || task.Labels["intent"] != "manipulative_colleague",
	} {
		if !present {
			gaps = append(gaps, what)
		}
	}
	return gaps
}
