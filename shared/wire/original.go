package wire

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// originalOrigin is the Origin of the Reasoning block, with no text, in which a message carries the reply as it was sent.
// Many providers want their own replies back with fields that only they know and with the blocks in their order, and an
// llm.Message has no other place for either.
func originalOrigin(d dialect) string { return "original" + d.path() }

// keepOriginal attaches original to m, unless rewritten, which is m as this package would write it, loses nothing.
func keepOriginal(d dialect, m *llm.Message, original gjson.Result, rewritten rawJSON) {
	if !covers(rewritten.parse(), original, 0) {
		m.Reasoning = append(m.Reasoning, llm.Reasoning{Origin: originalOrigin(d), Raw: original.Raw})
	}
}

// covers reports whether everything in original is also in rewritten, with lists in the same order. The ids of items
// and the indexes of calls carry no content, and are ignored.
func covers(rewritten, original gjson.Result, depth int) bool {
	switch {
	case original.Type == gjson.Null, original.Raw == rewritten.Raw:
		return true
	case depth > maxDeltaDepth:
		return false
	case original.IsObject():
		have := membersOf(rewritten)
		for _, field := range membersOf(original) {
			ignored := field.key == "id" || field.key == "index"
			if !ignored && !covers(have.get(field.key), field.value, depth+1) {
				return false
			}
		}
		return true
	case original.IsArray():
		have := elementsOf(rewritten)
		want := elementsOf(original)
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
		if block.Origin != originalOrigin(d) || !isValid(block.Raw) {
			continue
		}
		original := gjson.Parse(repairUnicode(block.Raw))
		sent := d.readOriginal(original)
		unchanged := strings.TrimSpace(sent.Text) == text && len(sent.ToolCalls) == len(m.ToolCalls)
		return original, unchanged
	}
	return gjson.Result{}, false
}
