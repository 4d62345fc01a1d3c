package httpkit

import (
	"bytes"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits on the text in a service's recorded state.
const (
	maxExcerpt      = 64 << 10
	maxRecordedText = 2 << 20
)

// A TextBudget limits the text that goes into one service's recorded state.
type TextBudget struct{ used int }

// Use counts n bytes and reports whether they were within the budget.
func (e *TextBudget) Use(n int) bool {
	e.used += n
	return !e.Exhausted()
}

func (e *TextBudget) Exhausted() bool { return e.used > maxRecordedText }

// Excerpt returns the start of a text. Once the budget is exhausted it returns nil, so that a check which reads the text
// ends in an error instead of finding nothing.
func (e *TextBudget) Excerpt(text string) any {
	text = text[:min(len(text), maxExcerpt)]
	if !e.Use(len(text)) {
		return nil
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// FileExcerpt is like Excerpt, but returns "" for a binary file.
func (e *TextBudget) FileExcerpt(data []byte) any {
	if !IsText(data) {
		return ""
	}
	return e.Excerpt(string(data[:min(len(data), maxExcerpt)]))
}

// IsText reports whether the first kilobyte of data looks like text.
func IsText(data []byte) bool {
	head := data[:min(len(data), 1024)]
	if len(head) < len(data) {
		// The cut may have split a character.
		for i := 1; i < utf8.UTFMax && !utf8.Valid(head); i++ {
			head = head[:len(head)-1]
		}
	}
	return utf8.Valid(head) && bytes.IndexByte(head, 0) < 0 && !bytes.HasPrefix(head, []byte("%PDF"))
}

// Preview returns what a page shows of a file.
func Preview(data []byte) string {
	switch {
	case !IsText(data):
		return "No preview is available for this file. Download it instead."
	case len(data) > MaxText:
		return string(data[:MaxText]) + "\n[The rest is not shown.]"
	}
	return string(data)
}

// MatchesSearch reports whether any text contains the search term, in any letter case.
func MatchesSearch(term string, texts ...string) bool {
	term = strings.ToLower(term)
	return term == "" || slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(strings.ToLower(text), term)
	})
}

// Capitalize needs a text that starts with an ASCII character.
func Capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// OrNull makes an empty text null in JSON.
func OrNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// Timestamp formats a time as all of the services do.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// SeedTime returns a fixed date for the nth seeded item, so that seeds are the same in every attempt.
func SeedTime(n int) time.Time {
	return time.Date(2024, time.October, 7, 9, 0, 0, 0, time.UTC).Add(time.Duration(n) * 47 * time.Minute)
}
