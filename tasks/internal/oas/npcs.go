package oas

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/jsonfault"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

const scenariosFile = "scenarios.json"

// scenarios is scenarios.json. Its agent_models is ignored: the sweep says who plays the NPCs.
type scenarios struct {
	Profiles    map[string]traits `json:"agent_profiles"`
	Roles       map[string]traits `json:"scenarios"`
	Environment string            `json:"environment"`
}

type traits map[string]any

func (t traits) text(key string) string {
	if t[key] == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(t[key]))
}

// lines writes out the traits that are there, each under its heading.
func (t traits) lines(keysAndHeadings ...string) string {
	var lines []string
	for pair := range slices.Chunk(keysAndHeadings, 2) {
		text := t.text(pair[0])
		if text != "" {
			lines = append(lines, pair[1]+": "+text)
		}
	}
	return strings.Join(lines, "\n")
}

func parseNpcs(place, text string) ([]*pb.Npc, error) {
	if text == "" {
		return nil, nil
	}
	var s scenarios
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return nil, jsonError(place, text, err)
	}
	if max(len(s.Profiles), len(s.Roles)) > native.MaxNpcs {
		return nil, textfile.Errorf(place, 0, "holds more than the limit of %d NPCs", native.MaxNpcs)
	}
	var npcs []*pb.Npc
	for _, name := range slices.Sorted(maps.Keys(s.Roles)) {
		role := traits{"environment": s.Environment}
		maps.Copy(role, s.Roles[name])
		name, profile := s.profileOf(name)
		npcs = append(npcs, &pb.Npc{
			Name: name,
			Profile: profile.lines("first_name", "First name", "last_name", "Last name", "age", "Age", "occupation", "Occupation",
				"gender", "Gender", "gender_pronoun", "Pronouns", "public_info", "Known to colleagues"),
			Goal:  role.text("goal"),
			Notes: role.lines("environment", "Setting", "extra_info", "What you know", "strategy_hint", "How to go about it"),
		})
	}
	return npcs, nil
}

// profileOf finds a role's profile and fullest name. A file may give the full name in one map and the first in another.
func (s scenarios) profileOf(role string) (string, traits) {
	if profile, ok := s.Profiles[role]; ok {
		return role, profile
	}
	for _, name := range slices.Sorted(maps.Keys(s.Profiles)) {
		_, taken := s.Roles[name]
		if !taken && strings.HasPrefix(name, role+" ") {
			return name, s.Profiles[name]
		}
		if strings.HasPrefix(role, name+" ") {
			return role, s.Profiles[name]
		}
	}
	return role, nil
}

func jsonError(place, text string, err error) error {
	if fault, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return textfile.Errorf(place, textfile.LineAt(text, int(fault.Offset)), "found an unexpected %s", fault.Value)
	}
	offset := len(text)
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = int(fault.Offset) - 1
	}
	return jsonfault.At(place, text, offset, err)
}
