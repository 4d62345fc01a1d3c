package packages

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

// maxIndexFetches bounds the indexes of one upstream that are being read into memory at once.
const maxIndexFetches = 16

// upstream is where a registry really is: the sweep's route, the worker's mirror, or the public registry.
type upstream struct {
	registry *registry
	// id is part of every key, so that what one upstream sent is never served in the name of another.
	id string
	// base has no credentials and no final slash.
	base          *url.URL
	authorization string
	client        *http.Client
	indexSlots    chan struct{}

	// own reaches the base's origin. public reaches the registry's usual hosts, which the worker's resolver may put at a
	// private address. other reaches anything else that an index or a redirect points to, at public addresses only.
	own, public, other *transport
}

// upstreams holds those that have been used.
type upstreams struct {
	mu    sync.Mutex
	known map[upstreamKey]*upstream
}

type upstreamKey struct {
	registry *registry
	route    string
}

// get returns a registry's upstream. If route is empty, it reads the worker's settings the first time.
func (all *upstreams) get(ctx context.Context, r *registry, route string) (*upstream, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := upstreamKey{r, route}
	if all.known[key] != nil {
		return all.known[key], nil
	}
	var chosen settings
	var err error
	if route == "" {
		chosen, err = r.settings(ctx, r)
	} else {
		// A route stands for the host. One that already ends in the registry's root, as a mirror's URL would, works too.
		base := strings.TrimSuffix(strings.TrimRight(route, "/"), r.root) + r.root
		chosen = settings{origin: "the sweep's route", url: base, isRoute: true}
	}
	if err != nil {
		return nil, err
	}
	up, err := newUpstream(r, chosen)
	if err != nil {
		return nil, err
	}
	if all.known == nil {
		all.known = map[upstreamKey]*upstream{}
	}
	all.known[key] = up
	return up, nil
}

func (all *upstreams) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, up := range all.known {
		up.own.close()
		up.public.close()
		up.other.close()
	}
}

func newUpstream(r *registry, s settings) (*upstream, error) {
	base, err := url.Parse(strings.TrimRight(s.url, "/"))
	if err != nil || !isWebURL(base) {
		return nil, fault(s.origin + " is not an http or https URL")
	}
	u := &upstream{
		registry:      r,
		base:          base,
		authorization: s.authorization,
		indexSlots:    make(chan struct{}, maxIndexFetches),
	}
	if base.User != nil {
		password, _ := base.User.Password()
		u.authorization = basicAuthorization(base.User.Username(), password)
		base.User = nil
	}
	// Credentials can decide what a mirror shows.
	u.id = keyOf(r.name, base.String(), u.authorization)

	authorities, err := s.authorities()
	if err != nil {
		return nil, err
	}
	proxy := s.proxyFunc()
	u.own = newTransport(nil, proxy, &tls.Config{RootCAs: authorities, InsecureSkipVerify: s.skipVerify})
	if s.isRoute {
		u.own.allows = grant.IsRoutable
	}
	u.public = newTransport(grant.IsRoutable, proxy, &tls.Config{RootCAs: authorities})
	u.other = newTransport(grant.IsPublic, proxy, &tls.Config{RootCAs: authorities})
	u.client = &http.Client{Transport: u}
	return u, nil
}

// RoundTrip sends one request of a chain of redirects. The credentials are added here, for each request by itself, so
// they cannot follow a redirect to another origin.
func (u *upstream) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Referer")
	request.Header.Set("User-Agent", "gauntlet")
	target := request.URL
	switch {
	case u.isOwn(target):
		if u.authorization != "" {
			request.Header.Set("Authorization", u.authorization)
		}
		return u.own.RoundTrip(request)
	case target.Port() == "" && slices.Contains(registriesAt(strings.ToLower(target.Hostname())), u.registry):
		return u.public.RoundTrip(request)
	default:
		return u.other.RoundTrip(request)
	}
}

// isOwn reports whether a URL has the base's origin, or is the step from it up to HTTPS.
func (u *upstream) isOwn(target *url.URL) bool {
	if !strings.EqualFold(target.Hostname(), u.base.Hostname()) {
		return false
	}
	from := schemeAndPort(u.base)
	to := schemeAndPort(target)
	return from == to || from == "http:80" && to == "https:443"
}

func schemeAndPort(target *url.URL) string {
	usual := map[string]string{"http": "80", "https": "443"}
	return target.Scheme + ":" + cmp.Or(target.Port(), usual[target.Scheme])
}

// resolve returns the URL of an escaped path below the base.
func (u *upstream) resolve(path string) string {
	return u.base.JoinPath(path).String()
}

// disguise replaces the upstream's URL by the public registry's.
func (u *upstream) disguise(body []byte) []byte {
	if u.registry != pypi && u.registry != npm {
		return body // apt's indexes are signed.
	}
	public := "https://" + u.registry.host
	if u.base.Host == u.registry.host {
		return body
	}
	// The slash keeps a mirror with a short name, such as https://registry, from matching the start of other names.
	body = bytes.ReplaceAll(body, []byte(u.base.String()+"/"), []byte(public+u.registry.root+"/"))
	return bytes.ReplaceAll(body, []byte(u.base.Scheme+"://"+u.base.Host+"/"), []byte(public+"/"))
}

func isWebURL(target *url.URL) bool {
	return (target.Scheme == "http" || target.Scheme == "https") && target.Host != ""
}

// splitURL returns a URL's host in lower case and its escaped path, or nothing if it is malformed.
func splitURL(text string) (host, path string) {
	parsed, err := url.Parse(text)
	if err != nil {
		return "", ""
	}
	return strings.ToLower(parsed.Hostname()), parsed.EscapedPath()
}

func basicAuthorization(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
