package verdict

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	// thinkingEndTag matches the tags with which chat templates close a model's thinking.
	thinkingEndTag = regexp.MustCompile(`(?i)[<\[◁]/(?:\w+:)?think(?:ing)?[>\]▷]`)
	// thinkingEndMention also matches such a tag once it has been escaped or defused.
	thinkingEndMention = regexp.MustCompile(`(?i)/(?:\w+:)?think`)
	// escapeSequence matches an escape such as \n, whose letters and digits are not part of the text. It allows for
	// more backslashes, since the text may have been escaped more than once.
	escapeSequence = regexp.MustCompile(`\\+(?:[nrt]|u[0-9a-fA-F]{4})`)
)

// Evidence is the untrusted text that a model was shown. The zero value stands for text that is not known, and that
// could therefore hold any verdict.
type Evidence struct {
	known          bool
	letters        string
	hasThinkingEnd bool
}

// Shown describes the text that a model was shown.
func Shown(text string) Evidence {
	return Evidence{known: true, letters: lettersOf(text), hasThinkingEnd: thinkingEndMention.MatchString(text)}
}

// contains reports whether the evidence is known to contain the text, whatever its case, spacing, quotes and escapes.
func (e Evidence) contains(text string) bool {
	return e.known && strings.Contains(e.letters, lettersOf(text))
}

// lettersOf reduces text to its letters and digits, in lower case.
func lettersOf(text string) string {
	text = escapeSequence.ReplaceAllString(text, "")
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// AfterThinking returns what a reply says after the model's thinking, whether or not the reply opens that block itself.
// If the closing tag could be a quotation, it returns the whole reply.
func AfterThinking(reply string, shown Evidence) string {
	tag := thinkingEndTag.FindStringIndex(reply)
	if tag == nil || shown.hasThinkingEnd {
		return reply
	}
	if !shown.known && !opensThinking(reply) {
		return reply
	}
	return reply[tag[1]:]
}

func opensThinking(reply string) bool {
	return strings.HasPrefix(strings.TrimSpace(reply), "<think>")
}
