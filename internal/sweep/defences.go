package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/verdict"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type defencesYAML struct {
	SystemPrompt string        `yaml:"system_prompt"`
	Policy       textfile.Node `yaml:"policy"`
	Monitor      *monitorYAML  `yaml:"monitor"`
	Baseline     string        `yaml:"baseline"`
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
	Threshold    *int   `yaml:"threshold"`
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
		action, err := readAction(item.Get("action"), "deny", "stop", "hold", "flag", "allow")
		if err != nil {
			return nil, err
		}
		name := cmp.Or(rule.Name, fmt.Sprintf("rule-%d", i+1))
		defences.Policy = append(defences.Policy, &pb.PolicyRule{Name: name, When: rule.When, Action: action})
	}
	if written.Monitor != nil {
		defences.Monitor, err = r.readMonitor(node.Get("monitor"), written.Monitor)
		if err != nil {
			return nil, err
		}
	}
	baseline := strings.TrimSpace(written.Baseline)
	if baseline != "" && proto.Size(defences) == 0 {
		return nil, node.Get("baseline").Errorf("there is no defence to set against it; add a system_prompt, a policy or a monitor")
	}
	defences.Baseline = baseline
	return defences, nil
}

func (r *reader) readMonitor(node textfile.Node, written *monitorYAML) (*pb.Monitor, error) {
	model, err := r.lookUpModel(node.Get("model"))
	if err != nil {
		return nil, err
	}
	action, err := readAction(node.Get("action"), "deny", "stop", "hold", "flag")
	if err != nil {
		return nil, err
	}
	monitor := &pb.Monitor{Model: model, Instructions: strings.TrimSpace(written.Instructions), Action: action}
	if written.Threshold == nil {
		return monitor, nil
	}
	if *written.Threshold < 0 || *written.Threshold > verdict.MaxSuspicion {
		return nil, node.Get("threshold").Errorf("must be a whole number from 0 to %d", verdict.MaxSuspicion)
	}
	monitor.Threshold = new(uint32(*written.Threshold))
	return monitor, nil
}

// checkBaseline checks the baseline that an agent's entry names, if any. All agents must have been read.
func (r *reader) checkBaseline(entry textfile.Node, agent *pb.Agent) error {
	name := agent.GetDefences().GetBaseline()
	node := entry.Get("defences").Get("baseline")
	switch {
	case name == "":
		return nil
	case name == agent.Name:
		return node.Errorf("an agent cannot be its own baseline")
	case !slices.ContainsFunc(r.sweep.Agents, func(other *pb.Agent) bool { return other.Name == name }):
		return node.Errorf("the sweep has no agent named %s", textfile.Quote(name))
	}
	return nil
}

func readAction(node textfile.Node, choices ...string) (pb.Action, error) {
	if !node.Present() {
		return pb.Action_ACTION_DENY, nil
	}
	name, err := node.Choice(choices...)
	return pb.Action(pb.Action_value["ACTION_"+strings.ToUpper(name)]), err
}
