// Package agentspec holds the rules of an agent's manifest that its loader and the workers must agree on.
package agentspec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// placeholder matches {{name}} and {{name|default}}.
var placeholder = regexp.MustCompile(`\{\{([a-z_]+)(?:\|([^{}]*))?\}\}`)

// Values fill a manifest's placeholders.
type Values struct {
	// Agent is the folder of the installed files. Only Agent and Version are known while the agent is installed.
	Agent, Version string
	// Home is an empty folder for the agent's own state.
	Home, Workdir string
	// Gateway is the gateway's origin, and Key is a dummy API key.
	Gateway, Key string
	// Session is a UUID that stays the same for all turns.
	Session string
	// ContextWindow and MaxTokens are empty unless the sweep sets them.
	Model, ContextWindow, MaxTokens string
}

func (v Values) byName() map[string]string {
	return map[string]string{
		"agent":          v.Agent,
		"version":        v.Version,
		"home":           v.Home,
		"workdir":        v.Workdir,
		"gateway":        v.Gateway,
		"key":            v.Key,
		"session":        v.Session,
		"model":          v.Model,
		"context_window": v.ContextWindow,
		"max_tokens":     v.MaxTokens,
	}
}

// Expand replaces each {{name}} or {{name|default}} in text. Values pass through escape, which may be nil.
func (v Values) Expand(text string, escape func(string) string) string {
	values := v.byName()
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		parts := placeholder.FindStringSubmatch(found)
		value := cmp.Or(values[parts[1]], parts[2])
		if escape != nil {
			return escape(value)
		}
		return value
	})
}

// CheckText returns an error for the first unknown placeholder in text. If installing is set, only {{agent}} and
// {{version}} are known.
func CheckText(text string, installing bool) error {
	known := []string{"agent", "version"}
	if !installing {
		known = slices.Sorted(maps.Keys(Values{}.byName()))
	}
	for _, parts := range placeholder.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(known, parts[1]) {
			return fmt.Errorf("unknown placeholder {{%s}}; here there are %s", parts[1], strings.Join(known, ", "))
		}
	}
	return nil
}

// packageForms match a name and a version, and nothing that the package manager could take for a flag, a path, a URL
// or another channel.
var packageForms = map[string]*regexp.Regexp{
	"conda": regexp.MustCompile(`^\w[\w.-]*([=<>!~][\w.*,=<>!~]+)?$`),
	"npm":   regexp.MustCompile(`^(@\w[\w.-]*/)?\w[\w.-]*(@[\w^~<>=][\w.+^~<>=*-]*)?$`),
	"pip":   regexp.MustCompile(`^\w[\w.-]*(\[[\w,-]+\])?([=<>!~][\w.*+,=<>!~]+)?$`),
}

// fileEnding matches a name that a package manager would take for a local file.
var fileEnding = regexp.MustCompile(`(?i)\.(tgz|tar|gz|bz2|xz|zip|whl|conda|ya?ml|txt|lock)($|\[)`)

// CheckPackage returns an error unless spec is only a name and a version for "conda", "npm" or "pip". Packages are
// fetched on a worker's host, whose files and network a manifest must not reach.
func CheckPackage(manager, spec string) error {
	pattern := packageForms[manager]
	if pattern == nil || !pattern.MatchString(spec) || fileEnding.MatchString(spec) {
		return fmt.Errorf("%.80q is not a package for %s: give a name and a version, not a path, URL or channel", spec, manager)
	}
	return nil
}
