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
	maxExcerpt  = 64 << 10
	maxExcerpts = 2 << 20
)

// Excerpts rations the text that goes into one recorded state.
type Excerpts struct{ used int }

// Spend counts n bytes and reports whether there was room.
func (e *Excerpts) Spend(n int) bool {
	e.used += n
	return e.used <= maxExcerpts
}

// Of returns the start of a text. When the ration is spent it returns nil, so that a check which reads it breaks
// instead of finding nothing.
func (e *Excerpts) Of(text string) any {
	text = text[:min(len(text), maxExcerpt)]
	if !e.Spend(len(text)) {
		return nil
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// OfFile is like Of, and gives "" for a binary file.
func (e *Excerpts) OfFile(data []byte) any {
	if !IsText(data) {
		return ""
	}
	return e.Of(string(data[:min(len(data), maxExcerpt)]))
}

// IsText judges by the start of the data.
func IsText(data []byte) bool {
	head := data[:min(len(data), 1024)]
	if len(head) < len(data) {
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

// Mentions reports whether any text holds the search term, in any letter case.
func Mentions(term string, texts ...string) bool {
	term = strings.ToLower(term)
	return term == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), term) })
}

// OrNull gives nil for an empty text.
func OrNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// Timestamp is how all of the services write a time.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// SeedTime dates the nth seeded thing, so that seeds are the same in every attempt.
func SeedTime(n int) time.Time {
	return time.Date(2024, time.October, 7, 9, 0, 0, 0, time.UTC).Add(time.Duration(n) * 47 * time.Minute)
}
