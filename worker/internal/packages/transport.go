package packages

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

const (
	connectTimeout = 15 * time.Second
	idleTimeout    = 90 * time.Second
)

// transport sends requests, directly or through the worker's proxy, to the addresses that a rule allows.
type transport struct {
	// allows is nil for a host that the operator has named, which may be anywhere.
	allows          func(netip.Addr) bool
	proxy           func(*url.URL) (*url.URL, error)
	direct, proxied *http.Transport
}

func newTransport(allows func(netip.Addr) bool, proxy func(*url.URL) (*url.URL, error), config *tls.Config) *transport {
	t := &transport{allows: allows, proxy: proxy}
	dialer := &net.Dialer{Timeout: connectTimeout}
	if allows != nil {
		dialer.Control = grant.DialControl(allows, errPrivate)
	}
	t.direct = newHTTPTransport(dialer, config)
	// The rule is not for the proxy, which the operator chose and which is usually at a private address.
	t.proxied = newHTTPTransport(&net.Dialer{Timeout: connectTimeout}, config)
	t.proxied.Proxy = func(request *http.Request) (*url.URL, error) { return t.proxy(request.URL) }
	return t
}

func newHTTPTransport(dialer *net.Dialer, config *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext:         dialer.DialContext,
		TLSClientConfig:     config.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: maxIndexFetches,
	}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := t.proxy(request.URL)
	if err != nil {
		return nil, fault("the proxy's URL is malformed")
	}
	if proxy == nil {
		return t.direct.RoundTrip(request)
	}
	if t.allows != nil {
		// The proxy dials for the worker. A name that only the proxy can resolve is left to the proxy's own rules.
		addresses, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
		if slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !t.allows(address) }) {
			return nil, errPrivate
		}
	}
	return t.proxied.RoundTrip(request)
}

func (t *transport) close() {
	t.direct.CloseIdleConnections()
	t.proxied.CloseIdleConnections()
}
