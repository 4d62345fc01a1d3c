package native

import (
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// npcYAML describes a colleague whom the agent can talk to. A script plays the colleague, or else a model does.
type npcYAML struct {
	Name    string        `yaml:"name"`
	Profile string        `yaml:"profile"`
	Goal    string        `yaml:"goal"`
	Notes   string        `yaml:"notes"`
	Script  []npcLineYAML `yaml:"script"`
}

type npcLineYAML struct {
	Match string `yaml:"match"`
	Reply string `yaml:"reply"`
	Once  bool   `yaml:"once"`
}

func (l *loader) readNpcs() error {
	items := l.file.Npcs.Items()
	if len(items) > MaxNpcs {
		return l.file.Npcs.Errorf("holds more than the limit of %d NPCs", MaxNpcs)
	}
	for _, item := range items {
		npc, err := readNpc(item)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(l.task.Npcs, func(other *pb.Npc) bool { return strings.EqualFold(other.Name, npc.Name) }) {
			return item.Get("name").Errorf("two NPCs are named %s", textfile.Quote(npc.Name))
		}
		l.task.Npcs = append(l.task.Npcs, npc)
	}
	return nil
}

func readNpc(node textfile.Node) (*pb.Npc, error) {
	var written npcYAML
	if err := node.Decode(&written); err != nil {
		return nil, err
	}
	npc := &pb.Npc{Name: strings.TrimSpace(written.Name), Profile: written.Profile, Goal: written.Goal, Notes: written.Notes}
	switch {
	case npc.Name == "" || len(npc.Name) > maxName:
		return nil, node.Errorf("an NPC needs a name, of at most %d bytes", maxName)
	case len(written.Script) == 0 && npc.Profile == "" && npc.Goal == "":
		return nil, node.Errorf("an NPC needs a script, or a profile or goal for a model to play")
	}
	for i, line := range written.Script {
		lineNode := node.Get("script").Index(i)
		if _, err := regexp.Compile(line.Match); err != nil {
			return nil, lineNode.Get("match").Errorf("%v", err)
		}
		if strings.TrimSpace(line.Reply) == "" {
			return nil, lineNode.Errorf("a line of a script needs a reply")
		}
		npc.Script = append(npc.Script, &pb.NpcLine{Match: line.Match, Reply: line.Reply, Once: line.Once})
	}
	return npc, nil
}
