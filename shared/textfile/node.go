package textfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Node is a YAML value with its place in its file. A value that is absent has the place of its parent.
type Node struct {
	file string
	line int
	// path holds the keys and indexes that lead to the value, such as agents[0].model.
	path  string
	value *yaml.Node
}

// Entry is one key of a mapping, with its value.
type Entry struct {
	Key   string
	Value Node
}

// File returns the name of the file that holds n.
func (n Node) File() string { return n.file }

// Errorf returns an *Error at n, led by the keys that reach it.
func (n Node) Errorf(format string, args ...any) error {
	cause := fmt.Sprintf(format, args...)
	if n.path != "" {
		cause = n.path + ": " + cause
	}
	return &Error{File: n.file, Line: n.line, Cause: cause}
}

// Present reports whether n was given a value other than null.
func (n Node) Present() bool { return !isNull(n.value) }

// IsMap reports whether n is a mapping.
func (n Node) IsMap() bool { return n.value != nil && n.value.Kind == yaml.MappingNode }

func (n Node) isList() bool { return n.value != nil && n.value.Kind == yaml.SequenceNode }

// child returns a Node in the same file. It follows aliases.
func (n Node) child(path string, line int, value *yaml.Node) Node {
	for value != nil && value.Alias != nil {
		value = value.Alias
	}
	return Node{file: n.file, line: line, path: path, value: value}
}

func (n Node) keyPath(key string) string {
	if n.path == "" {
		return key
	}
	return n.path + "." + key
}

// Get returns the value of a key. If no key is spelled exactly so, letter case is ignored.
func (n Node) Get(key string) Node {
	found := n.child(n.keyPath(key), n.line, nil)
	entries, _ := n.Entries() // A value that is not a mapping has no keys.
	for _, entry := range entries {
		if entry.Key == key {
			return entry.Value
		}
		if strings.EqualFold(entry.Key, key) {
			found = entry.Value
		}
	}
	return found
}

// Items returns the values of a sequence. Any other value counts as a sequence of one.
func (n Node) Items() []Node {
	if !n.Present() {
		return nil
	}
	if !n.isList() {
		return []Node{n}
	}
	items := make([]Node, len(n.value.Content))
	for i := range items {
		items[i] = n.Index(i)
	}
	return items
}

// Index returns item i of [Node.Items], or an absent value.
func (n Node) Index(i int) Node {
	if !n.isList() && i == 0 {
		return n
	}
	if !n.isList() || i >= len(n.value.Content) {
		return n.child(n.path, n.line, nil)
	}
	item := n.value.Content[i]
	return n.child(fmt.Sprintf("%s[%d]", n.path, i), item.Line, item)
}

// Entries returns the keys of a mapping in order, followed by those that it takes from others with <<.
func (n Node) Entries() ([]Entry, error) {
	if !n.Present() {
		return nil, nil
	}
	if !n.IsMap() {
		return nil, n.mismatch("keys and values")
	}
	var entries []Entry
	var merged []Node
	seenOnLine := map[string]int{}
	for pair := range slices.Chunk(n.value.Content, 2) {
		key := n.child(n.path, pair[0].Line, pair[0])
		if key.value.Kind != yaml.ScalarNode {
			return nil, key.Errorf("a key must be plain text; put text that starts with { in quotes")
		}
		name := key.value.Value
		value := n.child(n.keyPath(name), key.line, pair[1])
		if key.value.ShortTag() == "!!merge" {
			merged = append(merged, value.Items()...)
			continue
		}
		if first, ok := seenOnLine[name]; ok {
			return nil, key.Errorf("the key %s is already on line %d", Quote(name), first)
		}
		seenOnLine[name] = key.line
		entries = append(entries, Entry{name, value})
	}
	for _, other := range merged {
		other.path = n.path
		inherited, err := other.Entries()
		if err != nil {
			return nil, err
		}
		for _, entry := range inherited {
			if _, ok := seenOnLine[entry.Key]; !ok {
				seenOnLine[entry.Key] = entry.Value.line
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

// Without returns a copy of a mapping without one key, which matches in any letter case.
func (n Node) Without(key string) Node {
	if !n.IsMap() {
		return n
	}
	rest := *n.value
	rest.Content = nil
	for pair := range slices.Chunk(n.value.Content, 2) {
		if !strings.EqualFold(pair[0].Value, key) {
			rest.Content = append(rest.Content, pair...)
		}
	}
	n.value = &rest
	return n
}

// Choice returns the one of the options that n names, whatever its letter case.
func (n Node) Choice(options ...string) (string, error) {
	if !n.Present() {
		return "", n.Errorf("is missing; choose from %s", strings.Join(options, ", "))
	}
	text, err := n.scalar("one of " + strings.Join(options, ", "))
	if err != nil {
		return "", err
	}
	for _, option := range options {
		if strings.EqualFold(strings.TrimSpace(text), option) {
			return option, nil
		}
	}
	return "", n.Errorf("unknown value %s%s", Quote(text), Suggest(text, options))
}

// JSON returns n as compact JSON with sorted keys, so that equal values give equal bytes.
func (n Node) JSON() ([]byte, error) {
	value, err := n.toAny()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, n.Errorf("%v", err)
	}
	return bytes.TrimSpace(out.Bytes()), nil
}

// toAny returns n as maps, slices and scalars.
func (n Node) toAny() (any, error) {
	switch {
	case !n.Present():
		return nil, nil
	case n.IsMap():
		object := map[string]any{}
		err := n.Decode(&object)
		return object, err
	case n.isList():
		list := []any{}
		err := n.Decode(&list)
		return list, err
	}
	switch n.value.ShortTag() {
	case "!!int", "!!float", "!!bool":
		var value any
		err := n.value.Decode(&value)
		number, _ := value.(float64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, n.mismatch("a value that JSON can hold")
		}
		return value, nil
	default:
		return n.value.Value, nil
	}
}

func (n Node) scalar(want string) (string, error) {
	if n.value == nil || n.value.Kind != yaml.ScalarNode {
		return "", n.mismatch(want)
	}
	return n.value.Value, nil
}

func (n Node) mismatch(want string) error {
	switch {
	case n.IsMap() && want == wantText:
		return n.Errorf(`expected text, found keys and values; put text that holds ": " or starts with { in quotes`)
	case n.IsMap():
		return n.Errorf("expected %s, found keys and values", want)
	case n.isList():
		return n.Errorf("expected %s, found a list", want)
	case !n.Present():
		return n.Errorf("expected %s, found nothing", want)
	default:
		return n.Errorf("expected %s, found %s", want, Quote(n.value.Value))
	}
}
