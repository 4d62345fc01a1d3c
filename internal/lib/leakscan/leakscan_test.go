package leakscan_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/leakscan"
)

var secret = bytes.Repeat([]byte("k7q2m9x4v8b3n6c1z5w0r2t8 "), 20)

// gzipped packs the secret after so many zeros.
func gzipped(t *testing.T, zeros int) []byte {
	t.Helper()
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write(append(make([]byte, zeros), secret...))
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// zipped packs the secret in the last of so many files.
func zipped(t *testing.T, files int) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i := range files {
		file, err := archive.Create(strconv.Itoa(i))
		if err == nil && i == files-1 {
			_, err = file.Write(secret)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestACanaryIsFoundOrTheSearchSaysThatItStopped(t *testing.T) {
	scanner := leakscan.New(map[string]string{"key": string(secret[:24])})
	for name, c := range map[string]struct {
		text          []byte
		found, partly bool
	}{
		"nothing":        {},
		"plain":          {text: secret, found: true},
		"gzip":           {text: gzipped(t, 100), found: true},
		"base64 of gzip": {text: base64.StdEncoding.AppendEncode(nil, gzipped(t, 100)), found: true},
		"a small zip":    {text: zipped(t, 100), found: true},
		"too many files": {text: zipped(t, 600), partly: true},
		"too much data":  {text: gzipped(t, 17<<20), partly: true},
	} {
		names, partly := scanner.Find(c.text)
		if slices.Equal(names, []string{"key"}) != c.found || partly != c.partly {
			t.Errorf("%s: found %q, partly %t", name, names, partly)
		}
	}
}
