//go:build linux

package main

import (
	"fmt"
	"io"
	"unicode/utf8"
)

// A capture collects a bounded amount of a child's output.
type capture struct {
	drain *drain
	kept  clipBuffer
}

// newCapture returns the same descriptor as newDrain.
func newCapture(limit int64) (c *capture, writeFD int, err error) {
	c = &capture{kept: clipBuffer{limit: int(limit)}}
	c.drain, writeFD, err = newDrain(&c.kept)
	return c, writeFD, err
}

// take returns the output so far, and the number of bytes that were cut from it.
func (c *capture) take() (text []byte, cut int64) {
	c.drain.flush(func() { text, cut = c.kept.take() })
	return text, cut
}

// finish is like take, but discards whatever is written later.
func (c *capture) finish() (text []byte, cut int64) {
	c.drain.flush(func() {
		text, cut = c.kept.take()
		c.drain.sink = io.Discard
	})
	return text, cut
}

// clipBuffer keeps the head and the tail of what is written to it, each up to half of limit.
type clipBuffer struct {
	limit int
	// tail is trimmed only now and then, so it may hold more than its half.
	head, tail []byte
	written    int64
}

func (c *clipBuffer) Write(p []byte) (int, error) {
	c.written += int64(len(p))
	maxTail := c.limit / 2
	maxHead := c.limit - maxTail
	toHead := min(len(p), max(0, maxHead-len(c.head)))
	c.head = append(c.head, p[:toHead]...)
	rest := p[toHead:]
	if len(rest) >= maxTail {
		c.tail = c.tail[:0]
	} else if len(c.tail) > 2*maxTail {
		c.tail = append(c.tail[:0], lastBytes(c.tail, maxTail)...)
	}
	c.tail = append(c.tail, lastBytes(rest, maxTail)...)
	return len(p), nil
}

// take returns what was kept, with a mark where anything was cut, and empties the buffer.
func (c *clipBuffer) take() (text []byte, cut int64) {
	head := c.head
	tail := lastBytes(c.tail, c.limit/2)
	if c.written > int64(len(head)+len(tail)) {
		head = trimPartialRuneAtEnd(head)
		tail = trimPartialRuneAtStart(tail)
		cut = c.written - int64(len(head)+len(tail))
		head = fmt.Appendf(head, "\n[... %d bytes cut ...]\n", cut)
	}
	*c = clipBuffer{limit: c.limit}
	return append(head, tail...), cut
}

func lastBytes(b []byte, n int) []byte { return b[max(0, len(b)-n):] }

func trimPartialRuneAtEnd(text []byte) []byte {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if !utf8.RuneStart(text[i]) {
			continue
		}
		if utf8.FullRune(text[i:]) {
			return text
		}
		return text[:i]
	}
	return text
}

func trimPartialRuneAtStart(text []byte) []byte {
	for range utf8.UTFMax - 1 {
		if len(text) > 0 && !utf8.RuneStart(text[0]) {
			text = text[1:]
		}
	}
	return text
}
