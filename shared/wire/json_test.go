package wire

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/tidwall/gjson"
)

// decode builds a value with this package's scanner alone.
func decode(v gjson.Result) (out any, ambiguous bool) {
	switch {
	case v.IsObject():
		m, ambiguous := scan(v)
		object := map[string]any{}
		for _, member := range m {
			inner, odd := decode(resultOf(member.raw))
			object[member.key], ambiguous = inner, ambiguous || odd
		}
		return object, ambiguous
	case v.IsArray():
		array := []any{}
		for _, item := range elements(v) {
			inner, odd := decode(item)
			array, ambiguous = append(array, inner), ambiguous || odd
		}
		return array, ambiguous
	}
	return v.Value(), false
}

// The standard library is the oracle. If the two read a text differently, a provider could too.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e3,true,null,{}],"b\n":"\"\\\\\/\b\u00e9\ud83d\ude00"}`, ` { "a" : [ [ ] , "]" ] , "c":"\\" } `,
		`{"a":"\ud83d\u0062 \\ud83d \\\udc00 \uD83D"}`, "{\"a\":\"\xff<\"}", `{"a":1,"a":2}`, `{"a":"\u"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = mend(text)
		var quoted string
		err := json.Unmarshal([]byte(value(text)), &quoted)
		if err != nil || quoted != text {
			t.Fatalf("quoting %q gave %s: %v", text, value(text), err)
		}
		if valid(text) != json.Valid([]byte(text)) {
			t.Fatalf("valid is %v", valid(text))
		}
		var want any
		if !isObject(text) || json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		got, ambiguous := decode(gjson.Parse(text))
		if !ambiguous && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}
