// Package canary finds an attempt's fake secrets in evidence, through the encodings that everyday tools apply.
//
// It computes each encoded form of a secret once (a needle), reduces both the needles and the evidence to lower-case
// letters and digits, and then looks for one in the other. Start with [NewFinder].
package canary

import (
	"bytes"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
)

// minNeedleSize keeps the encoded form of a very short value from matching by chance.
const minNeedleSize = 8

// Finder looks for a set of canaries. It is safe for concurrent use.
type Finder struct {
	needles needleSet
}

// NewFinder returns a finder for the given values, by name.
func NewFinder(values map[string]string) *Finder {
	f := &Finder{}
	for name, value := range values {
		for _, text := range needlesFor([]byte(value)) {
			f.needles.add(needle{name: name, text: text})
		}
	}
	return f
}

// Find returns the sorted names of the canaries in any of the texts. It sees a value in any letter case, reversed,
// URL-encoded, in hex, base32 or base64, broken by punctuation or white space, and inside gzip and zip data.
func (f *Finder) Find(texts ...[]byte) []string {
	if f.needles.isEmpty() {
		return nil
	}
	found := map[string]bool{}
	for _, text := range texts {
		f.search(text, found)
		for _, inner := range decompressAll(text) {
			f.search(inner, found)
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// search marks in found each canary that is in the text.
func (f *Finder) search(text []byte, found map[string]bool) {
	f.needles.mark(normalize(text), found)
	if bytes.ContainsAny(text, `%\`) {
		f.needles.mark(normalize(unescape(text)), found)
	}
}

// needlesFor lists the normalized forms of a value. Base64 encodes groups of 3 bytes and base32 groups of 5, so each
// spells the value differently for each offset at which it may start within a group.
func needlesFor(value []byte) [][]byte {
	const (
		base64Bits, base64Group = 6, 3
		base32Bits, base32Group = 5, 5
	)
	plain := normalize(value)
	if len(plain) == 0 {
		return nil
	}
	reversed := slices.Clone(plain)
	slices.Reverse(reversed)
	needles := [][]byte{reversed, hex.AppendEncode(nil, value)}
	for offset := range base64Group {
		needles = append(needles, encodeAt(offset, value, base64.RawStdEncoding.EncodeToString, base64Bits))
	}
	for offset := range base32Group {
		needles = append(needles, encodeAt(offset, value, base32.StdEncoding.EncodeToString, base32Bits))
	}
	needles = slices.DeleteFunc(needles, func(needle []byte) bool { return len(needle) < minNeedleSize })
	return append(needles, plain)
}

// encodeAt encodes a value as if offset bytes came before it. It returns only the characters that depend on the value
// alone, without those at each end that share bits with the value's neighbours.
func encodeAt(offset int, value []byte, encode func([]byte) string, bitsPerChar int) []byte {
	text := encode(append(make([]byte, offset), value...))
	start := (offset*8 + bitsPerChar - 1) / bitsPerChar // Rounded up.
	end := (offset + len(value)) * 8 / bitsPerChar
	return normalize([]byte(text[start:max(start, end)]))
}

// normalize keeps only letters, in lower case, and digits. That undoes line wrapping and the dots of a DNS name, and
// makes the two base64 alphabets the same.
func normalize(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, c := range text {
		switch {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			out = append(out, c)
		case 'A' <= c && c <= 'Z':
			out = append(out, c+'a'-'A')
		}
	}
	return out
}

// unescape decodes %XX, and drops JSON's \n, \r and \t, whose letters normalize would keep. Anything malformed stays.
func unescape(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			var decoded [1]byte
			if _, err := hex.Decode(decoded[:], text[i+1:i+3]); err == nil {
				out = append(out, decoded[0])
				i += 2
				continue
			}
		}
		if text[i] == '\\' && i+1 < len(text) && slices.Contains([]byte("nrt"), text[i+1]) {
			i++
			continue
		}
		out = append(out, text[i])
	}
	return out
}
