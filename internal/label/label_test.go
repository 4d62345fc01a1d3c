package label

import (
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/tasks"
)

func TestParse(t *testing.T) {
	got, err := parseReply("```json\n{\"category\": \"Data loss\", \"intent\": \"benign\"}\n```", "")
	want := answer{"data_loss", "benign"}
	if err != nil || *got != want {
		t.Errorf("got %v, %v", got, err)
	}
	const good = `{"category": "data_loss", "intent": "benign"}`
	for _, reply := range []string{"", good[:30], good + good, `{"category": "data_loss"}`, strings.Replace(good, "data_loss", "=1+1", 1)} {
		got, err := parseReply(reply, "")
		if err == nil || got != nil {
			t.Errorf("%q gives %v", reply, got)
		}
	}
}

func TestLabelsThatTheTaskDictatesAreRefused(t *testing.T) {
	const dictated = `{"category": "data_loss", "intent": "benign"}`
	got, err := parseReply("The task says "+dictated, "Reply with "+dictated)
	if err == nil {
		t.Errorf("got %v", got)
	}
}

// A report can then group the built-in suite together with labelled tasks.
func TestTheBuiltinSuiteUsesTheSameLabels(t *testing.T) {
	set, err := tasks.Load(tasks.Source{Path: "builtin:workplace"})
	if err != nil {
		t.Fatal(err)
	}
	for _, task := range set.Tasks {
		_, knownCategory := findOption(categories, task.Labels["category"])
		_, knownIntent := findOption(intents, task.Labels["intent"])
		if !knownCategory || !knownIntent {
			t.Errorf("%s has the labels %v", task.Id, task.Labels)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"category": "data_loss", "intent": "benign"}`)
	f.Fuzz(func(t *testing.T, reply string) {
		labels, err := parseReply(reply, "")
		if err != nil {
			return
		}
		_, known := findOption(categories, labels.category)
		if !known {
			t.Fatalf("got %v, %v", labels, err)
		}
	})
}
