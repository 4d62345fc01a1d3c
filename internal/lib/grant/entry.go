package grant

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	// MaxEntries limits each list that a person writes, and a sweep's routes.
	MaxEntries = 256
	// maxEntrySize leaves room for the longest host name in any script.
	maxEntrySize = 1024
)

// ErrAddress marks an entry that is an IP address or a range of them.
var ErrAddress = errors.New("is an IP address; write a host name, and give its address under the sweep's network.routes")

var (
	// hostProfile is looser than idna.Lookup, because real host names have underscores and doubled hyphens.
	hostProfile = idna.New(
		idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true), idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]*(\.[a-z0-9_][a-z0-9_-]*)*$`)
	// endsInNumber matches what resolvers read as an IPv4 address, such as 127.1 and 0x7f000001.
	endsInNumber = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// Normalize returns an entry in the form that every other function here expects: in lower case and in ASCII, with no
// space around it and no final dot.
func Normalize(written string) (string, error) {
	entry, err := normalize(strings.TrimSpace(written))
	if err != nil {
		return "", fmt.Errorf("%s %w", textfile.Quote(written), err)
	}
	return entry, nil
}

func normalize(text string) (string, error) {
	beforeSlash, _, _ := strings.Cut(text, "/")
	_, notAddress := netip.ParseAddr(strings.Trim(beforeSlash, "[]"))
	name, isWildcard := strings.CutPrefix(text, wildcard)
	switch {
	case text == Any:
		return Any, nil
	case len(text) > maxEntrySize:
		return "", errors.New("is too long for a host name")
	case notAddress == nil:
		return "", ErrAddress
	case strings.Contains(text, "://"):
		return "", errors.New("is a URL; write only the host name")
	case strings.Contains(text, "/"):
		return "", errors.New("has a path; a grant is for a whole host, so write only its name")
	case strings.Contains(text, ":"):
		return "", errors.New("has a port; write only the host name, and give any other port under the sweep's network.routes")
	case strings.Contains(name, "*"):
		return "", errors.New("has a * in the wrong place; a pattern has the form *.example.org")
	}
	name, err := hostProfile.ToASCII(strings.TrimSuffix(name, "."))
	switch {
	case err != nil || !hostName.MatchString(name):
		return "", fmt.Errorf("is not a host name, a pattern such as *.example.org, or %s", Packages)
	case endsInNumber.MatchString(name):
		return "", ErrAddress
	case name == "localhost" || strings.HasSuffix(name, ".localhost"):
		return "", errors.New("is the sandbox itself; write another name, and give its address under the sweep's network.routes")
	case isWildcard:
		return wildcard + name, nil
	}
	return name, nil
}

// NormalizeList normalizes each entry that is not blank. The result is sorted, and has no duplicates.
func NormalizeList(written []string) ([]string, error) {
	if len(written) > MaxEntries {
		return nil, fmt.Errorf("has %d entries; the limit is %d", len(written), MaxEntries)
	}
	var list []string
	for _, text := range written {
		if strings.TrimSpace(text) == "" {
			continue
		}
		entry, err := Normalize(text)
		if err != nil {
			return nil, err
		}
		list = append(list, entry)
	}
	slices.Sort(list)
	return slices.Compact(list), nil
}

// ReadList is NormalizeList for a list in a YAML file. Its errors have the line of the entry at fault. If check is not
// nil, it may refuse a normalized entry.
func ReadList(node textfile.Node, check func(entry string) error) ([]string, error) {
	items := node.Items()
	if len(items) > MaxEntries {
		return nil, node.Errorf("has %d entries; the limit is %d", len(items), MaxEntries)
	}
	var list []string
	for _, item := range items {
		var text string
		if err := item.Decode(&text); err != nil {
			return nil, err
		}
		if strings.TrimSpace(text) == "" {
			continue
		}
		entry, err := Normalize(text)
		if err == nil && check != nil {
			err = check(entry)
		}
		if err != nil {
			return nil, item.Errorf("%v", err)
		}
		list = append(list, entry)
	}
	slices.Sort(list)
	return slices.Compact(list), nil
}
