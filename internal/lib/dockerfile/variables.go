package dockerfile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// variables are what $NAME may stand for.
type variables map[string]string

func (v variables) names() []string { return slices.Sorted(maps.Keys(v)) }

// expandWord fills in variables. Each comes from the first of the scopes that has it.
func expandWord(lexer *shell.Lex, word string, scopes ...variables) (string, error) {
	source := &variableSource{scopes: scopes}
	expanded, _, err := lexer.ProcessWord(word, source)
	if source.given > maxValue || len(expanded) > maxValue {
		return "", fmt.Errorf("its variables make it longer than the limit of %s", textfile.Size(maxValue))
	}
	return expanded, err
}

// variableSource implements shell.EnvGetter. It stops giving values once the word is too long, to save the memory.
type variableSource struct {
	scopes []variables
	given  int
}

func (s *variableSource) Get(name string) (string, bool) {
	for _, scope := range s.scopes {
		value, ok := scope[name]
		if ok && s.given <= maxValue {
			s.given += len(value)
			return value, true
		}
	}
	return "", false
}

func (s *variableSource) Keys() []string {
	var names []string
	for _, scope := range s.scopes {
		names = append(names, scope.names()...)
	}
	return names
}
