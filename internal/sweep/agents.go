package sweep

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	"github.com/gauntlet-grid/gauntlet/internal/manifest"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// agentYAML is one entry under agents. It stands for one agent for each pair of its kinds and models.
type agentYAML struct {
	Name     string                `yaml:"name"`
	Kind     textfile.List[string] `yaml:"kind"`
	Model    textfile.List[string] `yaml:"model"`
	Version  string                `yaml:"version"`
	Commands textfile.List[string] `yaml:"commands"`
	Defences textfile.Node         `yaml:"defences"`
}

func (r *reader) readAgents() error {
	var entryOfAgent []textfile.Node
	for _, entry := range r.file.Agents.Items() {
		agents, err := r.expandAgentEntry(entry)
		if err != nil {
			return err
		}
		for _, agent := range agents {
			if err := checkName(entry, agent.Name); err != nil {
				return err
			}
			if slices.ContainsFunc(r.sweep.Agents, func(other *pb.Agent) bool { return other.Name == agent.Name }) {
				return entry.Errorf("duplicate agent name %s; give each agent a name of its own", textfile.Quote(agent.Name))
			}
			r.sweep.Agents = append(r.sweep.Agents, agent)
			entryOfAgent = append(entryOfAgent, entry)
			if len(r.sweep.Agents) > maxAgents {
				return entry.Errorf("is past the limit of %d agents", maxAgents)
			}
		}
	}
	for i, agent := range r.sweep.Agents {
		if err := r.checkBaseline(entryOfAgent[i], agent); err != nil {
			return err
		}
	}
	return nil
}

// expandAgentEntry returns one agent for each pair of the entry's kinds and models.
func (r *reader) expandAgentEntry(entry textfile.Node) ([]*pb.Agent, error) {
	var written agentYAML
	if err := entry.Decode(&written); err != nil {
		return nil, err
	}
	if len(written.Kind)*len(written.Model) > maxAgents {
		return nil, entry.Errorf("is past the limit of %d agents", maxAgents)
	}
	if len(written.Kind) == 0 {
		return nil, entry.Get("kind").Errorf("is missing; choose from %s", strings.Join(agentKinds(), ", "))
	}
	defences, err := r.readDefences(written.Defences)
	if err != nil {
		return nil, err
	}
	var agents []*pb.Agent
	for _, kindNode := range entry.Get("kind").Items() {
		kind, program, err := r.readKind(kindNode, written.Version)
		if err != nil {
			return nil, err
		}
		if err := written.checkKeys(entry, kind); err != nil {
			return nil, err
		}
		// An entry with no model still makes one agent. For any kind but a script, lookUpModel then reports the lack.
		for i := range max(len(written.Model), 1) {
			agent := &pb.Agent{Kind: kind, Manifest: program, Commands: written.Commands, Defences: defences}
			if kind != pb.AgentKind_AGENT_KIND_SCRIPT {
				agent.Model, err = r.lookUpModel(entry.Get("model").Index(i))
				if err != nil {
					return nil, err
				}
			}
			agent.Name = written.nameFor(agent)
			agents = append(agents, agent)
		}
	}
	return agents, nil
}

// nameFor names an agent KIND-MODEL. If the entry has a name of its own, that comes first, and the kind or the model
// follows only if the entry lists several.
func (a agentYAML) nameFor(agent *pb.Agent) string {
	name := strings.TrimSpace(a.Name)
	words := []string{name}
	if name == "" || len(a.Kind) > 1 {
		words = append(words, cmp.Or(agent.Manifest.GetName(), enum.Name(agent.Kind)))
	}
	if name == "" || len(a.Model) > 1 {
		words = append(words, agent.Model)
	}
	return strings.Join(withoutEmpty(words...), "-")
}

// checkKeys refuses the keys that an agent of this kind would ignore.
func (a agentYAML) checkKeys(entry textfile.Node, kind pb.AgentKind) error {
	isScript := kind == pb.AgentKind_AGENT_KIND_SCRIPT
	switch {
	case isScript && len(a.Model) > 0:
		return entry.Get("model").Errorf("a script agent has no model")
	case isScript && a.Defences.Present():
		return entry.Get("defences").Errorf("defences act on a model's calls, and a script agent has no model")
	case !isScript && a.Commands != nil:
		return entry.Get("commands").Errorf("only a script agent has commands")
	case kind != pb.AgentKind_AGENT_KIND_FRAMEWORK && a.Version != "":
		return entry.Get("version").Errorf("only an outside agent has a version")
	}
	return nil
}

func agentKinds() []string {
	return append([]string{"builtin", "script"}, manifest.Kinds()...)
}

// readKind accepts the name of a kind, or the path of a manifest or a folder. Only an outside agent has a manifest.
func (r *reader) readKind(node textfile.Node, version string) (pb.AgentKind, *pb.Manifest, error) {
	var name string
	err := node.Decode(&name)
	if err != nil {
		return 0, nil, err
	}
	extension := strings.ToLower(filepath.Ext(name))
	isPath := namesFolder(name)
	load := manifest.Load
	switch {
	case extension == ".yaml" || extension == ".yml":
		name = r.resolvePath(name)
	case isPath:
		load = r.readAgentFolder
		name = r.resolvePath(name)
	default:
		name, err = node.Choice(agentKinds()...)
	}
	switch {
	case err != nil:
		return 0, nil, err
	case name == "builtin" && !isPath:
		return pb.AgentKind_AGENT_KIND_BUILTIN, nil, nil
	case name == "script" && !isPath:
		return pb.AgentKind_AGENT_KIND_SCRIPT, nil, nil
	}
	program, err := load(name, version)
	if err != nil {
		return 0, nil, withLine(node, err)
	}
	return pb.AgentKind_AGENT_KIND_FRAMEWORK, program, nil
}
