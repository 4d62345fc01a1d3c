package packages

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

const (
	debPath = "/debian/pool/main/h/hello/hello_1.0_amd64.deb"
	debURL  = "deb.debian.org" + debPath
)

func TestServesTheRegistriesAndNothingElse(t *testing.T) {
	t.Setenv("GAUNTLET_DEBIAN_MIRROR", "http://user:secret@Apt.Corp.test/repository/debian/")
	served := []string{
		grant.PyPI, grant.NPM, grant.Debian, grant.DebianSecurity, grant.Ubuntu, grant.UbuntuPorts,
		"pypi.python.org", "ftp.de.debian.org", "us.archive.ubuntu.com", "apt.corp.test",
	}
	for _, host := range served {
		if !Serves(host) {
			t.Errorf("%s is not served", host)
		}
	}
	for _, host := range []string{"", "upload.pypi.org", "pypi.org.example", "secret.archive.ubuntu.com", "ftp.secret.debian.org"} {
		if Serves(host) {
			t.Errorf("%q is served", host)
		}
	}
}

func TestOnlyReadsOfPackagePathsLeaveTheWorker(t *testing.T) {
	m, v := setUp(t)
	for _, address := range []string{
		"example.org/simple/six/",
		"pypi.org/",
		"pypi.org/simple/",
		"pypi.org/simple/six/?note=x",
		"pypi.org/simple/six/?",
		"pypi.org/simple/../admin/",
		"pypi.org/simple/%2e%2e/",
		"pypi.org/simple/a%2fb/",
		"pypi.org/simple/a%252fb/",
		"pypi.org/simple/six%0a",
		"pypi.org/simple/six%zz/",
		"pypi.org/simple//six/",
		"pypi.org/simple/" + strings.Repeat("a", 101) + "/",
		"pypi.org/pypi/six/../json",
		"pypi.org/legacy/",
		"files.pythonhosted.org/packages/six/..",
		"registry.npmjs.org/",
		"registry.npmjs.org/..",
		"registry.npmjs.org/-/whoami",
		"registry.npmjs.org/-/v1/search",
		"registry.npmjs.org/_session",
		"registry.npmjs.org/a%2fb",
		"registry.npmjs.org/@a%2f..",
		"registry.npmjs.org/@a%2fb%2fc",
		"registry.npmjs.org/a%5cb",
		"registry.npmjs.org/a;b",
		"registry.npmjs.org/ms?write=true",
		"registry.npmjs.org/" + strings.Repeat("a", 215),
		"deb.debian.org/debian/README",
		"deb.debian.org/ubuntu/dists/noble/InRelease",
		"deb.debian.org/debian/dists/../../x/InRelease",
		"deb.debian.org/debian/dists/stable/main/../InRelease",
		"deb.debian.org/debian/pool/main/h/hello/notes.txt",
		"deb.debian.org/debian/pool/main/h/../hello_1_all.deb",
		"deb.debian.org/debian/pool/main/h/hello/" + strings.Repeat("a", maxPathBytes) + ".deb",
	} {
		_, err := get(t, v, address)
		if !isRefusal(err) {
			t.Errorf("%s: got %v", address, err)
		}
	}
	for _, method := range []string{"PUT", "POST", "DELETE", "PATCH", "OPTIONS", "get"} {
		_, err := send(t, v, Request{Method: method, Host: npmHost, Path: "/ms"})
		if !isRefusal(err) {
			t.Errorf("%s: got %v", method, err)
		}
	}
	if len(m.seen()) > 0 {
		t.Errorf("the mirror was asked for %q", m.paths())
	}
}

func TestNoHeaderCrossesInEitherDirection(t *testing.T) {
	m, v := setUp(t)
	m.serve(debPath, "application/x-mirror", "deb")
	request := requestFor(debURL)
	request.Accept = "text/secret"
	got, err := send(t, v, request)
	if err != nil {
		t.Fatal(err)
	}
	sent := slices.Sorted(maps.Keys(m.seen()[0].Header))
	if !slices.Equal(sent, []string{"Accept-Encoding", "User-Agent"}) {
		t.Errorf("the mirror got %v", m.seen()[0].Header)
	}
	if len(got.Header) != 2 || got.Header.Get("Content-Type") != fileMediaType || got.Header.Get("Content-Length") != "3" {
		t.Errorf("the sandbox got %v", got.Header)
	}
}

func TestHeadGivesTheSizeAndNoBody(t *testing.T) {
	m, v := setUp(t)
	m.serve(debPath, fileMediaType, "deb")
	got, err := send(t, v, Request{Method: http.MethodHead, Host: debian.host, Path: debPath})
	if err != nil || got.text != "" || got.Header.Get("Content-Length") != "3" {
		t.Errorf("got %+v, %q, %v", got.Answer, got.text, err)
	}
}

