package textfile_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	_, ok := errors.AsType[*textfile.Error](err)
	if !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want a *textfile.Error with %q", err, want)
	}
}

func TestTheDeprecatedDecodersTakeEveryEncoding(t *testing.T) {
	const want = "name: café\nk: 请\n"
	for name, e := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8, "UTF-8 with a mark": unicode.UTF8BOM,
		"UTF-16LE":              unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":              unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE with no mark": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE with no mark": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-32":                utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
	} {
		for _, ending := range []string{"\n", "\r\n", "\r", "\r\r\n"} {
			saved := strings.ReplaceAll(want, "\n", ending)
			data, _ := e.NewEncoder().String(saved)
			got, err := textfile.Decode("f", []byte(data))
			if got != want || err != nil {
				t.Errorf("%s, %q: got %q, %v", name, ending, got, err)
			}
			streamed, err := io.ReadAll(textfile.NewReader(strings.NewReader(data)))
			if string(streamed) != saved || err != nil {
				t.Errorf("%s, %q, streamed: got %q, %v", name, ending, streamed, err)
			}
		}
	}
}

func TestTheDeprecatedDecodeNamesWhatIsWrong(t *testing.T) {
	for content, want := range map[string]string{
		"a\ncaf\xe9\n": "f:2: byte 0xE9 is not UTF-8",
		"abcd\n\n\x00": "f:3: holds a NUL byte",
		"PK\x03\x04":   "is a spreadsheet",
	} {
		_, err := textfile.Decode("f", []byte(content))
		wantError(t, err, want)
	}
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	for content, want := range map[string]string{
		"a\ncaf\xe9\n":           "f:2: holds a byte that is not UTF-8 text; save the file as UTF-8",
		"abcd\n\n\x00":           "f:3: holds a byte that is not UTF-8 text",
		strings.Repeat("a", 101): "larger than the limit of 100 bytes",
	} {
		path := filepath.Join(dir, "f")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := textfile.Read(path, 100)
		wantError(t, err, want)
	}
	for path, want := range map[string]string{dir: "is a folder", dir + "/none": "no such file", "/dev/zero": "larger than the limit"} {
		_, err := textfile.Read(path, 100)
		wantError(t, err, want)
	}
}

type settings struct {
	Name   string                `yaml:"name"`
	Count  uint32                `yaml:"count"`
	On     bool                  `yaml:"on"`
	Rate   float64               `json:"rate,omitempty"`
	Time   textfile.Duration     `yaml:"time"`
	Memory textfile.Size         `yaml:"memory"`
	Tags   textfile.List[string] `yaml:"tags"`
	Inner  map[string]*settings  `yaml:"inner"`
	Free   any                   `yaml:"free"`
}

func decode(text string) (s settings, err error) {
	root, err := textfile.ParseYAML("f", text)
	if err == nil {
		err = root.Decode(&s)
	}
	return s, err
}

func TestDecodeTakesWhatPeopleWrite(t *testing.T) {
	got, err := decode(`---
Name: 1.10
count: "010"
on: Yes
rate: 1e-3
time: 1 hour 5 min
memory: 1.5 gb
tags: one
inner:
  a: &base {name: no, count: 200_000}
  b: {<<: *base, name: b}
---
`)
	want := settings{
		Name: "1.10", Count: 10, On: true, Rate: 0.001, Time: textfile.Duration(65 * time.Minute), Memory: 3 << 29, Tags: []string{"one"},
		Inner: map[string]*settings{"a": {Name: "no", Count: 200000}, "b": {Name: "b", Count: 200000}},
	}
	diff := cmp.Diff(want, got)
	if diff != "" || err != nil {
		t.Errorf("error %v; %s", err, diff)
	}
}

func TestDecodeNamesTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\ncuont: 1":             `f:2: unknown key "cuont"; did you mean "count"?`,
		"inner:\n  a:\n    count: many": `f:3: inner.a.count: expected a whole number, found "many"`,
		"count: 1.5":                    "expected a whole number",
		"count: 2.000":                  "expected a whole number",
		"count: -1":                     "below zero",
		"count: 5000000000":             "too large",
		"rate: 0,5":                     `expected a number, found "0,5"`,
		"rate: nan":                     "expected a number",
		"free: [.inf]":                  "a value that JSON can hold",
		"time: 600":                     "with its unit",
		"time: {a: b}":                  "found keys and values",
		"memory: lots":                  "such as 512MiB",
		"name: a\nname: b":              `f:2: the key "name" is already on line 1`,
		"name: a\nNAME: b":              "f:2: the key",
		"tags:\n  - echo a: b":          "f:2: tags[0]: expected text",
		"tags:\n  - a\n  -":             "f:3: tags[1]: this item of the list is empty",
		"name: !test -f a":              "is read as a YAML tag",
		"name: ! test -f a":             "is read as a YAML tag",
		"name: a\n---\nname: b":         "f:2: a second YAML document",
		"name:\u00a0a\ncount: 1":        "f:2: not valid YAML",
		"```yaml\nname: a\n```":         "f:1: not valid YAML: found character that cannot start any token",
		"# nothing\n":                   "f: is empty",
		"- a":                           "f:1: expected keys and values, found a list",
		"name: a\ninner:\n\tb: {}":      "f:3: not valid YAML",
		"inner:\n  a:\n    name: a\n   count: 1\n#\n": "f:1: not valid YAML: did not find expected key (noticed on line 4)",
		"count: 1\nname: a: b":                        `f:2: not valid YAML: mapping values are not allowed in this context`,
		"count: 1\n\nname: *nowhere":                  "f:3: not valid YAML: unknown anchor 'nowhere' referenced (on this line or just above)",
		"count: 1\nname: a\x1b[0m\non: yes\nrate: 1":  "f:2: not valid YAML: control characters are not allowed",
	} {
		_, err := decode(text)
		wantError(t, err, want)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]textfile.Size{
		"7": 7, "7b": 7, "2k": 2 << 10, "512Mi": 512 << 20, " 1.5  GB ": 3 << 29, "1TiB": 1 << 40,
		"": 0, "0": 0, "0.5": 0, "-1k": 0, "1e3": 0, "2p": 0, "1,5g": 0, "1ib": 0, "99999999999t": 0,
	} {
		got, ok := textfile.ParseSize(text)
		if ok != (want > 0) || ok && got != want {
			t.Errorf("%q: got %d, %v", text, got, ok)
		}
	}
	for size, want := range map[textfile.Size]string{1023: "1023 bytes", 1536: "1.5 KiB", 1 << 50: "1024 TiB"} {
		if size.String() != want {
			t.Errorf("%d is shown as %s, want %s", int64(size), size, want)
		}
	}
}

func TestYAMLLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		laughs:       "limit of 500000 values",
		"a: &a [*a]": "nested deeper than the limit",
		strings.Repeat("[", 65) + strings.Repeat("]", 65):                                  "nested deeper than the limit",
		strings.Repeat("[", 1<<20):                                                         "max depth",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 40) + "]": "limit of 32 MiB",
		strings.Repeat("#", 2<<20+1):                                                       "limit of 2 MiB",
	} {
		_, err := textfile.ParseYAML("f", text)
		wantError(t, err, want)
	}
}

func TestJSONIsCanonical(t *testing.T) {
	root, _ := textfile.ParseYAML("f", "{z: 0.70, a: [1, '2', null, true, {}, []], when: 2025-01-01, stop: <end>}")
	got, err := root.JSON()
	want := `{"a":[1,"2",null,true,{},[]],"stop":"<end>","when":"2025-01-01","z":0.7}`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"plain":      "task_id,note\na,\"x, y\"\nb,\n",
		"semicolons": "sep=;\nTask ID;Note\na;x, y\nb\n",
		"tabs":       "TASK_ID\tnote\na\tx, y\nb\t\n",
		"title":      "Our labels,\n,\n\"task_id\",\"note\"\n\n a , \"x, y\"\n,\n# a comment\ntask_id,note\nb,,\n",
	} {
		table, err := textfile.ParseCSV("f", text, "task_id")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := [][]string{table.Header}
		for _, row := range table.Rows {
			got = append(got, row.Cells)
		}
		diff := cmp.Diff([][]string{{"task_id", "note"}, {"a", "x, y"}, {"b", ""}}, got)
		if diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	for text, want := range map[string]string{
		"a,b\n":                         "found no header with a column named id",
		"title\nid,x\n1,a\n2,b,c\n":     `f:4: "c" is in column 3`,
		"id,x,X\n":                      `two columns are named "x"`,
		"id,x\n1,\"open\n2,b\n":         "f:2: not valid CSV",
		"id" + strings.Repeat(",", 300): "limit of 256 columns",
	} {
		_, err := textfile.ParseCSV("f", text, "id")
		wantError(t, err, want)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"name: a\ninner: {b: &x {tags: [1]}, c: {<<: [*x]}}\nfree: {a: [1.5]}", "\xff\xfea\x00", "t\nid;x\n1;\"2\"\n", "time: 5m\nmemory: 1G"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, textErr := textfile.Decode("f", data)
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") {
			t.Fatalf("decoded to %q", text)
		}
		_, yamlErr := decode(text)
		_, csvErr := textfile.ParseCSV("f", text, "id")
		for _, err := range []error{textErr, yamlErr, csvErr} {
			fault, ok := errors.AsType[*textfile.Error](err)
			if err != nil && (!ok || fault.File != "f") {
				t.Fatalf("%v does not name the file", err)
			}
		}
	})
}
