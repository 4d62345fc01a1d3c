package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/sink"
)

// loopbackResolver asks a server of the test's own, which gives 127.0.0.1 for every name.
func loopbackResolver(t *testing.T) *net.Resolver {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		query := make([]byte, 4096)
		for {
			size, client, err := socket.ReadFrom(query)
			if err != nil {
				return
			}
			_, reply := sink.Resolve(query[:size])
			_, _ = socket.WriteTo(reply, client)
		}
	}()
	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", socket.LocalAddr().String())
	}
	return &net.Resolver{PreferGo: true, Dial: dial}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func routedTo(t *testing.T, route string) *Hosts {
	hosts := NewHosts(Config{Routes: map[string]string{"api.test": route}})
	t.Cleanup(hosts.Close)
	return hosts
}

func get(target string) *sink.Request {
	return &sink.Request{Protocol: "https", Host: "api.test", Method: http.MethodGet, Target: target, Header: http.Header{}}
}

func forward(t *testing.T, hosts *Hosts, request *sink.Request) (*sink.Answer, string) {
	t.Helper()
	answer, err := hosts.Forward(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer, string(body)
}

func TestOnlyARouteLeadsToAPrivateAddress(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(http.ResponseWriter, *http.Request) { requests.Add(1) })
	// The port is in the name so that nothing but this server could be dialled, even if the rule were broken.
	name := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "inside.test", 1)
	hosts := NewHosts(Config{Routes: map[string]string{"api.test": "http://" + name}, Resolver: loopbackResolver(t)})
	defer hosts.Close()

	forward(t, hosts, get("/")) // This leaves a connection to the same name, which the next request must not get.
	_, err := hosts.Forward(t.Context(), &sink.Request{Protocol: "http", Host: name, Method: http.MethodGet, Target: "/", Header: http.Header{}})
	if !errors.Is(err, ErrAddress) || requests.Load() != 1 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestARouteGetsTheRequestAsItWasSent(t *testing.T) {
	proxy := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the worker's proxy was used") })
	t.Setenv("http_proxy", proxy.URL)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Method, r.RequestURI, r.Header, string(body))
	})
	route := strings.Replace(server.URL, "127.0.0.1", "inside.test", 1) + "/v1"
	hosts := NewHosts(Config{Routes: map[string]string{"api.test": route}, Resolver: loopbackResolver(t)})
	defer hosts.Close()
	request := get("//a%2Fb?c=d;e")
	request.Method = http.MethodPut
	request.Body = []byte("body")
	request.Header = http.Header{"X-Mine": {"1"}, "X-Forwarded-Host": {"admin.test"}, "X-Forwarded-For": {"127.0.0.1"}}

	_, got := forward(t, hosts, request)
	const want = "PUT /v1//a%2Fb?c=d;e map[Content-Length:[4] X-Forwarded-Host:[api.test] X-Forwarded-Proto:[https] X-Mine:[1]] body\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestAPathStaysUnderItsRoute(t *testing.T) {
	hosts := routedTo(t, "http://inside.test/v1")
	for target, stopped := range map[string]bool{
		"/../admin": true, "/a/%2e%2E/b": true, "/..%2Fadmin": true, "/..%5Cadmin": true, "/..;/admin": true,
		"/a..b": false, "/compare/a...b": false, "/?up=/../": false,
	} {
		err := hosts.Check(get(target))
		if (err != nil) != stopped {
			t.Errorf("%s: got %v", target, err)
		}
	}
}

func TestARedirectGoesBackToTheSandbox(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", strings.ReplaceAll(r.URL.RawQuery, "SELF", r.Host))
		w.WriteHeader(http.StatusFound)
	})
	hosts := routedTo(t, server.URL+"/v1")
	for location, want := range map[string]string{
		"http://SELF/v1/next": "https://api.test/next",
		"/v1/next":            "https://api.test/next",
		"/v10":                "/v10",
		"next":                "next",
	} {
		answer, _ := forward(t, hosts, get("/?"+location))
		if answer.Status != http.StatusFound || answer.Header.Get("Location") != want {
			t.Errorf("%s: got %d to %s", location, answer.Status, answer.Header.Get("Location"))
		}
	}
}

func TestAnUpstreamsCertificateIsVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	otherName := strings.Replace(server.URL, "127.0.0.1", "inside.test", 1)
	for name, c := range map[string]struct {
		route string
		roots *x509.CertPool
		works bool
	}{
		"trusted":           {server.URL, roots, true},
		"unknown authority": {server.URL, x509.NewCertPool(), false},
		"another name":      {otherName, roots, false},
	} {
		hosts := NewHosts(Config{Routes: map[string]string{"api.test": c.route}, Roots: c.roots, Resolver: loopbackResolver(t)})
		answer, err := hosts.Forward(t.Context(), get("/"))
		if err == nil {
			answer.Body.Close()
		}
		_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if (err == nil) != c.works || distrusted == c.works {
			t.Errorf("%s: got %v", name, err)
		}
		hosts.Close()
	}
}

func TestNoConnectionSwitchesProtocols(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "websocket")
		w.WriteHeader(http.StatusSwitchingProtocols)
	})
	if answer, err := routedTo(t, server.URL).Forward(t.Context(), get("/")); err == nil {
		t.Errorf("got %v", answer)
	}
}
