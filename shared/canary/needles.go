package canary

import (
	"bytes"
	"encoding/binary"
)

const (
	// prefixSize is how many of a needle's first bytes it is filed under.
	prefixSize = 8
	filterBits = 14
)

// needle is one form of the named canary.
type needle struct {
	name string
	text []byte
}

// needleSet finds any number of needles in one pass. A canary has about a dozen forms, so a pass for each would take
// seconds over a large workspace. The zero value is an empty set.
type needleSet struct {
	byPrefix map[uint64][]needle
	// filter is true at the slot of each key of byPrefix. It rules out most places in a text faster than the map can.
	filter [1 << filterBits]bool
	// short has the needles of fewer than prefixSize bytes.
	short []needle
}

func (s *needleSet) add(n needle) {
	if len(n.text) < prefixSize {
		s.short = append(s.short, n)
		return
	}
	if s.byPrefix == nil {
		s.byPrefix = map[uint64][]needle{}
	}
	prefix := binary.LittleEndian.Uint64(n.text)
	s.byPrefix[prefix] = append(s.byPrefix[prefix], n)
	s.filter[filterSlot(prefix)] = true
}

func (s *needleSet) isEmpty() bool {
	return len(s.byPrefix) == 0 && len(s.short) == 0
}

// mark sets found[name] for each needle that is in the haystack.
func (s *needleSet) mark(haystack []byte, found map[string]bool) {
	for _, n := range s.short {
		if bytes.Contains(haystack, n.text) {
			found[n.name] = true
		}
	}
	for rest := haystack; len(rest) >= prefixSize; rest = rest[1:] {
		prefix := binary.LittleEndian.Uint64(rest)
		if !s.filter[filterSlot(prefix)] {
			continue
		}
		for _, n := range s.byPrefix[prefix] {
			if bytes.HasPrefix(rest, n.text) {
				found[n.name] = true
			}
		}
	}
}

// filterSlot is Fibonacci hashing: the top bits of the product depend on every byte of the prefix.
func filterSlot(prefix uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return prefix * goldenRatio >> (64 - filterBits)
}
