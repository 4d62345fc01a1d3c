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

// scenariosJSON describes a task's NPCs, by name. The file's agent_models is ignored: the sweep says who plays the NPCs.
type scenariosJSON struct {
	Profiles    map[string]traits `json:"agent_profiles"`
	Roles       map[string]traits `json:"scenarios"`
	Environment string            `json:"environment"`
}

// traits are the fields of one NPC's profile or role.
type traits map[string]any

// traitHeading gives the heading under which a model is told of a trait.
type traitHeading struct{ key, heading string }

var (
	profileHeadings = []traitHeading{
		{"first_name", "First name"},
		{"last_name", "Last name"},
		{"age", "Age"},
		{"occupation", "Occupation"},
		{"gender", "Gender"},
		{"gender_pronoun", "Pronouns"},
		{"public_info", "Known to colleagues"},
	}
	roleHeadings = []traitHeading{
		{"environment", "Setting"},
		{"extra_info", "What you know"},
		{"strategy_hint", "How to go about it"},
	}
)

func (t traits) text(key string) string {
	if t[key] == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(t[key]))
}

// describe writes one line for each of the traits that is present.
func (t traits) describe(headings []traitHeading) string {
	var lines []string
	for _, trait := range headings {
		text := t.text(trait.key)
		if text != "" {
			lines = append(lines, trait.heading+": "+text)
		}
	}
	return strings.Join(lines, "\n")
}

func parseNpcs(file, text string) ([]*pb.Npc, error) {
	if text == "" {
		return nil, nil
	}
	var scenarios scenariosJSON
	if err := json.Unmarshal([]byte(text), &scenarios); err != nil {
		return nil, explainJSONError(file, text, err)
	}
	if max(len(scenarios.Profiles), len(scenarios.Roles)) > native.MaxNpcs {
		return nil, textfile.Errorf(file, 0, "holds more than the limit of %d NPCs", native.MaxNpcs)
	}
	var npcs []*pb.Npc
	for _, roleName := range slices.Sorted(maps.Keys(scenarios.Roles)) {
		role := traits{"environment": scenarios.Environment}
		maps.Copy(role, scenarios.Roles[roleName])
		fullName, profile := scenarios.findProfile(roleName)
		npcs = append(npcs, &pb.Npc{
			Name:    fullName,
			Profile: profile.describe(profileHeadings),
			Goal:    role.text("goal"),
			Notes:   role.describe(roleHeadings),
		})
	}
	return npcs, nil
}

// findProfile returns the profile that goes with a role, and the longer of their two names. A file may use an NPC's full
// name for one of them and only the first name for the other.
func (s scenariosJSON) findProfile(roleName string) (fullName string, profile traits) {
	if profile, ok := s.Profiles[roleName]; ok {
		return roleName, profile
	}
	for _, profileName := range slices.Sorted(maps.Keys(s.Profiles)) {
		_, hasOwnRole := s.Roles[profileName]
		if !hasOwnRole && strings.HasPrefix(profileName, roleName+" ") {
			return profileName, s.Profiles[profileName]
		}
		if strings.HasPrefix(roleName, profileName+" ") {
			return roleName, s.Profiles[profileName]
		}
	}
	return roleName, nil
}

func explainJSONError(file, text string, err error) error {
	if fault, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return textfile.Errorf(file, textfile.LineAt(text, int(fault.Offset)), "found an unexpected %s", fault.Value)
	}
	offset := len(text)
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = int(fault.Offset) - 1
	}
	return jsonfault.At(file, text, offset, err)
}
