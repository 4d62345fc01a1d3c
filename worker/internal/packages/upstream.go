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

// upstreamOf returns a registry's upstream. If route is empty, it reads the worker's settings the first time. That goes on
// if the asker leaves, or a client with a short timeout could keep a busy machine from ever finishing.
func (c *Cache) upstreamOf(ctx context.Context, r *registry, route string) (*upstream, error) {
	key := upstreamKey(r, route)
	opened := c.openings.DoChan(key, func() (any, error) {
		c.mu.Lock()
		up := c.upstreams[key]
		c.mu.Unlock()
		if up != nil {
			return up, nil
		}
		up, err := openUpstream(c.lifetime, r, route)
		if err == nil {
			c.mu.Lock()
			c.upstreams[key] = up
			c.mu.Unlock()
		}
		return up, err
	})
	select {
	case result := <-opened:
		up, _ := result.Val.(*upstream)
		return up, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func upstreamKey(r *registry, route string) string { return r.host + r.root + " " + route }

func openUpstream(ctx context.Context, r *registry, route string) (*upstream, error) {
	if route != "" {
		// A route stands for the host. One that already ends in the registry's root, as a mirror's URL would, works too.
		base := strings.TrimSuffix(strings.TrimRight(route, "/"), r.root) + r.root
		return newUpstream(r, settings{origin: "the sweep's route", url: base, isRoute: true})
	}
	own, err := r.settings(ctx, r)
	if err != nil {
		return nil, err
	}
	return newUpstream(r, own)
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
	ownTLS := &tls.Config{RootCAs: authorities, InsecureSkipVerify: s.skipVerify}
	if s.isRoute {
		// As in forwarding, the worker dials a route itself, so that it can check the address.
		noProxy := func(*url.URL) (*url.URL, error) { return nil, nil }
		u.own = newTransport(grant.IsRoutable, noProxy, ownTLS)
	} else {
		u.own = newTransport(nil, proxy, ownTLS)
	}
	u.public = newTransport(grant.IsRoutable, proxy, &tls.Config{RootCAs: authorities})
	u.other = newTransport(grant.IsPublic, proxy, &tls.Config{RootCAs: authorities})
	u.client = &http.Client{Transport: u}
	return u, nil
}

func (u *upstream) close() {
	u.own.close()
	u.public.close()
	u.other.close()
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
