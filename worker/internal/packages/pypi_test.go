package packages

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	wheel   = "my_lib-1.0+cpu-py3-none-any.whl"
	sdist   = "My-Lib-0.9.tar.gz"
	filesAt = "https://" + pypiFilesHost
)

var hashedFolder = "/packages/ab/cd/" + strings.Repeat("e", 60) + "/"

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// serveProject publishes my-lib below /repo, in HTML with a relative and an absolute link.
func serveProject(m *testMirror) map[string]string {
	m.serve("/repo/simple/my-lib/", "text/html; charset=utf-8", `<h1>Served by `+m.URL+`</h1><a href="../">Up</a>
		<A HREF="../../blobs/`+strings.Replace(wheel, "+", "%2B", 1)+`#sha256=`+sum("wheel")+`"
			data-requires-python="&gt;=3.8" data-dist-info-metadata="sha256=`+sum("metadata")+`">x</A>
		<a href="`+m.URL+`/repo`+hashedFolder+sdist+`?token=secret#egg=my-lib" data-yanked="broken &quot;badly&quot;">y</a>`)
	m.serve("/repo/blobs/"+strings.Replace(wheel, "+", "%2B", 1), fileMediaType, "wheel")
	m.serve("/repo/blobs/"+wheel+".metadata", fileMediaType, "metadata")
	m.serve("/repo"+hashedFolder+sdist, fileMediaType, "sdist")
	return map[string]string{pypiHost: m.URL + "/repo"}
}

var wantFiles = []projectFile{
	{
		Name:           wheel,
		URL:            filesAt + "/packages/my-lib/" + wheel,
		Hashes:         map[string]string{"sha256": sum("wheel")},
		RequiresPython: ">=3.8",
		Metadata:       map[string]any{"sha256": sum("metadata")},
	},
	{Name: sdist, URL: filesAt + hashedFolder + sdist, Hashes: map[string]string{}, Yanked: `broken "badly"`},
}

func TestAMirrorsPageComesOutWithPublicLinks(t *testing.T) {
	m := newMirror(t)
	v := openCache(t, t.TempDir()).View(serveProject(m))
	got := mustGet(t, v, "pypi.org/simple/My.Lib", http.StatusOK)
	diff := cmp.Diff(wantFiles, decode[projectPage](t, got.text).Files)
	if diff != "" || got.Header.Get("Content-Type") != simpleJSON || strings.Contains(got.text, "127.0.0.1") {
		t.Errorf("got %v, %s\n%s", got.Header, got.text, diff)
	}
	expect(t, v, wantFiles[0].URL, "wheel", false)
	expect(t, v, wantFiles[0].URL+".metadata", "metadata", false)
	expect(t, v, wantFiles[1].URL, "sdist", false)

	// A lock file holds PyPI's own URL, wherever the mirror keeps the file.
	expect(t, v, filesAt+hashedFolder+wheel, "wheel", true)
	asked := len(m.seen())
	mustGet(t, v, filesAt+"/packages/my-lib/secret.whl", http.StatusNotFound)
	if len(m.seen()) != asked {
		t.Errorf("the mirror was asked for %q", m.paths()[asked:])
	}
}

func TestAnOldPipGetsTheSameFilesInHTML(t *testing.T) {
	v := openCache(t, t.TempDir()).View(serveProject(newMirror(t)))
	got, err := send(t, v, Request{Method: http.MethodGet, Host: pypiHost, Path: "/simple/my-lib/", Accept: "text/html"})
	if err != nil || !strings.HasPrefix(got.Header.Get("Content-Type"), "text/html") {
		t.Fatalf("got %+v, %v", got.Answer, err)
	}
	again, err := convertProject("my-lib", document{[]byte(got.text), "text/html", mustParse(t, "https://pypi.org/simple/my-lib/")})
	if err != nil {
		t.Fatal(err)
	}
	diff := cmp.Diff(wantFiles, decode[projectPage](t, string(again.body)).Files)
	if diff != "" {
		t.Error(diff)
	}
}

func TestLinksAreRelativeToWhereThePageWasFound(t *testing.T) {
	m, v := setUp(t)
	m.redirect("/simple/six/", "/moved/six/")
	m.serve("/moved/six/", simpleJSON, `{"versions": ["1"], "mirror": "`+m.URL+`", "files": [
		{"filename": "six-1.zip", "url": "six-1.zip", "size": 3, "yanked": false, "provenance": "`+m.URL+`"},
		{"filename": "six-2.zip", "url": "file:///etc/six-2.zip"},
		{"filename": "../six-3.zip", "url": "six-3.zip"}]}`)
	m.serve("/moved/six/six-1.zip", fileMediaType, "six")
	expect(t, v, "pypi.org/simple/six/", `{"meta":{"api-version":"1.1"},"name":"six","versions":["1"],"files":[{"filename":"six-1.zip",`+
		`"url":"`+filesAt+`/packages/six/six-1.zip","hashes":{},"yanked":false,"size":3}]}`, false)
	expect(t, v, filesAt+"/packages/six/six-1.zip", "six", false)

	m.serve("/simple/based/", "text/html", `<base href="/elsewhere/"><a href="based-1.zip">`)
	m.serve("/elsewhere/based-1.zip", fileMediaType, "based")
	expect(t, v, filesAt+"/packages/based/based-1.zip", "based", false)
}

func TestASignInPageIsNotAProjectWithNoFiles(t *testing.T) {
	m, v := setUp(t)
	m.serve("/simple/empty/", "text/html", "<h1>Links for empty</h1>")
	expect(t, v, "pypi.org/simple/empty/", `{"meta":{"api-version":"1.0"},"name":"empty","files":[]}`, false)
	for _, page := range []string{`<form action="/login">`, `<a href="/login">Sign in</a>`} {
		m.serve("/simple/six/", "text/html", page)
		mustFail(t, v, "pypi.org/simple/six/", "format")
	}
}

func TestTheJSONAPIWorksWhetherOrNotTheMirrorHasIt(t *testing.T) {
	m := newMirror(t)
	v := openCache(t, t.TempDir()).View(serveProject(m))
	m.serve("/repo/pypi/my-lib/json", "application/json",
		`{"info": {"version": "0.9", "requires_dist": ["six"], "package_url": "`+m.URL+`", "docs_url": "`+m.URL+`/docs"}}`)

	got := mustGet(t, v, "pypi.org/pypi/my-lib/json", http.StatusOK)
	whole := decode[apiDocument](t, got.text)
	if len(whole.Releases) != 2 || whole.Info["requires_dist"] == nil || strings.Contains(got.text, "127.0.0.1") ||
		len(whole.URLs) != 1 || whole.URLs[0].URL != wantFiles[1].URL || !whole.URLs[0].Yanked {
		t.Errorf("got %s", got.text)
	}

	got = mustGet(t, v, "pypi.org/pypi/my-lib/1.0+cpu/json", http.StatusOK)
	one := decode[apiDocument](t, got.text)
	if one.Info["version"] != "1.0+cpu" || one.Info["requires_python"] != ">=3.8" ||
		len(one.URLs) != 1 || one.URLs[0].Type != "bdist_wheel" || one.URLs[0].Digests["sha256"] != sum("wheel") {
		t.Errorf("got %s", got.text)
	}

	mustGet(t, v, "pypi.org/pypi/my-lib/secret/json", http.StatusNotFound)
	if slices.Contains(m.paths(), "/repo/pypi/my-lib/secret/json") {
		t.Error("the mirror was asked for a version that it does not list")
	}
}
