package records

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/utf8text"
)

const (
	maxPieceSize = 4 << 10
	// fillerBytes are read as spaces outside strings: the byte order mark that joining files leaves between records,
	// the Ctrl-Z with which DOS tools end a file, and the separator of RFC 7464.
	fillerBytes = "\ufeff\x1a\x1e"
)

var (
	errOverLimit = errors.New("the size limit was passed")
	errNUL       = errors.New("found a NUL byte")
)

// source feeds a file to the JSON decoder, with null and 1e999 in place of the NaN and Infinity that Python writes.
// The brackets and commas around records become spaces, so a missing or trailing comma there does no harm.
// It hands over at most one line at a time, so that it knows which line the decoder has reached.
type source struct {
	in    *bufio.Reader
	piece bytes.Buffer
	// line is the line that piece is from.
	line int
	// Read fails once offset, the count of bytes handed over, is past limit.
	offset, limit int64

	lineEnds          int
	previous          byte
	inString, escaped bool
	objectDepth       int
	inArray           bool
}

func newSource(r io.Reader) *source {
	return &source{in: bufio.NewReader(utf8text.NewReader(r))}
}

func (s *source) Read(p []byte) (int, error) {
	if s.offset > s.limit {
		return 0, errOverLimit
	}
	if s.piece.Len() == 0 {
		// The text reader repeats its error, so one that follows some bytes is reported by the next fill.
		err := s.fill()
		if s.piece.Len() == 0 || errors.Is(err, errNUL) {
			return 0, err
		}
	}
	n, err := s.piece.Read(p)
	s.offset += int64(n)
	return n, err
}

// fill reads the next piece, which ends with its line or at maxPieceSize.
func (s *source) fill() error {
	s.line = s.lineEnds + 1
	for s.piece.Len() < maxPieceSize {
		c, err := s.in.ReadByte()
		if err != nil {
			return err
		}
		if c == 0 {
			return errNUL
		}
		s.add(c)
		endsLine := c == '\r' || c == '\n' && s.previous != '\r'
		s.previous = c
		if endsLine {
			s.lineEnds++
			return nil
		}
	}
	return nil
}

func (s *source) add(c byte) {
	switch {
	case s.escaped:
		s.escaped = false
	case c == '"':
		s.inString = !s.inString
	case s.inString:
		s.escaped = c == '\\'
	case strings.IndexByte(fillerBytes, c) >= 0:
		c = ' '
	case c == '{':
		s.objectDepth++
	case c == '}':
		s.objectDepth--
	case s.objectDepth == 0 && c == ',':
		c = ' '
	case s.objectDepth == 0 && (c == '[' && !s.inArray || c == ']' && s.inArray):
		s.inArray = !s.inArray
		c = ' '
	case c == 'N' && s.skip("aN"):
		s.piece.WriteString("null")
		return
	case c == 'I' && s.skip("nfinity"):
		s.piece.WriteString("1e999")
		return
	}
	s.piece.WriteByte(c)
}

// skip consumes text if it comes next, and reports whether it did.
func (s *source) skip(text string) bool {
	next, _ := s.in.Peek(len(text))
	if string(next) != text {
		return false
	}
	_, _ = s.in.Discard(len(text)) // The bytes are buffered, so this cannot fail.
	return true
}
