//go:build linux

package main

import (
	"bytes"
	"flag"
	"fmt"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
}

func TestClipMatchesCuttingTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(8, 40).Draw(t, "limit")
		whole := []byte(rapid.StringN(0, 100, -1).Draw(t, "text"))
		c := clipBuffer{limit: limit}
		for rest := whole; len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "write")
			_, _ = c.Write(rest[:n])
			rest = rest[n:]
		}
		want := whole
		if len(whole) > limit {
			head, tail := whole[:limit-limit/2], whole[len(whole)-limit/2:]
			for !utf8.Valid(head) {
				head = head[:len(head)-1]
			}
			for !utf8.Valid(tail) {
				tail = tail[1:]
			}
			want = fmt.Appendf(nil, "%s\n[... %d bytes cut ...]\n%s", head, len(whole)-len(head)-len(tail), tail)
		}
		got, _ := c.take()
		if !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// FuzzReports writes anything to a session's reports, as a script can. The next real report must still be read.
func FuzzReports(f *testing.F) {
	f.Add([]byte("S1 /a\x00S2 /b\x00Dstate\x00S"))
	f.Fuzz(func(t *testing.T, noise []byte) {
		r := reportReader{status: make(chan int, 1)}
		for _, piece := range [][]byte{noise, []byte("\x00S4"), []byte("2 /a b\x00")} {
			_, _ = r.Write(piece)
		}
		exit := <-r.status
		if exit != 42 || r.saved.dir != "/a b" {
			t.Fatalf("exit %d in %q", exit, r.saved.dir)
		}
	})
}

func TestGuestRefusesToServeOutsideAContainer(t *testing.T) {
	if run(nil) == nil {
		t.Fatal("it served")
	}
}
