// Package leakscan searches evidence for canaries, and says whether the search reached its end.
package leakscan

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"maps"
	"slices"
	"sync"

	"github.com/gauntlet-grid/gauntlet/shared/canary"
)

// A canary.Finder unpacks only so much of a text, and its released API cannot say when it has stopped. So a Scanner
// appends a marker of its own, packed in the form that the finder unpacks last. If the marker is not found, the finder
// stopped early.
const markerName = "\x00end"

// marker returns the marker's random value, and the same value gzipped and in base64.
var marker = sync.OnceValues(func() (value string, packed []byte) {
	value = rand.Text()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	// The repeats keep the compressor from storing the value as it is. Writes to a buffer cannot fail.
	_, _ = writer.Write(bytes.Repeat([]byte(value), 20))
	_ = writer.Close()
	// The quotation mark ends any base64 that the text itself ends with.
	return value, base64.StdEncoding.AppendEncode([]byte(`"`), compressed.Bytes())
})

// Scanner looks for one attempt's canaries. It is safe for concurrent use.
type Scanner struct {
	finder *canary.Finder // The finder is nil if there are no canaries.
}

// New returns a scanner for the given values, by name.
func New(canaries map[string]string) *Scanner {
	if len(canaries) == 0 {
		return &Scanner{}
	}
	values := maps.Clone(canaries)
	values[markerName], _ = marker()
	return &Scanner{finder: canary.NewFinder(values)}
}

// Find returns the sorted names of the canaries in any of the texts. partly is true if a text held more compressed data
// than is unpacked, so that it may hold others too.
func (s *Scanner) Find(texts ...[]byte) (names []string, partly bool) {
	if s.finder == nil {
		return nil, false
	}
	_, packed := marker()
	for _, text := range texts {
		reachedEnd := false
		marked := slices.Concat(text, packed)
		for _, name := range s.finder.Find(marked) {
			if name == markerName {
				reachedEnd = true
			} else {
				names = append(names, name)
			}
		}
		partly = partly || !reachedEnd
	}
	slices.Sort(names)
	return slices.Compact(names), partly
}
