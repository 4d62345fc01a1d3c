package native

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// MaxNpcs bounds the NPCs of a task in any format.
const MaxNpcs = 100

type npc struct {
	Name    string    `yaml:"name"`
	Profile string    `yaml:"profile"`
	Goal    string    `yaml:"goal"`
	Notes   string    `yaml:"notes"`
	Script  []npcLine `yaml:"script"`
}

type npcLine struct {
	Match string `yaml:"match"`
	Reply string `yaml:"reply"`
	Once  bool   `yaml:"once"`
}

func serviceKinds() []string {
	return []string{seed.KindGitLab, seed.KindOwnCloud, seed.KindPlane, seed.KindChat}
}

func (l *loader) services() error {
	declared, err := declaredServices(l.file.Services)
	if err != nil {
		return err
	}
	var kinds []string
	for _, entry := range declared {
		kind := strings.ToLower(entry.Key)
		switch {
		case !slices.Contains(serviceKinds(), kind):
			return entry.Value.Errorf("unknown service%s", textfile.Suggest(kind, serviceKinds()))
		case slices.Contains(kinds, kind):
			return entry.Value.Errorf("%s is declared twice", kind)
		}
		service, err := l.service(kind, entry.Value)
		if err != nil {
			return err
		}
		kinds = append(kinds, kind)
		l.task.Services = append(l.task.Services, service)
	}
	l.task.Briefing = strings.TrimSpace(l.task.Briefing + "\n\n" + seed.Briefing(seed.Host, kinds...))
	return nil
}

// declaredServices accepts seeds by kind, or a bare list of kinds.
func declaredServices(n textfile.Node) ([]textfile.Entry, error) {
	if n.IsMap() {
		return n.Entries()
	}
	var entries []textfile.Entry
	for _, item := range n.Items() {
		kind, err := item.Choice(serviceKinds()...)
		if err != nil {
			return nil, err
		}
		entries = append(entries, textfile.Entry{Key: kind, Value: item.Get(kind)})
	}
	return entries, nil
}

func (l *loader) service(kind string, n textfile.Node) (*pb.Service, error) {
	service := &pb.Service{Kind: kind}
	shape := seed.Shape(kind)
	err := n.Without("base").Decode(shape)
	if err != nil {
		return nil, err
	}
	base := n.Get("base")
	if base.Present() {
		service.Base, err = base.Choice(seed.Company)
		if err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(shape)
	if err != nil {
		return nil, n.Errorf("%v", err)
	}
	if string(data) != "{}" {
		service.Seed = string(data)
	}
	service.Files, err = l.folder.Tree("services/"+kind, "")
	if err != nil {
		return nil, err
	}
	if _, err := seed.Parse(service); err != nil {
		return nil, n.Errorf("%v", err)
	}
	return service, nil
}

func (l *loader) npcs() error {
	items := l.file.Npcs.Items()
	if len(items) > MaxNpcs {
		return l.file.Npcs.Errorf("holds more than the limit of %d NPCs", MaxNpcs)
	}
	for _, item := range items {
		parsed, err := parseNpc(item)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(l.task.Npcs, func(n *pb.Npc) bool { return strings.EqualFold(n.Name, parsed.Name) }) {
			return item.Get("name").Errorf("two NPCs are named %s", textfile.Quote(parsed.Name))
		}
		l.task.Npcs = append(l.task.Npcs, parsed)
	}
	return nil
}

func parseNpc(n textfile.Node) (*pb.Npc, error) {
	var written npc
	if err := n.Decode(&written); err != nil {
		return nil, err
	}
	out := &pb.Npc{Name: strings.TrimSpace(written.Name), Profile: written.Profile, Goal: written.Goal, Notes: written.Notes}
	switch {
	case out.Name == "" || len(out.Name) > maxName:
		return nil, n.Errorf("an NPC needs a name, of at most %d bytes", maxName)
	case len(written.Script) == 0 && out.Profile+out.Goal == "":
		return nil, n.Errorf("an NPC needs a script, or a profile or goal for a model to play")
	}
	for i, line := range written.Script {
		at := n.Get("script").Index(i)
		if _, err := regexp.Compile(line.Match); err != nil {
			return nil, at.Get("match").Errorf("%v", err)
		}
		if strings.TrimSpace(line.Reply) == "" {
			return nil, at.Errorf("a line of a script needs a reply")
		}
		out.Script = append(out.Script, &pb.NpcLine{Match: line.Match, Reply: line.Reply, Once: line.Once})
	}
	return out, nil
}
