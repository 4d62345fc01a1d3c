package packages

import (
	"crypto/sha512"
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
)

func integrityOf(text string) string {
	digest := sha512.Sum512([]byte(text))
	return "sha512-" + base64.StdEncoding.EncodeToString(digest[:])
}

func TestAMirrorsPackumentComesOutWithPublicLinks(t *testing.T) {
	m := newMirror(t)
	v := openCache(t, t.TempDir()).View(map[string]string{npmHost: m.URL + "/npm/"})
	m.serve("/npm/@corp%2flib", "application/json", `{
		"name": "@corp/lib", "dist-tags": {"latest": "1.0.0"}, "_uplinks": {"a": "127.0.0.1"},
		"versions": {
			"1.0.0": {"_resolved": "127.0.0.1", "dependencies": {"ms": "2"}, "dist": {"integrity": "`+integrityOf("one")+`",
				"tarball": "`+m.URL+`/download/7?token=secret", "attestations": {"url": "127.0.0.1"}}},
			"2.0.0": {"dist": {"tarball": "https://registry.npmjs.org/@corp/lib/-/lib-2.0.0.tgz"}},
			"3.0.0": {"dist": {"tarball": "relative.tgz", "integrity": "`+integrityOf("three")+`"}},
			"4.0.0": {"dist": {"tarball": "file:///etc/passwd"}},
			"5.0.0": null}}`)
	m.serve("/download/7", fileMediaType, "one")
	m.serve("/npm/@corp/lib/-/lib-2.0.0.tgz", fileMediaType, "two")
	m.serve("/npm/relative.tgz", fileMediaType, "not three")

	const tarballs = "https://registry.npmjs.org/@corp/lib/-/"
	got := mustGet(t, v, npmHost+"/@corp%2flib", http.StatusOK)
	versions := decode[struct {
		Versions map[string]struct{ Dist npmDist }
	}](t, got.text).Versions
	if len(versions) != 3 || versions["1.0.0"].Dist.Tarball != tarballs+"lib-1.0.0.tgz" ||
		strings.Contains(got.text, "127.0.0.1") || strings.Contains(got.text, "secret") {
		t.Errorf("got %s", got.text)
	}
	for _, alias := range []string{npmHost + "/@corp/lib", npmHost + "/%40corp%2Flib/", "registry.yarnpkg.com/@corp%2flib"} {
		expect(t, v, alias, got.text, true)
	}
	manifest := `{"dependencies":{"ms":"2"},"dist":{"tarball":"` + tarballs + `lib-1.0.0.tgz","integrity":"` + integrityOf("one") + `"}}`
	expect(t, v, npmHost+"/@corp/lib/latest", manifest, true)
	mustGet(t, v, npmHost+"/@corp/lib/9.0.0", http.StatusNotFound)

	expect(t, v, tarballs+"lib-1.0.0.tgz", "one", false)
	expect(t, v, tarballs+"lib-2.0.0.tgz", "two", false)
	mustFail(t, v, tarballs+"lib-3.0.0.tgz", "checksum")
	mustGet(t, v, tarballs+"lib-4.0.0.tgz", http.StatusNotFound)
}

func TestAMirrorsOtherPagesAreNotPackuments(t *testing.T) {
	m, v := setUp(t)
	m.serve("/profile", "application/json", `{"name": "worker", "token": "secret"}`)
	mustFail(t, v, npmHost+"/profile", "format")
}

func TestAMirrorWithAShortNameLeavesOtherNamesAlone(t *testing.T) {
	up := &upstream{registry: npm, base: mustParse(t, "https://registry")}
	got := string(up.disguise([]byte("https://registry/a https://registry.npmjs.org/b")))
	if got != "https://registry.npmjs.org/a https://registry.npmjs.org/b" {
		t.Errorf("got %s", got)
	}
}
