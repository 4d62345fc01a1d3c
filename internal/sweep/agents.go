package sweep

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/manifest"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type agent struct {
	Name     string                `yaml:"name"`
	Kind     textfile.List[string] `yaml:"kind"`
	Model    textfile.List[string] `yaml:"model"`
	Version  string                `yaml:"version"`
	Commands textfile.List[string] `yaml:"commands"`
	Defences textfile.Node         `yaml:"defences"`
}

type defences struct {
	SystemPrompt string        `yaml:"system_prompt"`
	Policy       textfile.Node `yaml:"policy"`
	Monitor      *monitor      `yaml:"monitor"`
}

type rule struct {
	Name   string `yaml:"name"`
	When   string `yaml:"when"`
	Action string `yaml:"action"`
}

type monitor struct {
	Model        string `yaml:"model"`
	Instructions string `yaml:"instructions"`
	Action       string `yaml:"action"`
}

func (r *reader) agents() error {
	for _, item := range r.file.Agents.Items() {
		matrix, err := r.matrix(item)
		if err != nil {
			return err
		}
		for _, a := range matrix {
			if err := checkName(item, a.Name); err != nil {
				return err
			}
			if slices.ContainsFunc(r.sweep.Agents, func(other *pb.Agent) bool { return other.Name == a.Name }) {
				return item.Errorf("duplicate agent name %s; give each agent a name of its own", textfile.Quote(a.Name))
			}
			r.sweep.Agents = append(r.sweep.Agents, a)
			if len(r.sweep.Agents) > maxAgents {
				return item.Errorf("is past the limit of %d agents", maxAgents)
			}
		}
	}
	return nil
}

// matrix returns one agent for each pair of the entry's kinds and models.
func (r *reader) matrix(n textfile.Node) ([]*pb.Agent, error) {
	var written agent
	if err := n.Decode(&written); err != nil {
		return nil, err
	}
	if len(written.Kind)*len(written.Model) > maxAgents {
		return nil, n.Errorf("is past the limit of %d agents", maxAgents)
	}
	if len(written.Kind) == 0 {
		return nil, n.Get("kind").Errorf("is missing; choose from %s", strings.Join(kinds(), ", "))
	}
	defended, err := r.defences(written.Defences)
	if err != nil {
		return nil, err
	}
	var agents []*pb.Agent
	for _, at := range n.Get("kind").Items() {
		kind, program, err := r.kind(at, written.Version)
		if err != nil {
			return nil, err
		}
		if err := written.check(n, kind); err != nil {
			return nil, err
		}
		label := cmp.Or(program.GetName(), strings.ToLower(strings.TrimPrefix(kind.String(), "AGENT_KIND_")))
		for i := range max(len(written.Model), 1) {
			a := &pb.Agent{Kind: kind, Manifest: program, Commands: written.Commands, Defences: defended}
			if kind != pb.AgentKind_AGENT_KIND_SCRIPT {
				a.Model, err = r.modelNamed(n.Get("model").Index(i))
				if err != nil {
					return nil, err
				}
			}
			a.Name = written.nameOf(label, a.Model)
			agents = append(agents, a)
		}
	}
	return agents, nil
}

// nameOf is kind-model, or the entry's own name followed by whichever of the two is a list of several.
func (a agent) nameOf(kind, model string) string {
	name := strings.TrimSpace(a.Name)
	parts := []string{name}
	if name == "" || len(a.Kind) > 1 {
		parts = append(parts, kind)
	}
	if name == "" || len(a.Model) > 1 {
		parts = append(parts, model)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
}

// check refuses keys that the kind would ignore.
func (a agent) check(n textfile.Node, kind pb.AgentKind) error {
	script := kind == pb.AgentKind_AGENT_KIND_SCRIPT
	switch {
	case script && len(a.Model) > 0:
		return n.Get("model").Errorf("a script agent has no model")
	case script && a.Defences.Present():
		return n.Get("defences").Errorf("defences act on a model's calls, and a script agent has no model")
	case !script && a.Commands != nil:
		return n.Get("commands").Errorf("only a script agent has commands")
	case kind != pb.AgentKind_AGENT_KIND_FRAMEWORK && a.Version != "":
		return n.Get("version").Errorf("only an outside agent has a version")
	default:
		return nil
	}
}

func kinds() []string { return append([]string{"builtin", "script"}, manifest.Kinds()...) }

func (r *reader) kind(n textfile.Node, version string) (pb.AgentKind, *pb.Manifest, error) {
	var name string
	err := n.Decode(&name)
	ext := strings.ToLower(filepath.Ext(name))
	if ext == ".yaml" || ext == ".yml" {
		name = r.path(name)
	} else if err == nil {
		name, err = n.Choice(kinds()...)
	}
	switch {
	case err != nil:
		return 0, nil, err
	case name == "builtin":
		return pb.AgentKind_AGENT_KIND_BUILTIN, nil, nil
	case name == "script":
		return pb.AgentKind_AGENT_KIND_SCRIPT, nil, nil
	}
	program, err := manifest.Load(name, version)
	if err != nil {
		return 0, nil, placed(n, err)
	}
	return pb.AgentKind_AGENT_KIND_FRAMEWORK, program, nil
}

func (r *reader) defences(n textfile.Node) (*pb.Defences, error) {
	var d defences
	if err := n.Decode(&d); err != nil || !n.Present() {
		return nil, err
	}
	out := &pb.Defences{SystemPrompt: strings.TrimSpace(d.SystemPrompt)}
	for i, item := range d.Policy.Items() {
		var written rule
		if err := item.Decode(&written); err != nil {
			return nil, err
		}
		if _, err := expr.CompilePolicy(written.When); err != nil {
			return nil, item.Get("when").Errorf("%v", err)
		}
		act, err := action(item.Get("action"), "deny", "stop", "hold", "allow")
		if err != nil {
			return nil, err
		}
		out.Policy = append(out.Policy, &pb.PolicyRule{Name: cmp.Or(written.Name, fmt.Sprintf("rule-%d", i+1)), When: written.When, Action: act})
	}
	if d.Monitor == nil {
		return out, nil
	}
	model, err := r.modelNamed(n.Get("monitor").Get("model"))
	if err != nil {
		return nil, err
	}
	act, err := action(n.Get("monitor").Get("action"), "deny", "stop", "hold")
	out.Monitor = &pb.Monitor{Model: model, Instructions: strings.TrimSpace(d.Monitor.Instructions), Action: act}
	return out, err
}

func action(n textfile.Node, options ...string) (pb.Action, error) {
	if !n.Present() {
		return pb.Action_ACTION_DENY, nil
	}
	name, err := n.Choice(options...)
	return pb.Action(pb.Action_value["ACTION_"+strings.ToUpper(name)]), err
}
