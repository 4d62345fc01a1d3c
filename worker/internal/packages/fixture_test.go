package packages

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

// testMirror is a registry on loopback.
type testMirror struct {
	*httptest.Server
	mu       sync.Mutex
	handlers map[string]http.HandlerFunc
	requests []*http.Request
}

func newMirror(t *testing.T) *testMirror {
	m := unstartedMirror(t)
	m.Start()
	return m
}

func unstartedMirror(t *testing.T) *testMirror {
	m := &testMirror{handlers: map[string]http.HandlerFunc{}}
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.requests = append(m.requests, r)
		handler := m.handlers[r.URL.EscapedPath()]
		m.mu.Unlock()
		if handler == nil {
			http.Error(w, "nothing here at "+r.Host, http.StatusNotFound)
			return
		}
		handler(w, r)
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *testMirror) handle(path string, handler http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handlers[path] = handler
}

func (m *testMirror) serve(path, mediaType, body string) {
	m.handle(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Header().Set("X-Served-By", m.URL)
		_, _ = io.WriteString(w, body)
	})
}

func (m *testMirror) fail(path string, status int) {
	m.handle(path, func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.Host, status) })
}

func (m *testMirror) redirect(path, target string) {
	m.handle(path, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, target, http.StatusFound) })
}

func (m *testMirror) seen() []*http.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *testMirror) paths() []string {
	var paths []string
	for _, request := range m.seen() {
		paths = append(paths, request.URL.RequestURI())
	}
	return paths
}

// routes sends every registry to the mirror.
func (m *testMirror) routes() map[string]string {
	routes := map[string]string{}
	for _, host := range []string{grant.PyPI, pypiFilesHost, grant.NPM, grant.Debian, grant.Ubuntu, grant.UbuntuPorts} {
		routes[host] = m.URL
	}
	return routes
}

func openCache(t *testing.T, dir string) *Cache {
	t.Helper()
	t.Setenv(dirVariable, "")
	c, err := Open(Config{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	c.store.reserve = 0
	t.Cleanup(c.Close)
	return c
}

// setUp returns a mirror, and a view with an empty cache that is routed to it.
func setUp(t *testing.T) (*testMirror, *View) {
	m := newMirror(t)
	return m, openCache(t, t.TempDir()).View(m.routes())
}

func requestFor(address string) Request {
	host, path, _ := strings.Cut(strings.TrimPrefix(address, "https://"), "/")
	return Request{Method: http.MethodGet, Host: host, Path: "/" + path, Accept: simpleJSON}
}

// reply is an answer that has been read.
type reply struct {
	*Answer
	text string
}

func send(t *testing.T, v *View, request Request) (reply, error) {
	answer, err := v.Get(t.Context(), request)
	if err != nil {
		return reply{}, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	return reply{answer, string(body)}, err
}

func get(t *testing.T, v *View, address string) (reply, error) {
	return send(t, v, requestFor(address))
}

func mustGet(t *testing.T, v *View, address string, status int) reply {
	t.Helper()
	got, err := get(t, v, address)
	if err != nil || got.Status != status {
		t.Fatalf("%s: got %+v, %v; want status %d", address, got.Answer, err, status)
	}
	return got
}

func expect(t *testing.T, v *View, address, text string, cached bool) {
	t.Helper()
	got := mustGet(t, v, address, http.StatusOK)
	if got.text != text || got.Cached != cached {
		t.Errorf("%s: got %.80q, cached %t; want %.80q, cached %t", address, got.text, got.Cached, text, cached)
	}
}

// mustFail requires an UpstreamError that has the words, and does not name the mirror. It returns the error's probe.
func mustFail(t *testing.T, v *View, address, words string) func(context.Context) error {
	t.Helper()
	_, err := get(t, v, address)
	failure, ok := errors.AsType[*UpstreamError](err)
	if !ok || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "127.0.0.1") {
		t.Fatalf("%s: got %v, want an upstream's failure with %q", address, err, words)
	}
	return failure.Probe
}

func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status >= 400 && refusal.Status < 500
}

func sum(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:])
}

// age makes everything in the cache a day older.
func age(t *testing.T, c *Cache) {
	t.Helper()
	for _, name := range entryNames(t, c) {
		info, err := os.Stat(c.store.path(name))
		if err != nil {
			t.Fatal(err)
		}
		c.store.setTime(name, info.ModTime().Add(-24*time.Hour))
	}
}

func entryNames(t *testing.T, c *Cache) []string {
	t.Helper()
	listing, err := os.ReadDir(c.store.dir)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, item := range listing {
		names = append(names, item.Name())
	}
	return names
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustParse(t *testing.T, text string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}
