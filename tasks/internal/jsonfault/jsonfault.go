// Package jsonfault explains why a benchmark's file is not valid JSON, in the terms of the person who must fix it.
package jsonfault

import (
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// At adds the file, the line and perhaps a hint to a decoder's error, which is about the byte at offset in the text.
func At(file, text string, offset int, err error) error {
	offset = min(max(offset, 0), len(text))
	before := strings.TrimSpace(text[:offset])
	rest := text[offset:]
	hint := ""
	switch {
	case strings.HasPrefix(rest, "```"):
		hint = "; remove the Markdown code fence"
	case strings.HasPrefix(rest, "/"), strings.HasPrefix(rest, "#"):
		hint = "; JSON has no comments"
	case strings.HasPrefix(rest, "NaN"), strings.HasPrefix(rest, "Infinity"):
		hint = "; JSON has no NaN or Infinity, so write null"
	case strings.IndexAny(rest, "]}") == 0 && strings.HasSuffix(before, ","):
		hint = "; remove the comma before it"
	}
	return textfile.Errorf(file, textfile.LineAt(text, offset), "not valid JSON: %v%s", err, hint)
}
