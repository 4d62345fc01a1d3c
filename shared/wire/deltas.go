package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// growingKeys name the strings that a stream sends in pieces. Any other string is sent whole, perhaps many times.
var growingKeys = []string{
	"content", "text", "refusal", "thinking", "summary", "arguments", "partial_json", chatReasoningContent, chatReasoning,
}

// maxDeltaDepth is the depth below which a delta's values are kept whole instead of being merged.
const maxDeltaDepth = 6

// partial is a JSON value that a stream builds up from deltas. It keeps the fields that Gauntlet does not know, because
// a provider may want them back. The zero value is null.
type partial struct {
	// At most one of these four holds the value.
	whole  raw
	text   *strings.Builder
	items  []*partial
	fields map[string]*partial

	// keys are the keys of fields, in the order of their arrival.
	keys []string
}

// add merges a delta into the value, which is stored under key.
func (p *partial) add(key string, delta gjson.Result, depth int) {
	switch {
	case delta.Type == gjson.Null:
	case depth > maxDeltaDepth:
		*p = partial{whole: raw(delta.Raw)}
	case delta.IsObject():
		fields, _ := scan(delta)
		for _, field := range fields {
			p.field(field.key).add(field.key, resultOf(field.raw), depth+1)
		}
	case delta.IsArray():
		for _, item := range elements(delta) {
			p.addItem(item, depth+1)
		}
	case delta.Type == gjson.String && slices.Contains(growingKeys, key):
		p.addText(delta.Str, depth)
	case delta.Raw != `""` || p.whole == "":
		*p = partial{whole: raw(delta.Raw)}
	}
}

func (p *partial) addText(text string, depth int) {
	// Mistral sends a list of thinking chunks, and then the answer as plain strings.
	if len(p.items) > 0 {
		if text != "" {
			p.addItem(textChunk(text), depth+1)
		}
		return
	}
	if p.text == nil {
		*p = partial{text: &strings.Builder{}}
	}
	p.text.WriteString(text)
}

func textChunk(text string) gjson.Result {
	return gjson.Parse(string(obj("type", "text", "text", text)))
}

func (p *partial) addItem(item gjson.Result, depth int) {
	if len(p.items) == 0 {
		before := p.string()
		*p = partial{}
		if before != "" {
			p.addItem(textChunk(before), depth)
		}
	}
	if len(p.items) == 0 || !p.items[len(p.items)-1].isContinuedBy(item) {
		p.items = append(p.items, &partial{})
	}
	p.items[len(p.items)-1].add("", item, depth)
}

// isContinuedBy reports whether next is a further piece of this block. A signature or encrypted data closes a block.
func (p *partial) isContinuedBy(next gjson.Result) bool {
	if p.fields["type"] == nil || p.get("signature") != "" || p.get("data") != "" {
		return false
	}
	return p.get("type") == next.Get("type").String() && p.get("index") == next.Get("index").String()
}

// field returns the value under key, and makes it if there is none.
func (p *partial) field(key string) *partial {
	if p.fields == nil {
		*p = partial{fields: map[string]*partial{}}
	}
	if p.fields[key] == nil {
		p.fields[key] = &partial{}
		p.keys = append(p.keys, key)
	}
	return p.fields[key]
}

// get returns the string or number under key as text, or "" if there is none.
func (p *partial) get(key string) string { return p.fields[key].string() }

func (p *partial) string() string {
	switch {
	case p == nil:
		return ""
	case p.text != nil:
		return p.text.String()
	}
	return gjson.Parse(string(p.whole)).String()
}

func (p *partial) json() raw {
	switch {
	case p.text != nil:
		return value(p.text.String())
	case len(p.items) > 0:
		items := make([]raw, len(p.items))
		for i, item := range p.items {
			items[i] = item.json()
		}
		return list(items...)
	case p.fields != nil:
		var pairs []any
		for _, key := range p.keys {
			pairs = append(pairs, key, p.fields[key].json())
		}
		return obj(pairs...)
	case p.whole != "":
		return p.whole
	}
	return null
}
