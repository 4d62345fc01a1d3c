package grant_test

import (
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

func TestEntriesAsPeopleWriteThem(t *testing.T) {
	for written, want := range map[string]string{
		" Packages ":        "packages",
		"API.Corp.Test.":    "api.corp.test",
		"*.Example.ORG":     "*.example.org",
		"bücher.example":    "xn--bcher-kva.example",
		"\u00a0a.test\t":    "a.test",
		"my_host.corp.test": "my_host.corp.test",
		"r3---cdn.test":     "r3---cdn.test",
		"1.example.org":     "1.example.org",
		"*":                 "*",
	} {
		got, err := grant.Normalize(written)
		if got != want || err != nil {
			t.Errorf("%q: got %q, %v", written, got, err)
		}
	}
}

func TestEntriesThatCannotWork(t *testing.T) {
	for want, entries := range map[string][]string{
		"is a URL":           {"https://a.test", "http://a.test/x"},
		"has a path":         {"a.test/v1"},
		"has a port":         {"a.test:8080", "10.0.0.1:80"},
		"is an IP address":   {"10.0.0.1", "10.0.0.0/8", "::1", "[::1]", "127.1", "0x7f000001", "2130706433", "*.0.0.1", "１.２.３.４"},
		"in the wrong place": {"a.*.test", "*a.test", "*.*.test", "**"},
		"the sandbox itself": {"localhost", "app.localhost"},
		"is not a host name": {"a.test, b.test", "a..test", ".a.test", "a.test..", "*.", "me@a.test", "a\nb", strings.Repeat("a", 64) + ".test"},
		"too long":           {strings.Repeat("a.", 600)},
	} {
		for _, entry := range entries {
			got, err := grant.Normalize(entry)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %q, %v; want %q", entry, got, err, want)
			}
		}
	}
}

// The coordinator refuses an entry that normalizing would change, so the loader's result must be a fixed point.
func FuzzNormalize(f *testing.F) {
	for _, seed := range []string{"A.test.", "*.bücher.example", "a。test。", "xn--a.test", "ｐackages"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		entry, err := grant.Normalize(written)
		if err != nil {
			return
		}
		again, err := grant.Normalize(entry)
		if again != entry || err != nil {
			t.Errorf("%q gives %q, and then %q, %v", written, entry, again, err)
		}
	})
}
