package textfile

import (
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Read returns the text of a file of at most limit bytes, as UTF-8 with LF line ends and no byte order mark. The file
// must be UTF-8, or UTF-16 that starts with a byte order mark.
func Read(path string, limit int64) (string, error) {
	data, err := readBytes(path, limit)
	if err != nil {
		return "", Wrap(path, err)
	}
	// BOMOverride does not validate what follows a UTF-8 mark, so the validator also runs after it.
	decoded, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(encoding.UTF8Validator), encoding.UTF8Validator), data)
	text, _, hasNUL := strings.Cut(lineEnds.Replace(string(decoded)), "\x00")
	switch {
	case err != nil, hasNUL:
		return "", Errorf(path, LineAt(text, len(text)), "holds a byte that is not UTF-8 text; save the file as UTF-8")
	case strings.HasPrefix(text, `{\rtf`), strings.HasPrefix(text, "version https://git-lfs.github.com/spec/"):
		return "", Errorf(path, 0, "is rich text or a Git LFS pointer; save it as plain text, or run git lfs pull")
	}
	return removeMarks(text), nil
}

func readBytes(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, Errorf(path, 0, "is a folder, not a file")
	case info.Size() > limit:
		return nil, tooLarge(path, limit)
	}
	// A pipe or a device has no size, so the read is limited too.
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(path, limit)
	}
	return data, err
}

func tooLarge(path string, limit int64) error {
	return Errorf(path, 0, "is larger than the limit of %s", Size(limit))
}

// removeMarks removes the byte order marks that joining files leaves at the start of a line, and the Ctrl-Z with which
// DOS tools end a file.
func removeMarks(text string) string {
	text = strings.TrimLeft(text, byteOrderMark)
	text = strings.TrimRight(text, "\x1a")
	return strings.ReplaceAll(text, "\n"+byteOrderMark, "\n")
}

// LineAt returns the line, from 1, that holds the byte at offset.
func LineAt(text string, offset int) int {
	end := min(max(offset, 0), len(text))
	return 1 + strings.Count(text[:end], "\n")
}
