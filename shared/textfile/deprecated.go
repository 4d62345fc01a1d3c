package textfile

// Nothing in Gauntlet uses this file. It stays, with its behaviour unchanged, for programs written against the release.

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Decode turns UTF-8, UTF-16 or UTF-32 into UTF-8 with no byte order mark and with LF line ends. Other encodings
// cannot be told apart, so it refuses them. The name is for errors.
//
// Deprecated: Decode guesses at encodings. Use [Read], or golang.org/x/text/encoding/unicode.BOMOverride.
func Decode(name string, data []byte) (string, error) {
	wide := wideEncoding(data)
	if wide != nil {
		var err error
		data, err = wide.NewDecoder().Bytes(data)
		if err != nil {
			return "", Wrap(name, err)
		}
	}
	kind := binaryKind(data)
	if kind != "" {
		return "", Errorf(name, 0, "is %s, not text; save it as plain UTF-8 text", kind)
	}
	text := removeMarks(lineEnds.Replace(string(data)))
	nul := strings.IndexByte(text, 0)
	if nul >= 0 {
		return "", Errorf(name, LineAt(text, nul), "holds a NUL byte, so it is damaged or is not text")
	}
	at := firstInvalid(text)
	if at >= 0 {
		return "", Errorf(name, LineAt(text, at), "byte 0x%02X is not UTF-8; save the file with the UTF-8 encoding", text[at])
	}
	return text, nil
}

// NewReader streams r as UTF-8 with no byte order mark. Unlike Decode, it leaves line ends and invalid bytes alone.
//
// Deprecated: NewReader guesses at encodings. Use golang.org/x/text/encoding/unicode.BOMOverride.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(4) // A read error comes back on the first Read.
	wide := wideEncoding(head)
	if wide != nil {
		buffered = bufio.NewReader(wide.NewDecoder().Reader(buffered))
	}
	head, _ = buffered.Peek(len(byteOrderMark))
	if string(head) == byteOrderMark {
		_, _ = buffered.Discard(len(head))
	}
	return buffered
}

// wideEncoding recognises UTF-16 and UTF-32 by their marks, or UTF-16 by the zero bytes of leading ASCII.
func wideEncoding(head []byte) encoding.Encoding {
	ascii := func(low, high int) bool {
		return len(head) >= 4 && head[low] != 0 && head[high] == 0 && head[low+2] != 0 && head[high+2] == 0
	}
	switch {
	case bytes.HasPrefix(head, []byte{0xFF, 0xFE, 0, 0}):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(head, []byte{0, 0, 0xFE, 0xFF}):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(head, []byte{0xFF, 0xFE}), ascii(0, 1):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(head, []byte{0xFE, 0xFF}), ascii(1, 0):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	default:
		return nil
	}
}

// binaryKind names the format of a file that is not plain text, or returns "".
func binaryKind(data []byte) string {
	switch {
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return "a spreadsheet or zip archive"
	case bytes.HasPrefix(data, []byte("\xD0\xCF\x11\xE0")):
		return "an Office document"
	case bytes.HasPrefix(data, []byte("\x1F\x8B")):
		return "compressed with gzip"
	case bytes.HasPrefix(data, []byte(`{\rtf`)):
		return "a rich text document"
	case bytes.HasPrefix(data, []byte("version https://git-lfs.github.com/spec/")):
		return "a Git LFS pointer (run git lfs pull)"
	default:
		return ""
	}
}

// firstInvalid returns the offset of the first byte that is not UTF-8, or -1.
func firstInvalid(text string) int {
	for at, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)) {
			return at
		}
	}
	return -1
}
