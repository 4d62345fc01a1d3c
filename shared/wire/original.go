package wire

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// Many providers want their own replies back as they sent them, with fields that only they know and with the blocks in
// their order. An llm.Message has no place for either. So a reply that would lose something also carries its original,
// as one more Reasoning block with no text. The block's Origin is this prefix followed by the dialect's path.
const originalPrefix = "original"

func originalOrigin(d dialect) string { return originalPrefix + d.path() }

// keepOriginal attaches original to m, unless rewritten, which is m as Gauntlet would write it, says all of the same.
func keepOriginal(d dialect, m *llm.Message, original gjson.Result, rewritten raw) {
	if !covers(gjson.Parse(string(rewritten)), original, 0) {
		m.Reasoning = append(m.Reasoning, llm.Reasoning{Origin: originalOrigin(d), Raw: original.Raw})
	}
}

// covers reports whether everything that original says is in rewritten, in the same order. The ids of items and the
// indexes of calls say nothing.
func covers(rewritten, original gjson.Result, depth int) bool {
	switch {
	case original.Type == gjson.Null, original.Raw == rewritten.Raw:
		return true
	case depth > maxDeltaDepth:
		return false
	case original.IsObject():
		have, _ := scan(rewritten)
		want, _ := scan(original)
		for _, field := range want {
			if field.key != "id" && field.key != "index" && !covers(have.get(field.key), resultOf(field.raw), depth+1) {
				return false
			}
		}
		return true
	case original.IsArray():
		have := elements(rewritten)
		want := elements(original)
		if len(have) != len(want) {
			return false
		}
		for i := range want {
			if !covers(have[i], want[i], depth+1) {
				return false
			}
		}
		return true
	}
	return original.Type == rewritten.Type && original.String() == rewritten.String()
}

// originalOf returns the original that m carries in d's dialect. There is none if the message's text or its number of
// calls has been changed since, or if the message is empty, which providers refuse.
func originalOf(d dialect, m *llm.Message) (gjson.Result, bool) {
	text := strings.TrimSpace(m.Text)
	if text == "" && len(m.ToolCalls) == 0 {
		return gjson.Result{}, false
	}
	for _, block := range m.Reasoning {
		if block.Origin != originalOrigin(d) || !valid(block.Raw) {
			continue
		}
		original := gjson.Parse(mend(block.Raw))
		sent := d.readOriginal(original)
		return original, strings.TrimSpace(sent.Text) == text && len(sent.ToolCalls) == len(m.ToolCalls)
	}
	return gjson.Result{}, false
}

// with returns an object with the value under key replaced or added, and the other members as they were.
func with(object raw, key string, v any) raw {
	fields, _ := scan(gjson.Parse(string(object)))
	pairs := make([]any, 0, 2*len(fields)+2)
	for _, field := range fields {
		if field.key == key {
			pairs = append(pairs, key, v)
		} else {
			pairs = append(pairs, field.key, raw(field.raw))
		}
	}
	if fields.find(key) == "" {
		pairs = append(pairs, key, v)
	}
	return obj(pairs...)
}
