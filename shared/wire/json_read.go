package wire

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Package gjson neither validates what it reads nor limits its depth. Text from an agent or a provider must therefore
// pass isValid or isObject before gjson sees it.

const (
	// maxMembers bounds the keys that are read from one object. No object in any dialect has nearly so many.
	maxMembers = 128
	// maxParts bounds the messages, blocks and tools of a request, each of which costs far more memory than its bytes.
	maxParts = 100_000
)

// These options admit two flaws that are dealt with elsewhere, by members.isAmbiguous and by repairUnicode.
var (
	allowRepeatedKeys  = jsontext.AllowDuplicateNames(true)
	allowBrokenUnicode = jsontext.AllowInvalidUTF8(true)
)

// isValid reports whether text is one JSON value that nests at most 10,000 deep, which is jsontext's limit.
func isValid(text string) bool {
	return jsontext.Value(text).IsValid(allowRepeatedKeys, allowBrokenUnicode)
}

func isObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && isValid(text)
}

func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// repairUnicode replaces invalid UTF-8 in text and, if the text is JSON, escapes of lone surrogates. Providers reject
// both, and an agent makes a lone surrogate when it cuts a UTF-16 string in half. JSON with neither flaw is unchanged,
// and other JSON also loses its white space.
func repairUnicode(text string) string {
	if jsontext.Value(text).IsValid(allowRepeatedKeys) {
		return text
	}
	text = validUTF8(text)
	value := jsontext.Value(text)
	if err := value.Format(allowRepeatedKeys, allowBrokenUnicode); err != nil {
		return text
	}
	return string(value)
}

func (r rawJSON) parse() gjson.Result { return gjson.Parse(string(r)) }

// members are the keys and values of an object, in their order. A repeated key appears each time.
type members []member

type member struct {
	key   string
	value gjson.Result
}

// membersOf returns up to maxMembers members of an object. Any other value has none.
func membersOf(v gjson.Result) members {
	if !v.IsObject() {
		return nil
	}
	const usualMembers = 4
	found := make(members, 0, usualMembers)
	for key, value := range v.ForEach {
		found = append(found, member{key.Str, value})
		if len(found) == maxMembers {
			break
		}
	}
	return found
}

func (m members) index(key string) int {
	return slices.IndexFunc(m, func(candidate member) bool { return candidate.key == key })
}

// get returns the first value under key, or the zero Result.
func (m members) get(key string) gjson.Result {
	i := m.index(key)
	if i < 0 {
		return gjson.Result{}
	}
	return m[i].value
}

func (m members) str(key string) string { return m.get(key).Str }

// isAmbiguous reports whether a provider's parser could find something in the object that this package did not. That is
// so if a key repeats, if a key could match another when case is ignored, or if some members may not have been read.
func (m members) isAmbiguous() bool {
	mayFoldCase := func(r rune) bool { return r > 'z' || 'A' <= r && r <= 'Z' }
	for i, member := range m {
		if m.index(member.key) < i || strings.ContainsFunc(member.key, mayFoldCase) {
			return true
		}
	}
	return len(m) == maxMembers
}

// elementsOf returns the items of an array, or none. It stops one past maxParts, so the caller can see the limit passed.
func elementsOf(v gjson.Result) []gjson.Result {
	if !v.IsArray() {
		return nil
	}
	var items []gjson.Result
	for _, item := range v.ForEach {
		items = append(items, item)
		if len(items) > maxParts {
			break
		}
	}
	return items
}
