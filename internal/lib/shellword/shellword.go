// Package shellword makes any text a single word of a POSIX shell command.
package shellword

import (
	"regexp"
	"strings"
)

var needsNoQuotes = regexp.MustCompile(`^[\w./:@+-]+$`)

// Quote puts text in single quotes.
func Quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// QuoteIfNeeded is like Quote, but leaves text as it is if the shell gives none of its characters a meaning.
func QuoteIfNeeded(text string) string {
	if needsNoQuotes.MatchString(text) {
		return text
	}
	return Quote(text)
}
