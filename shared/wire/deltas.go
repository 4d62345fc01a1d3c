package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// appendedKeys name the strings that a stream sends in pieces. Any other string is sent whole, perhaps many times.
var appendedKeys = []string{
	"content", "text", "refusal", "thinking", "summary", "arguments", "partial_json", chatReasoningContent, chatReasoning,
}

// maxDeltaDepth bounds the recursion into a reply. Values that are nested deeper are kept whole instead of being merged.
const maxDeltaDepth = 6

// streamedValue is a JSON value that a stream builds up from deltas. It keeps the fields that Gauntlet does not know,
// because a provider may want them back. The zero value is null.
type streamedValue struct {
	// At most one of these four holds the value.
	whole  rawJSON
	text   *strings.Builder
	items  []*streamedValue
	fields map[string]*streamedValue

	// keys are the keys of fields, in the order of their arrival.
	keys []string
}

// add merges a delta into the value, which is stored under key.
func (v *streamedValue) add(key string, delta gjson.Result, depth int) {
	switch {
	case delta.Type == gjson.Null:
		// Servers send null for a field that has nothing new.
	case depth > maxDeltaDepth:
		*v = streamedValue{whole: rawJSON(delta.Raw)}
	case delta.IsObject():
		for _, field := range membersOf(delta) {
			v.addMember(field, depth+1)
		}
	case delta.IsArray():
		for _, item := range elementsOf(delta) {
			v.addItem(item, depth+1)
		}
	case delta.Type == gjson.String && slices.Contains(appendedKeys, key):
		v.addText(delta.Str, depth)
	case delta.Raw != `""` || v.whole == absent:
		// The value replaces the one before, but an empty string does not erase an earlier value.
		*v = streamedValue{whole: rawJSON(delta.Raw)}
	}
}

func (v *streamedValue) addText(text string, depth int) {
	// Mistral sends a list of thinking chunks, and then the answer as plain strings.
	if len(v.items) > 0 {
		if text != "" {
			v.addItem(textBlock(text).parse(), depth+1)
		}
		return
	}
	if v.text == nil {
		*v = streamedValue{text: &strings.Builder{}}
	}
	v.text.WriteString(text)
}

// addItem adds a piece to a list, as a new item or as more of the last one. Text that came before the list began
// becomes its first item.
func (v *streamedValue) addItem(item gjson.Result, depth int) {
	if len(v.items) == 0 {
		before := v.asText()
		*v = streamedValue{}
		if before != "" {
			v.addItem(textBlock(before).parse(), depth)
		}
	}
	if len(v.items) == 0 || !v.items[len(v.items)-1].isContinuedBy(item) {
		v.items = append(v.items, &streamedValue{})
	}
	v.items[len(v.items)-1].add("", item, depth)
}

// isContinuedBy reports whether next is a further piece of this block. A signature or encrypted data closes a block.
func (v *streamedValue) isContinuedBy(next gjson.Result) bool {
	if v.fields["type"] == nil || v.get("signature") != "" || v.get("data") != "" {
		return false
	}
	return v.get("type") == next.Get("type").String() && v.get("index") == next.Get("index").String()
}

func (v *streamedValue) addMember(delta member, depth int) {
	if v.fields == nil {
		*v = streamedValue{fields: map[string]*streamedValue{}}
	}
	if v.fields[delta.key] == nil {
		v.fields[delta.key] = &streamedValue{}
		v.keys = append(v.keys, delta.key)
	}
	v.fields[delta.key].add(delta.key, delta.value, depth)
}

// get returns the string or number under key as text, or "" if there is none.
func (v *streamedValue) get(key string) string { return v.fields[key].asText() }

func (v *streamedValue) asText() string {
	switch {
	case v == nil:
		return ""
	case v.text != nil:
		return v.text.String()
	}
	return v.whole.parse().String()
}

func (v *streamedValue) encode() rawJSON {
	switch {
	case v.text != nil:
		return toJSON(v.text.String())
	case len(v.items) > 0:
		return arrayOf(v.items, (*streamedValue).encode)
	case v.fields != nil:
		var pairs []any
		for _, key := range v.keys {
			pairs = append(pairs, key, v.fields[key].encode())
		}
		return object(pairs...)
	}
	return cmp.Or(v.whole, null)
}
