// Package origin says where an API key may be sent. Workers enforce this rule, and the coordinator places work by it.
package origin

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Any stands for every variable, or every origin, in a key route.
const Any = "*"

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// Of returns a URL's scheme, host and port, in lower case and without the scheme's default port.
func Of(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" {
		return "", fmt.Errorf("%q is not an http or https URL", address)
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme])
	return u.Scheme + "://" + host, nil
}

// Allowed reports whether one of the routes lets the key in the variable env go to the URL.
func Allowed(routes []*pb.KeyRoute, env, address string) bool {
	to, err := Of(address)
	return err == nil && slices.ContainsFunc(routes, func(r *pb.KeyRoute) bool {
		return (r.GetEnv() == env || r.GetEnv() == Any) && (r.GetOrigin() == to || r.GetOrigin() == Any)
	})
}

// URLs lists where a model is called: at its own base URLs, or else at its vendor's.
func URLs(m *pb.Model) []string {
	switch {
	case len(m.GetBaseUrls()) > 0:
		return m.GetBaseUrls()
	case m.GetApi() == pb.Api_API_ANTHROPIC:
		return []string{"https://api.anthropic.com"}
	}
	return []string{"https://api.openai.com/v1"}
}
