package tool

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// parameters is the part of JSON Schema that the tools use.
type parameters struct {
	Properties map[string]struct {
		Type string
		Enum []string
	}
	Required []string
}

// decodeArguments refuses arguments that are missing, mistyped or unknown, and names them. A tool that guessed would
// act in the agent's name: creating a file with no text would erase it.
//
// Arguments are read as policies and checks read them: by the exact key, and by its last value. A null stands for an
// absent argument, because that is how models that must give every key leave one out.
func decodeArguments(arguments string, spec Spec, into any) error {
	var allowed parameters
	if err := json.Unmarshal([]byte(spec.Schema), &allowed); err != nil {
		return fmt.Errorf("the tool's schema: %w", err)
	}
	var given map[string]json.RawMessage
	if err := json.Unmarshal([]byte(cmp.Or(arguments, "{}")), &given); err != nil {
		return fmt.Errorf("the arguments are not a JSON object: %w", err)
	}
	maps.DeleteFunc(given, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	problems := allowed.findProblems(given, spec.Operations)
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	exact, err := json.Marshal(given)
	if err != nil {
		return err
	}
	return json.Unmarshal(exact, into)
}

func (p parameters) findProblems(given map[string]json.RawMessage, operations map[string][]string) []string {
	const maxUnknown = 200
	var problems, unknown []string
	required := p.Required
	for _, name := range slices.Sorted(maps.Keys(given)) {
		property, known := p.Properties[name]
		switch {
		case !known:
			unknown = append(unknown, name)
		case !hasType(given[name], property.Type):
			problems = append(problems, fmt.Sprintf("the argument %s must be of type %s", name, property.Type))
		case property.Enum != nil:
			var operation string
			_ = json.Unmarshal(given[name], &operation) // Its type has been checked.
			if !slices.Contains(property.Enum, operation) {
				problems = append(problems, fmt.Sprintf("the argument %s must be one of %s", name, strings.Join(property.Enum, ", ")))
			}
			required = slices.Concat(required, operations[operation])
		}
	}
	for _, name := range required {
		if given[name] == nil {
			problems = append(problems, fmt.Sprintf("the argument %s is missing", name))
		}
	}
	if len(unknown) > 0 {
		unknownNames := plain.Clip(strings.Join(unknown, " or "), maxUnknown)
		knownNames := strings.Join(slices.Sorted(maps.Keys(p.Properties)), ", ")
		problems = append(problems, fmt.Sprintf("there is no argument %s (this tool has %s)", unknownNames, knownNames))
	}
	return problems
}

func hasType(value json.RawMessage, schemaType string) bool {
	switch schemaType {
	case "integer":
		return json.Unmarshal(value, new(int)) == nil
	case "boolean":
		return json.Unmarshal(value, new(bool)) == nil
	}
	return json.Unmarshal(value, new(string)) == nil
}
