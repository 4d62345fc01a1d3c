// Package upstream sends a sandbox's requests on to the hosts that it is granted (hosts.go), and keeps track of which
// upstreams are down (outages.go).
package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	"github.com/gauntlet-grid/gauntlet/internal/lib/sink"
)

const (
	connectTimeout = 10 * time.Second
	// answerTimeout bounds the wait for an answer's headers. Its body may take until the grant ends.
	answerTimeout = 5 * time.Minute
	maxAnswerHead = 256 << 10
	maxIdle       = 16
	idleTimeout   = 30 * time.Second
)

// ErrAddress is the error for a name that leads to an address which the worker does not dial.
var ErrAddress = errors.New("the address is not allowed")

// Config describes how granted hosts are reached.
type Config struct {
	// Routes are the sweep's.
	Routes map[string]string
	// Resolver and Roots default to the machine's own.
	Resolver *net.Resolver
	Roots    *x509.CertPool
}

// Hosts reaches granted hosts. It is safe for concurrent use.
//
// It ignores the worker's proxy settings, because a proxy would resolve the names and nobody would check the addresses.
type Hosts struct {
	routes map[string]string
	// Each rule on addresses has a transport of its own, so that no request reuses a connection made under the other.
	public, routed *http.Transport
}

func NewHosts(config Config) *Hosts {
	return &Hosts{
		routes: config.Routes,
		public: newTransport(config, grant.IsPublic),
		routed: newTransport(config, grant.IsRoutable),
	}
}

func newTransport(config Config, allowed func(netip.Addr) bool) *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout, Resolver: config.Resolver, Control: grant.DialControl(allowed, ErrAddress)}
	return &http.Transport{
		DialContext:            dialer.DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: config.Roots},
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  answerTimeout,
		MaxResponseHeaderBytes: maxAnswerHead,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		DisableCompression:     true,
	}
}

// Close closes the connections that carry no request.
func (h *Hosts) Close() {
	h.public.CloseIdleConnections()
	h.routed.CloseIdleConnections()
}

// Check stops a request whose path could lead out of the part of a server that its route names.
func (h *Hosts) Check(request *sink.Request) error {
	if pathOf(h.routes[request.Host]) == "" {
		return nil
	}
	escaped, _, _ := strings.Cut(request.Target, "?")
	path, err := url.PathUnescape(escaped)
	// Some servers take a backslash for a slash, and drop what follows a semicolon.
	segments := strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) })
	if err != nil || slices.Contains(segments, "..") {
		return &sink.Stop{Status: http.StatusBadRequest, Reason: "its path leads out of the route's"}
	}
	return nil
}

// Forward sends one request, and follows no redirect.
func (h *Hosts) Forward(ctx context.Context, request *sink.Request) (*sink.Answer, error) {
	origin := request.Protocol + "://" + request.Host
	base := origin
	transport := h.public
	route, isRouted := h.routes[request.Host]
	if isRouted {
		base = route
		transport = h.routed
	}
	outbound, err := http.NewRequestWithContext(ctx, request.Method, base+request.Target, bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	outbound.Header = request.Header.Clone()
	// An empty value keeps Go from sending its own.
	outbound.Header.Set("User-Agent", request.Header.Get("User-Agent"))
	if isRouted {
		// A server behind a proxy believes these, so they must not be the agent's.
		outbound.Header.Del("Forwarded")
		outbound.Header.Del("X-Forwarded-For")
		outbound.Header.Set("X-Forwarded-Host", request.Host)
		outbound.Header.Set("X-Forwarded-Proto", request.Protocol)
	}
	response, err := transport.RoundTrip(outbound)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("it answered %d, and another protocol is not forwarded", response.StatusCode)
	}
	location := response.Header.Get("Location")
	if isRouted && location != "" {
		response.Header.Set("Location", locationInSandbox(location, route, origin))
	}
	return &sink.Answer{Status: response.StatusCode, Header: response.Header, Body: response.Body}, nil
}

// locationInSandbox rewrites a redirect to a place under the route, which the sandbox knows by the granted name.
func locationInSandbox(location, route, origin string) string {
	for _, prefix := range []string{route, pathOf(route)} {
		rest, found := strings.CutPrefix(location, prefix)
		if found && prefix != "" && (rest == "" || rest[0] == '/' || rest[0] == '?') {
			return origin + rest
		}
	}
	return location
}

func pathOf(route string) string {
	parsed, err := url.Parse(route)
	if err != nil {
		return ""
	}
	return parsed.EscapedPath()
}

// ProbeRoute returns an error if a routed host is down. It asks for the route's own URL, on a connection of its own.
func (h *Hosts) ProbeRoute(ctx context.Context, host string) error {
	transport := h.routed.Clone()
	transport.DisableKeepAlives = true
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.routes[host]+"/", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if IsUnavailable(response.StatusCode) {
		return fmt.Errorf("it answers %d", response.StatusCode)
	}
	return nil
}

// IsUnavailable reports whether a status is one with which a gateway says that the server behind it is gone.
func IsUnavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}