func TestAnAttemptHasLimitsThatCountTheCacheToo(t *testing.T) {
	m, v := setUp(t)
	m.serve(debPath, fileMediaType, "0123456789")
	v.cache.limits.attemptBytes = 25
	expect(t, v, debURL, "0123456789", false)
	expect(t, v, debURL, "0123456789", true)
	_, err := get(t, v, debURL)
	if !isRefusal(err) {
		t.Errorf("past the limit on bytes: %v", err)
	}

	v.cache.limits.attemptRequests = 1
	next := v.cache.View(m.routes())
	expect(t, next, debURL, "0123456789", true)
	_, err = get(t, next, debURL)
	if !isRefusal(err) {
		t.Errorf("past the limit on requests: %v", err)
	}
}

func TestAnIndexThatIsNotReadStillCounts(t *testing.T) {
	m, v := setUp(t)
	m.serve("/ms", "application/json", `{"name": "ms"}`)
	v.cache.limits.attemptBytes = 10
	head := Request{Method: http.MethodHead, Host: npmHost, Path: "/ms"}
	_, first := send(t, v, head)
	_, second := send(t, v, head)
	if first != nil || !isRefusal(second) {
		t.Errorf("got %v, and then %v", first, second)
	}
}

func TestAFileOverTheLimitIsRefusedAndNotKept(t *testing.T) {
	m, v := setUp(t)
	v.cache.limits.fileBytes = 5
	m.serve(debPath, fileMediaType, "0123456789")
	_, err := get(t, v, debURL)
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || !refusal.AtLimit || !refusal.AskedUpstream {
		t.Errorf("with a length: %#v", err)
	}
	m.handle(debPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", fileMediaType)
		_ = http.NewResponseController(w).Flush()
		_, _ = w.Write([]byte("0123456789"))
	})
	_, err = get(t, v, debURL)
	if !isRefusal(err) {
		t.Errorf("in chunks: %v", err)
	}
	if len(entryNames(t, v.cache)) > 0 {
		t.Errorf("the cache holds %q", entryNames(t, v.cache))
	}
}

func TestOneRouteCannotPoisonAnother(t *testing.T) {
	first, v := setUp(t)
	second := newMirror(t)
	first.serve(debPath, fileMediaType, "first")
	second.serve(debPath, fileMediaType, "second")
	expect(t, v, debURL, "first", false)
	expect(t, v.cache.View(second.routes()), debURL, "second", false)
	expect(t, v, debURL, "first", true)

	first.serve("/simple/six/", "text/html", `<a href="https://files.pythonhosted.org/packages/x/six-1.zip">`)
	first.serve("/packages/x/six-1.zip", fileMediaType, "first")
	second.serve("/packages/x/six-1.zip", fileMediaType, "second")
	const file = pypiFilesHost + "/packages/six/six-1.zip"
	expect(t, v, file, "first", false)
	expect(t, v.cache.View(map[string]string{pypiHost: first.URL, pypiFilesHost: second.URL}), file, "second", false)
}

func TestTheProbeTellsAnOutageFromTheFailureOfOnePath(t *testing.T) {
	m, v := setUp(t)
	m.fail("/simple/odd/", http.StatusInternalServerError)
	probe := mustFail(t, v, "pypi.org/simple/odd/", "PyPI: the registry answered with status 500")
	if err := probe(t.Context()); err != nil {
		t.Errorf("a registry without the probe's project: %v", err)
	}

	m.serve("/simple/pip/", "text/html", `<a href="/files/pip-1.zip">`)
	mustGet(t, v, "pypi.org/simple/pip/", http.StatusOK)
	if err := probe(t.Context()); err != nil {
		t.Errorf("a registry that works: %v", err)
	}
	m.fail("/simple/pip/", http.StatusUnauthorized)
	if probe(t.Context()) == nil {
		t.Error("a registry that refuses the worker is up")
	}
	m.Close()
	err := probe(t.Context())
	if err == nil || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("a registry that has gone: %v", err)
	}
}

func TestTheProbeSeesThatOnlyDownloadsAreDown(t *testing.T) {
	m, v := setUp(t)
	m.serve("/simple/six/", "text/html", `<a href="/files/six-1.zip">`)
	m.serve("/simple/pip/", "text/html", `<a href="/files/pip-1.zip">`)
	m.fail("/files/six-1.zip", http.StatusServiceUnavailable)
	m.fail("/files/pip-1.zip", http.StatusServiceUnavailable)
	probe := mustFail(t, v, pypiFilesHost+"/packages/six/six-1.zip", "status 503")
	if probe(t.Context()) == nil {
		t.Error("the files are up")
	}
	m.serve("/files/pip-1.zip", fileMediaType, "pip")
	if err := probe(t.Context()); err != nil {
		t.Error(err)
	}
}
