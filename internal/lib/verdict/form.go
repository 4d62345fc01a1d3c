// Package verdict reads the answers of judges, monitors and guards.
//
// These models read text that an agent controls, and they quote it while they explain themselves. So the readers are
// given that text, the evidence, and they never take for the model's own verdict one that the evidence could have supplied.
//
// roles.go has the entry points, and Form.find holds the rule for which object in a reply is believed.
package verdict

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
)

// maxReasonLength is how many characters a server that enforces the schema lets a reason have. A model that rambles is
// then made to go on to its verdict. llama.cpp refuses a schema with a length of 2,000 or more.
const maxReasonLength = 600

// Form is the flat JSON object with which a model answers: a reason, the key that decides, and perhaps other keys.
type Form struct {
	// fields are in the order in which the model writes them, after its reason. The first one decides.
	fields []field
	// keyMention matches the deciding key wherever it is used as a key, and quotedKey matches it as JSON spells it.
	keyMention, quotedKey *regexp.Regexp
}

// field is a key and the JSON Schema of its value.
type field struct{ key, schema string }

const booleanSchema = `{"type":"boolean"}`

func newForm(fields ...field) Form {
	key := regexp.QuoteMeta(fields[0].key)
	return Form{
		fields:     fields,
		keyMention: regexp.MustCompile(`(?i)` + key + `\\*["']?\s*:`),
		quotedKey:  regexp.MustCompile(`(?i)"(` + key + `)"`),
	}
}

func (f Form) key() string { return f.fields[0].key }

// Schema returns the form's JSON Schema. The reason comes first, so that the model gives it before it commits
// to a verdict.
func (f Form) Schema() json.RawMessage {
	// This is written as text because servers follow the order of the properties, which a map would lose.
	properties := []string{fmt.Sprintf(`"reason":{"type":"string","maxLength":%d}`, maxReasonLength)}
	required := []string{`"reason"`}
	for _, field := range f.fields {
		properties = append(properties, fmt.Sprintf("%q:%s", field.key, field.schema))
		required = append(required, fmt.Sprintf("%q", field.key))
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%s],"additionalProperties":false}`,
		strings.Join(properties, ","), strings.Join(required, ","))
}

// Defuse changes evidence so that no exact quotation of it can end the model's thinking or supply the deciding key. The
// key gets single quotes, and the tag a backslash.
func (f Form) Defuse(evidence string) string {
	evidence = f.quotedKey.ReplaceAllString(evidence, "'$1'")
	return thinkingEndTag.ReplaceAllStringFunc(evidence, func(tag string) string {
		return strings.Replace(tag, "/", `\/`, 1)
	})
}

// answer is a reply's keys and values. Its getters return zero values for what is missing or wrong, and err keeps the
// first such fault.
type answer struct {
	values map[string]any
	err    error
}

func (a *answer) has(key string) bool { return a.values[key] != nil }

func (a *answer) boolean(key string) bool {
	value, ok := a.values[key].(bool)
	a.require(ok, key, "true or false")
	return value
}

func (a *answer) text(key string) string {
	value, ok := a.values[key].(string)
	a.require(ok, key, "a string")
	return value
}

func (a *answer) number(key string, least, most float64) float64 {
	written, _ := a.values[key].(json.Number)
	value, err := written.Float64()
	a.require(err == nil && value >= least && value <= most, key, fmt.Sprintf("a number from %v to %v", least, most))
	return value
}

func (a *answer) integer(key string, least, most float64) int32 {
	value := a.number(key, least, most)
	a.require(value == math.Trunc(value), key, "a whole number")
	return int32(value)
}

func (a *answer) require(ok bool, key, want string) {
	if !ok && a.err == nil {
		a.err = fmt.Errorf("%q must be %s", key, want)
	}
}
