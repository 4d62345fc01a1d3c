package utf8text_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/utf8text"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// The two must agree, or a file would have two digests.
func TestDecodeAndReadGiveTheSameText(t *testing.T) {
	const notText = ": holds a byte that is not UTF-8 text; save the file as UTF-8"
	const notPlain = ": is rich text or a Git LFS pointer; save it as plain text, or run git lfs pull"
	path := filepath.Join(t.TempDir(), "f")
	long := strings.Repeat("é\n", 10_000)
	for name, c := range map[string]struct{ data, text, fault string }{
		"empty":                  {},
		"UTF-8":                  {data: long, text: long},
		"line ends":              {data: "a\r\nb\rc\r\r\n", text: "a\nb\nc\n"},
		"joined files":           {data: "\ufeff\ufeffa\r\n\ufeffb\n\x1a", text: "a\nb\n"},
		"UTF-16LE":               {data: "\xff\xfe\xe9\x00\r\x00\n\x00", text: "é\n"},
		"UTF-16BE":               {data: "\xfe\xff\x00\xe9", text: "é"},
		"Latin-1":                {data: "a\rcaf\xe9\n", fault: ":2" + notText},
		"Latin-1 far down":       {data: long + "\xe9\n" + long, fault: ":10001" + notText},
		"Latin-1 after a mark":   {data: "\ufeff" + long + "\xe9\n" + long, fault: ":10001" + notText},
		"cut within a character": {data: "a\n\xc3", fault: ":2" + notText},
		"UTF-16 with no mark":    {data: "a\x00\n\x00", fault: ":1" + notText},
		"UTF-32":                 {data: "\xff\xfe\x00\x00a\x00\x00\x00", fault: ":1" + notText},
		"a spreadsheet":          {data: "PK\x03\x04\x14\x00", fault: ":1" + notText},
		"rich text":              {data: `{\rtf1 a}`, fault: notPlain},
		"a Git LFS pointer":      {data: "version https://git-lfs.github.com/spec/v1\n", fault: notPlain},
	} {
		if err := os.WriteFile(path, []byte(c.data), 0o644); err != nil {
			t.Fatal(err)
		}
		wantErr := "<nil>"
		if c.fault != "" {
			wantErr = path + c.fault
		}
		text, err := utf8text.Decode(path, []byte(c.data))
		if text != c.text || fmt.Sprint(err) != wantErr {
			t.Errorf("%s: Decode gave %.40q, %v", name, text, err)
		}
		text, err = textfile.Read(path, 1<<20)
		if text != c.text || fmt.Sprint(err) != wantErr {
			t.Errorf("%s: Read gave %.40q, %v", name, text, err)
		}
	}
}
