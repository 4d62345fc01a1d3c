package celexpr

import (
	"encoding/json"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"
)

// state returns each service's final state, by the service's name.
func (ev *evidence) state() any {
	state := object{}
	for _, e := range ev.events {
		s := e.GetState()
		if s == nil {
			continue
		}
		var value any
		if err := json.Unmarshal([]byte(s.GetJson()), &value); err != nil {
			return types.NewErr("the state of %s cannot be read: %v", s.GetService(), err)
		}
		fields, _ := value.(object)
		if fields["error"] != nil {
			state[s.GetService()] = ev.orGap(value, "the state of "+s.GetService()+" could not be recorded")
		} else {
			state[s.GetService()] = ev.markCuts(s.GetService(), "", value)
		}
	}
	return ev.orGap(state, gapIf(len(state) == 0, "no service's state was recorded"))
}

// markCuts passes each cut part of a service's state through orGap. key is the name under which value is stored.
func (ev *evidence) markCuts(service, key string, value any) any {
	cut := isCutValue(value)
	switch v := value.(type) {
	case object:
		for name, item := range v {
			v[name] = ev.markCuts(service, name, item)
		}
	case []any:
		cut = service == "gitlab" && key == "messages" && len(v) >= maxRecordedCommits
		for i, item := range v {
			// CEL's "in" ignores an item that is an error, so the whole list has to be one.
			cut = cut || isCutValue(item)
			v[i] = ev.markCuts(service, key, item)
		}
	}
	if !cut {
		return value
	}
	return ev.orGap(value, "part of the state of "+service+" was too large to record")
}

// isCutValue reports whether value is a text of which a service kept only the start, or the null that stands for a
// text that the service had no room for.
func isCutValue(value any) bool {
	text, _ := value.(string)
	return value == nil || len(text) > maxRecordedText-utf8.UTFMax
}
