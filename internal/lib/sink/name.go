package sink

import (
	"net/http"
	"regexp"
	"strings"
)

const maxName = 253

// hostName matches a DNS name in lower case. Its last label starts with a letter, so no form of an IP address matches.
var hostName = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// hostOf returns the one name by which a request is granted, recorded and sent on. That is the host of its target if the
// target is a whole URL, and otherwise its Host header. It is empty unless the port is the protocol's own.
func hostOf(request *http.Request, protocol string) string {
	return canonicalName(strings.TrimSuffix(request.Host, defaultPorts[protocol]))
}

// canonicalName returns a host's name in lower case and with no final dot, or "" for anything that is not a name.
func canonicalName(name string) string {
	name = strings.Map(lowerASCII, strings.TrimSuffix(name, "."))
	if len(name) > maxName || !hostName.MatchString(name) {
		return ""
	}
	return name
}

// lowerASCII differs from unicode.ToLower, which turns the Kelvin sign into a k.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

func namesWebPort(authority string) bool {
	return strings.HasSuffix(authority, ":80") || strings.HasSuffix(authority, ":443")
}
