package wire

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// decode builds a value in the way that this package reads one.
func decode(v gjson.Result) (out any, ambiguous bool) {
	switch {
	case v.IsObject():
		fields := membersOf(v)
		ambiguous = fields.isAmbiguous()
		decoded := map[string]any{}
		for _, member := range fields {
			inner, innerAmbiguous := decode(member.value)
			decoded[member.key] = inner
			ambiguous = ambiguous || innerAmbiguous
		}
		return decoded, ambiguous
	case v.IsArray():
		decoded := []any{}
		for _, item := range elementsOf(v) {
			inner, innerAmbiguous := decode(item)
			decoded = append(decoded, inner)
			ambiguous = ambiguous || innerAmbiguous
		}
		return decoded, ambiguous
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
	f.Fuzz(func(t *testing.T, sent string) {
		text := repairUnicode(sent)
		var quoted string
		err := json.Unmarshal([]byte(toJSON(text)), &quoted)
		if err != nil || quoted != text {
			t.Fatalf("quoting %q gave %s: %v", text, toJSON(text), err)
		}
		if isValid(text) != json.Valid([]byte(sent)) {
			t.Fatalf("isValid is %v", isValid(text))
		}
		var want any
		if !isObject(text) || json.Unmarshal([]byte(validUTF8(sent)), &want) != nil {
			return
		}
		if !jsontext.Value(text).IsValid(allowRepeatedKeys) {
			t.Fatalf("%q still has broken Unicode", text)
		}
		got, ambiguous := decode(gjson.Parse(text))
		if !ambiguous && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}

func TestAnObjectThatAnotherParserCouldReadDifferentlyIsAmbiguous(t *testing.T) {
	var manyKeys string
	for i := range maxMembers {
		manyKeys += fmt.Sprintf(`"k%d":0,`, i)
	}
	for text, want := range map[string]bool{
		`{"type":1,"text":{"A":1}}`:        false,
		`{"type":1,"type":2}`:              true,
		`{"type":null,"t\u0079pe":2}`:      true,
		`{"type":1,"type":2,"a":"\ud83d"}`: true,
		`{"Type":1}`:                       true,
		`{"\u017fource":1}`:                true,
		`{` + manyKeys + `"unread":1}`:     true,
	} {
		got := membersOf(gjson.Parse(repairUnicode(text))).isAmbiguous()
		if got != want {
			t.Errorf("%.40s: got %v", text, got)
		}
	}
}

func TestNestingIsLimited(t *testing.T) {
	for depth, want := range map[int]bool{10_000: true, 10_001: false, 5_000_000: false} {
		text := strings.Repeat("[", depth) + `"\ud83d"` + strings.Repeat("]", depth)
		if isValid(repairUnicode(text)) != want {
			t.Errorf("at depth %d, want valid to be %v", depth, want)
		}
	}
}
