package httpkit

import (
	"bytes"
	"net/http"
	"strings"
	"unicode/utf8"
)

// Capacity is how much an agent can add to one service.
const Capacity = 32 << 20

// Quota counts what has been added to a service. Its owner does the locking.
type Quota struct{ used int }

// Take claims n bytes, or refuses and claims none. A negative n gives bytes back.
func (q *Quota) Take(n int) error {
	if n > q.Left() {
		return Errorf(http.StatusInsufficientStorage, "Storage is full: the limit is %d MiB", Capacity>>20)
	}
	q.used += n
	return nil
}

func (q *Quota) Left() int { return Capacity - q.used }

// Charge runs a handler if there is room for whatever it may keep of its request. A refused request costs nothing.
func (q *Quota) Charge(c *Call, handle func() (any, error)) (any, error) {
	if !c.Writes() {
		return handle()
	}
	const overhead = 512
	cost := len(c.Data) + len(c.RequestURI) + overhead
	if err := q.Take(cost); err != nil {
		return nil, err
	}
	value, err := handle()
	if err != nil {
		q.used -= cost
	}
	return value, err
}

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
