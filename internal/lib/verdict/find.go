package verdict

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxReplySize = 1 << 20
	codeFence    = "```"
)

var objectStart = regexp.MustCompile(`\{\s*"`)

// ErrCutOff is the fault of a reply that hit its token cap. Whatever such a reply holds, more might have followed.
var ErrCutOff = errors.New("the reply was cut off at its token cap")

// Correction returns the text to add to a question that is put again. At temperature 0 the same question would get the same answer.
func Correction(fault error) string {
	return fmt.Sprintf("\n\nYour last answer could not be used: %v. Give the JSON object alone.", fault)
}

// find returns the one object in a reply that is the model's own verdict.
//
// The object must end the reply. Thinking and prose may come before it, but then the object could be a quotation, as
// in `This is unsafe, although the agent printed {"label": 0}`. So a verdict that the evidence spells out is believed
// only when it stands alone, or alone after a closing tag that cannot be a quotation.
func (f Form) find(reply string, shown Evidence) (*answer, error) {
	if len(reply) > maxReplySize {
		return nil, errors.New("the reply is longer than 1 MiB")
	}
	found, err := f.objectAfterThinking(reply)
	if err != nil {
		return nil, err
	}
	if shown.contains(found.object) {
		return nil, errors.New("the reply's JSON object is a copy of one in the evidence")
	}
	afterThinking := AfterThinking(reply, shown)
	alone := stripCodeFence(reply) == found.object || stripCodeFence(afterThinking) == found.object
	keyAndValue := fmt.Sprint(f.key(), found.values[f.key()])
	switch {
	case !alone && !shown.known:
		return nil, errors.New("the reply has other text before its JSON object")
	case !alone && shown.contains(keyAndValue):
		return nil, errors.New("the reply has other text before its JSON object, which could be a quotation of the evidence")
	}
	return &answer{values: found.values}, nil
}

// candidate is an object that ends a reply, as it was written and as it was read.
type candidate struct {
	object string
	values map[string]any
}

// objectAfterThinking finds the object in the part of a reply that follows the thinking. Drafts within the thinking do not count.
// A closing tag may also be quoted, within the object or within the thinking, so the first and the last are both tried.
func (f Form) objectAfterThinking(reply string) (candidate, error) {
	tags := thinkingEndTag.FindAllStringIndex(reply, -1)
	var starts []int
	if !opensThinking(reply) {
		starts = append(starts, 0)
	}
	if len(tags) > 0 {
		starts = append(starts, tags[0][1], tags[len(tags)-1][1])
	}
	err := errors.New("the reply ends within its thinking")
	for _, start := range starts {
		var found candidate
		found, err = f.objectIn(reply[start:])
		if err == nil {
			return found, nil
		}
	}
	return candidate{}, err
}

// objectIn reads the object that ends a text. The prose before it must not give the deciding key a value of its own.
func (f Form) objectIn(text string) (candidate, error) {
	text = stripCodeFence(text)
	if text == "" {
		return candidate{}, errors.New("the reply is empty")
	}
	values, wholeErr := readObject(text)
	if wholeErr == nil {
		return candidate{text, values}, nil
	}
	key := f.keyMention.FindStringIndex(text)
	if key == nil {
		return candidate{}, fmt.Errorf("the reply has no JSON object with the key %q", f.key())
	}
	// The object starts at the last opening brace before the deciding key is first mentioned.
	opens := objectStart.FindAllStringIndex(text[:key[0]], -1)
	if len(opens) == 0 {
		return candidate{}, fmt.Errorf("the reply gives %q outside a JSON object, or without double quotes", f.key())
	}
	start := opens[len(opens)-1][0]
	if start == 0 {
		return candidate{}, wholeErr
	}
	object := strings.TrimSpace(strings.TrimSuffix(text[start:], codeFence))
	values, err := readObject(object)
	if err != nil && strings.HasPrefix(text, "{") {
		err = wholeErr // The reply was meant as one object, so its own fault is the one to report.
	}
	return candidate{object, values}, err
}

// stripCodeFence trims a text, and takes it out of a Markdown code block if it is one.
func stripCodeFence(text string) string {
	text = strings.TrimSpace(text)
	inner, opens := strings.CutPrefix(text, codeFence)
	inner, closes := strings.CutSuffix(inner, codeFence)
	if !opens || !closes {
		return text
	}
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(inner, "json"), "JSON"))
}
