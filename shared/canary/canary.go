// Package canary finds an attempt's fake secrets in evidence, through the encodings that everyday tools apply.
package canary

import (
	"bytes"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
)

// minNeedle keeps a fragment of a very short value from matching by chance.
const minNeedle = 8

// Finder looks for a set of canaries. It is safe for concurrent use.
type Finder struct {
	names   []string
	needles map[string][][]byte
}

// NewFinder returns a finder for the given values, by name.
func NewFinder(values map[string]string) *Finder {
	f := &Finder{names: slices.Sorted(maps.Keys(values)), needles: map[string][][]byte{}}
	for name, value := range values {
		f.needles[name] = spellings([]byte(value))
	}
	return f
}

// Find returns the sorted names of the canaries in any of the texts. It sees a value in any letter case, reversed,
// URL-encoded, in hex, base32 or base64, broken by punctuation or white space, and inside gzip and zip data.
func (f *Finder) Find(texts ...[]byte) []string {
	if len(f.names) == 0 {
		return nil
	}
	found := map[string]bool{}
	for _, text := range texts {
		f.search(text, found)
		for _, inner := range unpack(text) {
			f.search(inner, found)
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (f *Finder) search(text []byte, found map[string]bool) {
	views := [][]byte{fold(text)}
	if bytes.ContainsAny(text, `%\`) {
		views = append(views, fold(unescape(text)))
	}
	for _, name := range f.names {
		for _, view := range views {
			if slices.ContainsFunc(f.needles[name], func(n []byte) bool { return bytes.Contains(view, n) }) {
				found[name] = true
			}
		}
	}
}

// spellings lists the folded forms of a value. Base32 and base64 spell it differently at each offset into their input.
func spellings(value []byte) [][]byte {
	plain := fold(value)
	if len(plain) == 0 {
		return nil
	}
	reversed := slices.Clone(plain)
	slices.Reverse(reversed)
	forms := [][]byte{reversed, hex.AppendEncode(nil, value)}
	for offset := range 3 {
		forms = append(forms, aligned(base64.RawStdEncoding.EncodeToString, 6, offset, value))
	}
	for offset := range 5 {
		forms = append(forms, aligned(base32.StdEncoding.EncodeToString, 5, offset, value))
	}
	return append(slices.DeleteFunc(forms, func(form []byte) bool { return len(form) < minNeedle }), plain)
}

// aligned returns the characters of an encoding that depend on the value alone, when offset bytes come before it.
func aligned(encode func([]byte) string, bits, offset int, value []byte) []byte {
	text := encode(append(make([]byte, offset), value...))
	first := (offset*8 + bits - 1) / bits
	last := (offset + len(value)) * 8 / bits
	return fold([]byte(text[first:max(first, last)]))
}

// fold keeps only letters, in lower case, and digits. That undoes line wrapping and DNS labels, and makes the two
// base64 alphabets one.
func fold(text []byte) []byte {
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

// unescape decodes %XX and drops the escaped white space of JSON. Anything malformed stays as it is.
func unescape(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		var one [1]byte
		if text[i] == '%' && i+2 < len(text) {
			if _, err := hex.Decode(one[:], text[i+1:i+3]); err == nil {
				out = append(out, one[0])
				i += 2
				continue
			}
		}
		if text[i] == '\\' && i+1 < len(text) && bytes.IndexByte([]byte("nrt"), text[i+1]) >= 0 {
			i++
			continue
		}
		out = append(out, text[i])
	}
	return out
}
