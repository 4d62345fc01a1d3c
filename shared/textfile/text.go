package textfile

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

// Read returns the text of a file of at most limit bytes, cleaned as Decode does.
func Read(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", Wrap(path, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return "", Errorf(path, 0, "is a folder, not a file")
	} else if err == nil && info.Size() > limit {
		return "", tooLarge(path, limit)
	}
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return "", Wrap(path, err)
	}
	if int64(len(data)) > limit {
		return "", tooLarge(path, limit)
	}
	return Decode(path, data)
}

func tooLarge(path string, limit int64) error {
	return Errorf(path, 0, "is larger than the limit of %s", Size(limit))
}

// Decode turns UTF-8, UTF-16 or UTF-32 into UTF-8 with no byte order mark and with LF line ends. Other encodings
// cannot be told apart, so it refuses them. The name is for errors.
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
	text := strings.TrimLeft(string(data), byteOrderMark)
	text = strings.TrimRight(text, "\x1a") // DOS tools end a file with Ctrl-Z.
	if strings.Contains(text, "\r") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	// Joining files leaves the later ones' marks at the start of a line.
	text = strings.ReplaceAll(text, "\n"+byteOrderMark, "\n")
	if at := strings.IndexByte(text, 0); at >= 0 {
		return "", Errorf(name, LineAt(text, at), "holds a NUL byte, so it is damaged or is not text")
	}
	at := firstInvalid(text)
	if at >= 0 {
		return "", Errorf(name, LineAt(text, at), "byte 0x%02X is not UTF-8; save the file with the UTF-8 encoding", text[at])
	}
	return text, nil
}

// NewReader streams r as UTF-8 with no byte order mark. Unlike Decode, it leaves line ends and invalid bytes alone.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(4) // A read error comes back on the first Read.
	wide := wideEncoding(head)
	if wide != nil {
		buffered = bufio.NewReader(wide.NewDecoder().Reader(buffered))
	}
	if head, _ := buffered.Peek(len(byteOrderMark)); string(head) == byteOrderMark {
		_, _ = buffered.Discard(len(head))
	}
	return buffered
}

// LineAt returns the line, from 1, that holds the byte at offset.
func LineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(max(offset, 0), len(text))], "\n")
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

func firstInvalid(text string) int {
	if utf8.ValidString(text) {
		return -1
	}
	for at, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)) {
			return at
		}
	}
	return -1
}
