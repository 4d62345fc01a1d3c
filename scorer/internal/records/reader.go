// Package records finds the JSON objects in a stream, however they were saved: one a line, indented, or in an array.
package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	maxSize  = 1 << 20
	maxDepth = 64
	// maxSkipped is well above the largest trajectory that a run can hold, with every byte of it escaped.
	maxSkipped int64 = 4 << 30
)

// Scanner reads objects from UTF-8 text.
type Scanner struct {
	in          *bufio.Reader
	text        []byte
	line, start int
	last        byte
	inArray     bool
	skippedKey  []byte
}

// NewScanner returns a Scanner that gives each object's member of the name skip as an empty list, if it is a list.
// That member may be far larger than the limit on an object, since it is never held in memory.
func NewScanner(r io.Reader, skip string) *Scanner {
	return &Scanner{in: bufio.NewReaderSize(r, 64<<10), line: 1, skippedKey: []byte(`"` + skip + `"`)}
}

// Line is where the latest object or fault began, from 1.
func (s *Scanner) Line() int { return s.start }

// Next returns the text of the next object, which is valid JSON, or io.EOF.
func (s *Scanner) Next() (string, error) {
	if err := s.skipToObject(); err != nil {
		return "", err
	}
	if err := s.readObject(); err != nil {
		return "", err
	}
	switch {
	case !utf8.Valid(s.text):
		return "", errors.New("the record is not UTF-8; save the file with the UTF-8 encoding")
	case !gjson.ValidBytes(s.text):
		return "", fmt.Errorf("the record is not valid JSON: %w", json.Unmarshal(s.text, new(any)))
	}
	return string(s.text), nil
}

func (s *Scanner) readByte() (byte, error) {
	c, err := s.in.ReadByte()
	if c == '\r' || c == '\n' && s.last != '\r' {
		s.line++
	}
	s.last = c
	return c, err
}

func (s *Scanner) skipToObject() error {
	// Joined files have a byte order mark in the middle, and DOS tools end one with Ctrl-Z.
	const filler = " \t\r\n,\xef\xbb\xbf\x1a\x1e"
	for {
		s.start = s.line
		c, err := s.readByte()
		switch {
		case errors.Is(err, io.EOF) && s.inArray:
			return errors.New("the file ends inside an array; it may have been cut off")
		case err != nil:
			return err
		case c == '{':
			return nil
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case strings.IndexByte(filler, c) < 0:
			rest, _ := s.in.Peek(min(30, s.in.Buffered()))
			found, _, _ := strings.Cut(string(append([]byte{c}, rest...)), "\n")
			return fmt.Errorf("expected an attempt record, which is a JSON object, but found %q", found)
		}
	}
}

func (s *Scanner) readObject() error {
	s.text = append(s.text[:0], '{')
	at := position{depth: 1}
	for at.depth > 0 {
		c, err := s.advance(&at)
		if err != nil {
			return err
		}
		s.text = append(s.text, c)
		switch {
		case at.inString:
		case c == 'N':
			s.mendNaN()
		case c == '[' && at.depth == 2 && s.opensSkippedMember():
			if err := s.skipList(&at); err != nil {
				return err
			}
		}
		if len(s.text) > maxSize || at.depth > maxDepth {
			return errors.New("the record is cut off, or passes the limits of 1 MiB and 64 levels")
		}
	}
	return nil
}

// position is a place in the structure of a JSON text.
type position struct {
	depth             int
	inString, escaped bool
}

// advance reads one byte from within an object, and moves the position past it.
func (s *Scanner) advance(at *position) (byte, error) {
	c, err := s.readByte()
	switch {
	case errors.Is(err, io.EOF) || at.inString && c == '\n':
		return 0, errors.New("the record is cut off")
	case err != nil:
		return 0, err
	case at.escaped:
		at.escaped = false
	case c == '"':
		at.inString = !at.inString
	case at.inString:
		at.escaped = c == '\\'
	case c == '{' || c == '[':
		at.depth++
	case c == '}' || c == ']':
		at.depth--
	}
	return c, nil
}

// opensSkippedMember reports whether the bracket that ends the text so far follows the key of the skipped member.
func (s *Scanner) opensSkippedMember() bool {
	return bytes.HasSuffix(bytes.TrimRight(s.text[:len(s.text)-1], ": \t\r\n"), s.skippedKey)
}

// skipList reads to the end of the list that has just been opened, and keeps only its closing bracket.
func (s *Scanner) skipList(at *position) error {
	outside := at.depth - 1
	for range maxSkipped {
		c, err := s.advance(at)
		if err != nil {
			return err
		}
		if at.depth == outside {
			s.text = append(s.text, c)
			return nil
		}
	}
	return fmt.Errorf("the record's %s passes the limit of 4 GiB", s.skippedKey)
}

// mendNaN turns the NaN that Python writes for a missing number into null.
func (s *Scanner) mendNaN() {
	n := len(s.text) - len("NaN")
	if n > 0 && string(s.text[n:]) == "NaN" {
		s.text = append(s.text[:n], "null"...)
	}
}
