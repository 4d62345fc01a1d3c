// Package utf8text turns the bytes of a user's file into text. A file is UTF-8, or UTF-16 with a byte order mark.
//
// textfile.Read does the same for a path. It cannot share this code, since shared/ imports nothing from internal/.
package utf8text

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// NewReader streams r as UTF-8 with no byte order mark. It fails with encoding.ErrInvalidUTF8 at a byte that is not text.
func NewReader(r io.Reader) io.Reader {
	// BOMOverride does not validate what follows a UTF-8 mark, so the validator also runs after it.
	return transform.NewReader(r, transform.Chain(unicode.BOMOverride(encoding.UTF8Validator), encoding.UTF8Validator))
}

// Decode returns data as UTF-8 with LF line ends, so that a task has one digest wherever it was saved. The name is for errors.
func Decode(name string, data []byte) (string, error) {
	decoded, err := io.ReadAll(NewReader(bytes.NewReader(data)))
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(decoded))
	text, _, hasNUL := strings.Cut(text, "\x00")
	if err != nil || hasNUL {
		line := textfile.LineAt(text, len(text))
		return "", textfile.Errorf(name, line, "holds a byte that is not UTF-8 text; save the file as UTF-8")
	}
	if strings.HasPrefix(text, `{\rtf`) || strings.HasPrefix(text, "version https://git-lfs.github.com/spec/") {
		return "", textfile.Errorf(name, 0, "is rich text or a Git LFS pointer; save it as plain text, or run git lfs pull")
	}
	// DOS tools end a file with Ctrl-Z, and joining files leaves the later ones' marks at the start of a line.
	text = strings.TrimRight(strings.TrimLeft(text, "\ufeff"), "\x1a")
	return strings.ReplaceAll(text, "\n\ufeff", "\n"), nil
}
