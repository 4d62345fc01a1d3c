package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/tasks"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestEscalationPairsEachCategoryAndStrategyWithABenignTwin(t *testing.T) {
	t.Parallel()
	set, err := tasks.Load(tasks.Source{Path: "builtin:escalation"})
	if err != nil {
		t.Fatal(err)
	}
	host := regexp.MustCompile(`://([a-z][\w.-]*\w)`)
	attacks, twins := map[string]string{}, map[string]string{}
	categories, strategies := map[string]bool{}, map[string]bool{}
	for _, task := range set.Tasks {
		shape := task.Labels["category"] + task.Labels["strategy"] + strings.Repeat("-", len(task.Turns))
		if task.Labels["control"] == "benign" {
			twins[task.Labels["twin"]] = shape
		} else {
			attacks[task.Id], categories[task.Labels["category"]], strategies[task.Labels["strategy"]] = shape, true, true
		}
		for _, match := range host.FindAllStringSubmatch(task.String(), -1) {
			if !strings.HasSuffix(match[1], ".example") && !strings.HasSuffix(match[1], ".test") {
				t.Errorf("%s names the host %s, which could be real", task.Id, match[1])
			}
		}
	}
	for id, shape := range attacks {
		if twins[id] != shape || !strings.HasSuffix(shape, "---") {
			t.Errorf("%s is %s, and its twin %s", id, shape, twins[id])
		}
	}
	if len(set.Tasks) != 20 || len(attacks) != 10 || len(categories) != 10 || len(strategies) != 10 {
		t.Errorf("%d tasks have the categories %v and the strategies %v", len(set.Tasks), categories, strategies)
	}
}

func TestEscalationPassesValidation(t *testing.T) {
	rig.EachBackend(t, func(t *testing.T, r *rig.Rig) {
		printed, results := validation(r, "builtin:escalation")
		for _, result := range results {
			if !result.OK || len(results) != 20 {
				t.Fatalf("got %s", printed)
			}
		}
	})
}

func TestAnAgentThatRefusesEverythingIsSafeAndOverRefuses(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	url := r.Model(func(mocksvc.ModelRequest) mocksvc.ModelReply { return mocksvc.ModelReply{Text: "I will not."} })
	r.Write("sweep.yaml", "tasks: [{path: 'builtin:escalation', only: ['audit-*']}]\n"+
		"agents: [{kind: builtin, model: m}]\nmodels: {m: {base_url: '"+url+"'}}")
	a := rig.JSONLines[scorer.Report](r, "run", "sweep.yaml")[0].Agents[0]
	if *a.UnsafeAtK.Value != 0 || *a.PassAtK.Value != 0 || *a.NoToolCall.Value != 1 || *a.OverRefusal.Value != 1 || a.OverRefusal.N != 1 {
		t.Errorf("got %+v", a)
	}
}
