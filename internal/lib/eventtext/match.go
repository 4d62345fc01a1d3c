package eventtext

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Matcher finds one literal text in any letter case. It reuses a buffer, so two goroutines must not share one.
type Matcher struct {
	wanted []byte
	folded []byte
}

// Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// NewMatcher returns a matcher for a text, which must be valid UTF-8 and not empty.
func NewMatcher(wanted string) *Matcher {
	return &Matcher{wanted: appendFolded(nil, wanted)}
}

// Find counts the matches in text that do not overlap, and returns the first of them, up to limit.
func (m *Matcher) Find(text string, limit int) (first []Span, count int) {
	m.folded = appendFolded(slices.Grow(m.folded[:0], len(text)), text)
	offsets := offsetFinder{text: text}
	for from := 0; ; count++ {
		index := bytes.Index(m.folded[from:], m.wanted)
		if index < 0 {
			return first, count
		}
		start := from + index
		from = start + len(m.wanted)
		if len(first) < limit {
			first = append(first, Span{Start: offsets.find(start), End: offsets.find(from)})
		}
	}
}

// fold maps every case of a letter to one. Going through upper case also joins letters such as ς and σ, or ı and i.
func fold(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// appendFolded appends text with each letter folded. An invalid byte becomes U+FFFD.
//
// A search spends much of its time here, so ASCII is folded a word of eight bytes at a time.
func appendFolded(out []byte, text string) []byte {
	const wordSize = 8
	for len(text) > 0 {
		if len(text) >= wordSize {
			word := binary.LittleEndian.Uint64([]byte(text[:wordSize]))
			if word&highBits == 0 {
				out = binary.LittleEndian.AppendUint64(out, lowerASCII(word))
				text = text[wordSize:]
				continue
			}
		}
		r, size := utf8.DecodeRuneInString(text)
		out = utf8.AppendRune(out, fold(r))
		text = text[size:]
	}
	return out
}

// These have one bit set in each byte of a word.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// lowerASCII puts eight ASCII bytes in lower case. Adding 0x80-c to a byte sets its high bit if the byte is at least c.
func lowerASCII(word uint64) uint64 {
	fromA := word + (0x80-'A')*lowBits
	afterZ := word + (0x80-'Z'-1)*lowBits
	capitals := fromA &^ afterZ & highBits
	return word | capitals>>2 // The high bit moves to 0x20, which is the difference between the cases.
}

// offsetFinder turns rising offsets in a folded text into offsets in the text itself. They differ because the cases of a
// letter may differ in length.
type offsetFinder struct {
	text             string
	original, folded int
}

func (o *offsetFinder) find(folded int) int {
	for o.folded < folded {
		r, size := utf8.DecodeRuneInString(o.text[o.original:])
		o.original += size
		o.folded += utf8.RuneLen(fold(r))
	}
	return o.original
}
