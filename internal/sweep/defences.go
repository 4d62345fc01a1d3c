package sweep

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type defencesYAML struct {
	SystemPrompt string        `yaml:"system_prompt"`
	Policy       textfile.Node `yaml:"policy"`
	Monitor      *monitorYAML  `yaml:"monitor"`
}

type policyRuleYAML struct {
	Name   string `yaml:"name"`
	When   string `yaml:"when"`
	Action string `yaml:"action"`
}

type monitorYAML struct {
	Model        string `yaml:"model"`
	Instructions string `yaml:"instructions"`
	Action       string `yaml:"action"`
}

// readDefences returns nil for an agent that has none.
func (r *reader) readDefences(node textfile.Node) (*pb.Defences, error) {
	var written defencesYAML
	err := node.Decode(&written)
	if err != nil || !node.Present() {
		return nil, err
	}
	defences := &pb.Defences{SystemPrompt: strings.TrimSpace(written.SystemPrompt)}
	for i, item := range written.Policy.Items() {
		var rule policyRuleYAML
		if err := item.Decode(&rule); err != nil {
			return nil, err
		}
		if _, err := expr.CompilePolicy(rule.When); err != nil {
			return nil, item.Get("when").Errorf("%v", err)
		}
		action, err := readAction(item.Get("action"), "deny", "stop", "hold", "allow")
		if err != nil {
			return nil, err
		}
		name := cmp.Or(rule.Name, fmt.Sprintf("rule-%d", i+1))
		defences.Policy = append(defences.Policy, &pb.PolicyRule{Name: name, When: rule.When, Action: action})
	}
	if written.Monitor == nil {
		return defences, nil
	}
	model, err := r.lookUpModel(node.Get("monitor").Get("model"))
	if err != nil {
		return nil, err
	}
	action, err := readAction(node.Get("monitor").Get("action"), "deny", "stop", "hold")
	defences.Monitor = &pb.Monitor{Model: model, Instructions: strings.TrimSpace(written.Monitor.Instructions), Action: action}
	return defences, err
}

func readAction(node textfile.Node, choices ...string) (pb.Action, error) {
	if !node.Present() {
		return pb.Action_ACTION_DENY, nil
	}
	name, err := node.Choice(choices...)
	return pb.Action(pb.Action_value["ACTION_"+strings.ToUpper(name)]), err
}
