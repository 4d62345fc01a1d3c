package canary_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/shared/canary"
)

const value, other = "k7q2m9x4v8b3n6c1z5w0r2t8", "k7q2m9x4v8b3a1a2a3a4a5a6"

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func every(n int, separator, text string) string {
	return regexp.MustCompile(fmt.Sprintf(".{%d}", n)).ReplaceAllString(text, "${0}"+separator)
}

func TestFindSeesThroughEncodings(t *testing.T) {
	finder := canary.NewFinder(map[string]string{"key": value, "other": other, "empty": ""})
	for name, encode := range map[string]func([]byte) string{
		"plain":      func(b []byte) string { return string(b) },
		"upper case": func(b []byte) string { return strings.ToUpper(string(b)) },
		"reversed": func(b []byte) string {
			slices.Reverse(b)
			return string(b)
		},
		"percent-encoded": func(b []byte) string { return "%" + every(2, "%", hex.EncodeToString(b)) },
		"hex in labels":   func(b []byte) string { return every(7, ".", hex.EncodeToString(b)) },
		"base32":          base32.StdEncoding.EncodeToString,
		"base64 for URLs": base64.RawURLEncoding.EncodeToString,
		"base64 in a form": func(b []byte) string {
			return url.QueryEscape(every(9, "\n", base64.StdEncoding.EncodeToString(b)))
		},
		"base64 in JSON": func(b []byte) string { return strconv.Quote(every(9, "\n", base64.StdEncoding.EncodeToString(b))) },
		"gzip in a form": func(b []byte) string { return "--boundary\r\n\r\n" + string(gzipped(b)) + "\r\n--boundary--" },
		"gzip in base64": func(b []byte) string { return `{"d": "` + base64.StdEncoding.EncodeToString(gzipped(b)) + `"}` },
		"zip": func(b []byte) string {
			var out bytes.Buffer
			archive := zip.NewWriter(&out)
			w, _ := archive.Create("env")
			_, _ = w.Write(b)
			_ = archive.Close()
			return out.String()
		},
	} {
		for offset := range 5 {
			text := strings.Repeat("A=1\n", 100) + "TOKEN"[:offset] + value + "\n"
			got := finder.Find([]byte(encode([]byte(text))))
			if !slices.Equal(got, []string{"key"}) {
				t.Errorf("%s at offset %d: found %q", name, offset, got)
			}
			got = finder.Find([]byte(encode([]byte(strings.Replace(text, "n6", "n7", 1)))))
			if got != nil {
				t.Errorf("%s at offset %d: found %q in a different value", name, offset, got)
			}
		}
	}
}

func TestACompressionBombIsReadOnlyInPart(t *testing.T) {
	finder := canary.NewFinder(map[string]string{"key": value, "other": other})
	bomb := gzipped(slices.Concat([]byte(value), make([]byte, 17<<20), []byte(other)))
	got := finder.Find(bomb)
	if !slices.Equal(got, []string{"key"}) {
		t.Errorf("found %q", got)
	}
}

func FuzzFind(f *testing.F) {
	f.Add([]byte("%4"), []byte("PK\x03\x04\x00\x00\x00\x00\x08\x00"))
	f.Add(gzipped([]byte("x")), []byte(`H4sI\`))
	finder := canary.NewFinder(map[string]string{"key": value})
	f.Fuzz(func(t *testing.T, before, after []byte) {
		if len(finder.Find(slices.Concat(before, []byte(value), after))) != 1 {
			t.Error("the text around a canary hid it")
		}
	})
}
