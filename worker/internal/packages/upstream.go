package packages

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

const (
	connectTimeout = 15 * time.Second
	idleTimeout    = 90 * time.Second
	// maxIndexFetches bounds the indexes of one upstream that are being read into memory at once.
	maxIndexFetches = 16
)

// upstream is where a registry really is: the sweep's route, the worker's mirror, or the public registry.
type upstream struct {
	registry *registry
	// id is part of every key, so that what one upstream sent is never served in the name of another.
	id string
	// base has no credentials and no final slash.
	base          *url.URL
	authorization string
	proxy         func(*url.URL) (*url.URL, error)
	client        *http.Client
	indexSlots    chan struct{}

	// own reaches the base's origin. open reaches the registry's public hosts and the proxy, wherever the worker's resolver
	// says that they are. guarded reaches anything else that an index or a redirect points to, at public addresses only.
	own, open, guarded *http.Transport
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
		chosen = settings{origin: "the sweep's route", url: base}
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
		up.own.CloseIdleConnections()
		up.open.CloseIdleConnections()
		up.guarded.CloseIdleConnections()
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
		proxy:         s.proxyFunc(),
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
	ownTLS := &tls.Config{RootCAs: authorities, InsecureSkipVerify: s.skipVerify}
	u.own = u.newTransport(ownTLS, nil)
	u.open = u.newTransport(&tls.Config{RootCAs: authorities}, nil)
	u.guarded = u.newTransport(&tls.Config{RootCAs: authorities}, refusePrivate)
	u.client = &http.Client{Transport: u}
	return u, nil
}

func (u *upstream) newTransport(config *tls.Config, control func(string, string, syscall.RawConn) error) *http.Transport {
	return &http.Transport{
		Proxy:               func(request *http.Request) (*url.URL, error) { return u.proxy(request.URL) },
		DialContext:         (&net.Dialer{Timeout: connectTimeout, Control: control}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: maxIndexFetches,
	}
}

// refusePrivate checks the address that is about to be dialled, so a name cannot resolve to something else afterwards.
func refusePrivate(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil || !grant.IsPublic(target.Addr()) {
		return errPrivate
	}
	return nil
}

// RoundTrip sends one request of a chain of redirects. The credentials are added here, for each request by itself, so
// they cannot follow a redirect to another origin.
func (u *upstream) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Referer")
	request.Header.Set("User-Agent", "gauntlet")
	target := request.URL
	if u.isOwn(target) {
		if u.authorization != "" {
			request.Header.Set("Authorization", u.authorization)
		}
		return u.own.RoundTrip(request)
	}
	if target.Port() == "" && slices.Contains(registriesAt(strings.ToLower(target.Hostname())), u.registry) {
		return u.open.RoundTrip(request)
	}
	proxy, err := u.proxy(target)
	if err != nil || proxy == nil {
		return u.guarded.RoundTrip(request)
	}
	// The proxy dials for us. A name that only the proxy can resolve is left to the proxy's own rules.
	addresses, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", target.Hostname())
	if slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !grant.IsPublic(address) }) {
		return nil, errPrivate
	}
	return u.open.RoundTrip(request)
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
	body = bytes.ReplaceAll(body, []byte(u.base.String()), []byte(public+u.registry.root))
	return bytes.ReplaceAll(body, []byte(u.base.Scheme+"://"+u.base.Host), []byte(public))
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
