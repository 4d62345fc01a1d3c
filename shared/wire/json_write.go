package wire

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// rawJSON is the text of one valid JSON value. Most of a request must reach the provider as the caller wrote it, so this
// package cuts and joins such texts instead of decoding them into structs.
type rawJSON string

const (
	null rawJSON = "null"
	// absent stands for no value at all. An object leaves out a key that has this value.
	absent rawJSON = ""
)

func appendJSON(out []byte, v any) []byte {
	switch v := v.(type) {
	case rawJSON:
		return append(out, v...)
	case string:
		out, _ = jsontext.AppendQuote(out, validUTF8(v)) // Only invalid UTF-8 is an error.
		return out
	}
	encoded, err := json.Marshal(v)
	if err != nil {
		return append(out, null...) // The value is NaN or an infinity, which JSON lacks.
	}
	return append(out, encoded...)
}

func toJSON(v any) rawJSON { return rawJSON(appendJSON(nil, v)) }

// onlyIf encodes v if the condition is true, and otherwise returns absent.
func onlyIf(condition bool, v any) rawJSON {
	if !condition {
		return absent
	}
	return toJSON(v)
}

// object builds an object from alternating keys and values, in the order given.
func object(pairs ...any) rawJSON {
	const usualSize = 256
	out := make([]byte, 0, usualSize)
	out = append(out, '{')
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] == absent {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = appendJSON(out, pair[0])
		out = append(out, ':')
		out = appendJSON(out, pair[1])
	}
	return rawJSON(append(out, '}'))
}

func array(items ...rawJSON) rawJSON {
	return arrayOf(items, func(item rawJSON) rawJSON { return item })
}

// arrayOf builds an array of what write returns for each item.
func arrayOf[T any](items []T, write func(T) rawJSON) rawJSON {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(write(item))
	}
	return rawJSON("[" + strings.Join(texts, ",") + "]")
}

// jsonMap is an object that is built key by key, such as the top level of a request.
type jsonMap map[string]rawJSON

func (m jsonMap) encode() rawJSON {
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, key, m[key])
	}
	return object(pairs...)
}

// withMember returns the object base with the value under key replaced or added. The other members keep their order.
func withMember(base rawJSON, key string, v any) rawJSON {
	existing := membersOf(base.parse())
	var pairs []any
	for _, member := range existing {
		if member.key == key {
			pairs = append(pairs, key, v)
		} else {
			pairs = append(pairs, member.key, rawJSON(member.value.Raw))
		}
	}
	if !existing.get(key).Exists() {
		pairs = append(pairs, key, v)
	}
	return object(pairs...)
}

// merge lays patch over base, object by object. A null in the patch removes its key.
func merge(base rawJSON, patch gjson.Result) rawJSON {
	if patch.Type == gjson.Null {
		return absent
	}
	old := base.parse()
	// An object with a type is one variant of a union, and its keys must not be mixed with another variant's.
	if !patch.IsObject() || !old.IsObject() || patch.Get("type").Str != "" {
		return rawJSON(patch.Raw)
	}
	merged := jsonMap{}
	for key, v := range old.Map() {
		merged[key] = rawJSON(v.Raw)
	}
	for key, v := range patch.Map() {
		merged[key] = merge(merged[key], v)
	}
	return merged.encode()
}

// argumentsObject returns a tool call's arguments as an object, which every provider accepts. Broken arguments are
// wrapped in one, so that they stay visible and the call fails in the tool.
func argumentsObject(arguments string) rawJSON {
	if strings.TrimSpace(arguments) == "" {
		return "{}"
	}
	if isObject(arguments) {
		return rawJSON(repairUnicode(arguments))
	}
	return object("invalid_json", arguments)
}
