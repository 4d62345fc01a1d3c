package packages

import (
	"encoding/pem"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// isolateSettings hides this machine's own settings from the package managers, and returns a folder for the test's.
func isolateSettings(t *testing.T) string {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		upper := strings.ToUpper(name)
		if strings.HasPrefix(upper, "PIP_") || strings.HasPrefix(upper, "NPM_CONFIG_") || strings.HasSuffix(upper, "_PROXY") {
			t.Setenv(name, "")
		}
	}
	dir := t.TempDir()
	t.Setenv("GAUNTLET_DEBIAN_MIRROR", "")
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("NPM_CONFIG_USERCONFIG", filepath.Join(dir, "user.npmrc"))
	t.Setenv("NPM_CONFIG_GLOBALCONFIG", filepath.Join(dir, "global.npmrc"))
	return dir
}

// withoutTools leaves the variables as the only settings.
func withoutTools(t *testing.T) {
	t.Setenv("PATH", isolateSettings(t))
}

func needTool(t *testing.T, name string) {
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("this machine has no %s whose settings could be read", name)
	}
}

func withPassword(address string) string {
	return strings.Replace(address, "://", "://worker:pass%40word@", 1)
}

var passwordHeader = basicAuthorization("worker", "pass@word")

func TestCredentialsGoOnlyToTheMirrorsOwnOrigin(t *testing.T) {
	withoutTools(t)
	m := newMirror(t)
	storage := newMirror(t)
	t.Setenv("PIP_INDEX_URL", withPassword(m.URL)+"/team/+simple/")
	m.serve("/team/+simple/six/", "text/html", `<a href="/six-1.zip"><a href="`+storage.URL+`/six-2.zip">`)
	m.redirect("/six-1.zip", "/moved.zip")
	m.redirect("/moved.zip", storage.URL+"/six-1.zip")
	storage.serve("/six-1.zip", fileMediaType, "one")
	storage.serve("/six-2.zip", fileMediaType, "two")
	v := openCache(t, t.TempDir()).View(nil)
	const files = pypiFilesHost + "/packages/six/"

	mustFail(t, v, files+"six-1.zip", "may not be reached")
	mustFail(t, v, files+"six-2.zip", "may not be reached")
	if len(storage.seen()) > 0 {
		t.Fatalf("a private address was asked for %q", storage.paths())
	}

	// Loopback stands in for a public address.
	v.cache.upstreams[upstreamKey(pypi, "")].other.direct.DialContext = nil
	expect(t, v, files+"six-1.zip", "one", false)
	expect(t, v, files+"six-2.zip", "two", false)
	mustGet(t, v, "pypi.org/pypi/six/json", http.StatusOK)
	for _, request := range m.seen() {
		if request.Header.Get("Authorization") != passwordHeader || strings.HasSuffix(request.URL.Path, "/json") {
			t.Errorf("the mirror got %s with %v", request.URL, request.Header)
		}
	}
	for _, request := range storage.seen() {
		if request.Header.Get("Authorization") != "" || request.Referer() != "" {
			t.Errorf("another origin got %v", request.Header)
		}
	}
}

func TestTheStepUpToHTTPSIsTheOnlyOtherOriginThatIsTheMirrors(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"http://m.test", "http://M.test:80/x"}:       true,
		{"http://m.test", "https://m.test/x"}:         true,
		{"https://m.test", "http://m.test/x"}:         false,
		{"https://m.test", "https://m.test:8443/x"}:   false,
		{"https://m.test", "https://files.m.test/x"}:  false,
		{"https://m.test", "https://m.test@x.test/x"}: false,
	} {
		up := &upstream{base: mustParse(t, pair[0])}
		if up.isOwn(mustParse(t, pair[1])) != want {
			t.Errorf("%v: want %t", pair, want)
		}
	}
}

func TestARouteWinsAndGetsNoneOfTheWorkersCredentials(t *testing.T) {
	withoutTools(t)
	own := newMirror(t)
	t.Setenv("PIP_INDEX_URL", withPassword(own.URL)+"/simple")
	routed := newMirror(t)
	v := openCache(t, t.TempDir()).View(map[string]string{pypiHost: routed.URL + "/repo/simple"})
	mustGet(t, v, "pypi.org/simple/six/", http.StatusNotFound)
	request := routed.seen()[0]
	if len(own.seen()) > 0 || request.URL.Path != "/repo/simple/six/" || request.Header.Get("Authorization") != "" {
		t.Errorf("the mirror got %q, and the route %s with %v", own.paths(), request.URL, request.Header)
	}
}

func TestAProxyIsUsedButNotToReachPrivateAddresses(t *testing.T) {
	withoutTools(t)
	proxy := newMirror(t)
	private := newMirror(t)
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("GAUNTLET_DEBIAN_MIRROR", "http://mirror.test/debian")
	proxy.serve(debPath, fileMediaType, "deb")
	v := openCache(t, t.TempDir()).View(nil)
	expect(t, v, debURL, "deb", false)

	// The variables never apply to loopback, which stands in here for a private address behind the proxy.
	other := v.cache.upstreams[upstreamKey(debian, "")].other
	other.proxy = func(*url.URL) (*url.URL, error) { return url.Parse(proxy.URL) }
	proxy.redirect(suitePath+"InRelease", private.URL+debPath)
	mustFail(t, v, suiteURL+"InRelease", "may not be reached")
	if len(proxy.seen()) != 2 || proxy.seen()[0].Host != "mirror.test" {
		t.Errorf("the proxy was asked for %q", proxy.paths())
	}
}

func TestAnImageMayAskForTheMirrorThatItWasMadeFrom(t *testing.T) {
	withoutTools(t)
	m := newMirror(t)
	t.Setenv("GAUNTLET_DEBIAN_MIRROR", m.URL+"/apt/")
	const file = "/apt/pool/main/h/hello/hello_1.0_amd64.deb"
	m.serve(file, fileMediaType, "deb")
	v := openCache(t, t.TempDir()).View(nil)
	expect(t, v, "127.0.0.1"+file, "deb", false)
	expect(t, v, debURL, "deb", true)
	_, err := get(t, v, "127.0.0.1/admin"+file)
	if !isRefusal(err) {
		t.Errorf("got %v", err)
	}
}

func TestABadSettingIsAnOutageThatDoesNotQuoteIt(t *testing.T) {
	withoutTools(t)
	t.Setenv("PIP_INDEX_URL", "ftp://worker:secret@mirror.test/simple")
	v := openCache(t, t.TempDir()).View(nil)
	probe := mustFail(t, v, "pypi.org/simple/six/", "pip's index-url is not an http or https URL")
	err := probe(t.Context())
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("the probe gives %v", err)
	}
	t.Setenv("PIP_INDEX_URL", newMirror(t).URL)
	if err := probe(t.Context()); err != nil {
		t.Errorf("once the setting is right: %v", err)
	}
}

func TestAMirrorsCertificateIsTrustedAsPipWouldTrustIt(t *testing.T) {
	withoutTools(t)
	m := unstartedMirror(t)
	m.StartTLS()
	t.Setenv("PIP_INDEX_URL", m.URL)
	newView := func() *View { return openCache(t, t.TempDir()).View(nil) }
	const page = "pypi.org/simple/six/"
	mustFail(t, newView(), page, "certificate is not trusted")

	t.Setenv("PIP_TRUSTED_HOST", "other.test 127.0.0.1")
	mustGet(t, newView(), page, http.StatusNotFound)
	t.Setenv("PIP_TRUSTED_HOST", "")

	authority := filepath.Join(t.TempDir(), "ca.pem")
	t.Setenv("PIP_CERT", authority)
	mustFail(t, newView(), page, "CA file")
	writeFile(t, authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.Certificate().Raw})))
	mustGet(t, newView(), page, http.StatusNotFound)
}

func TestPipsOwnFileIsRead(t *testing.T) {
	needTool(t, "pip3")
	t.Setenv("PIP_CONFIG_FILE", writeFile(t, filepath.Join(isolateSettings(t), "pip.conf"),
		"[global]\r\nindex-url = https://other.test/simple\r\nproxy = http://proxy.test:3128\r\n"+
			"trusted-host =\r\n  other.test\r\n  mirror.test\r\n[install]\r\nindex_url = https://u:p@mirror.test/simple\r\n"))
	s, err := pipSettings(t.Context(), pypi)
	if err != nil || s.url != "https://u:p@mirror.test/simple" || s.httpsProxy != "http://proxy.test:3128" || !s.skipVerify {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestNPMsOwnFilesAreRead(t *testing.T) {
	needTool(t, "npm")
	dir := isolateSettings(t)
	t.Setenv("MIRROR_TOKEN", "to$ken")
	writeFile(t, filepath.Join(dir, "global.npmrc"), "registry=https://other.test/\nhttps-proxy=http://proxy.test:3128\n")
	writeFile(t, filepath.Join(dir, "user.npmrc"), "\ufeff; a comment\r\nregistry = \"https://mirror.test:8443/repo/npm/\"\r\n"+
		"//mirror.test:8443/:_auth=d3Jvbmc=\r\n//mirror.test:8443/repo/:_authToken=${MIRROR_TOKEN}\r\n"+
		"//third.test/:username=worker\r\n//third.test/:_password=cGFzc0B3b3Jk\r\ncafile=null\r\n")
	s, err := npmSettings(t.Context(), npm)
	if err != nil || s.url != "https://mirror.test:8443/repo/npm/" || s.authorization != "Bearer to$ken" ||
		s.httpsProxy != "http://proxy.test:3128" || s.authorityFiles[0] != "" {
		t.Errorf("got %+v, %v", s, err)
	}
	for registry, want := range map[string]string{"https://third.test": passwordHeader, "https://fourth.test/": ""} {
		t.Setenv("NPM_CONFIG_REGISTRY", registry)
		s, err = npmSettings(t.Context(), npm)
		if err != nil || s.url != registry || s.authorization != want {
			t.Errorf("%s: got %+v, %v", registry, s, err)
		}
	}
}

func TestAptsOwnSourcesAreRead(t *testing.T) {
	needTool(t, "apt-get")
	root := isolateSettings(t)
	t.Setenv("APT_CONFIG", writeFile(t, filepath.Join(root, "apt.conf"),
		`Dir "`+root+`"; Dir::State::status "`+os.DevNull+`"; Acquire::http::Proxy "http://proxy.test:3142";`))
	writeFile(t, filepath.Join(root, "etc/apt/sources.list"), "deb [arch=amd64 trusted=yes] http://vendor.test/apt stable main\n"+
		"deb [arch=amd64 trusted=yes] http://mirror.test/apt stable main\n")
	for host, label := range map[string]string{"vendor.test": "Vendor", "mirror.test": "Debian"} {
		lists := filepath.Join(root, "var/lib/apt/lists", host+"_apt_dists_stable_")
		writeFile(t, lists+"Release", "Label: "+label+"\nSuite: stable\nDate: Sat, 01 Jan 2000 00:00:00 UTC\n"+
			"SHA256:\n "+sum("")+" 0 main/binary-amd64/Packages\n")
		writeFile(t, lists+"main_binary-amd64_Packages", "")
	}
	for r, want := range map[*registry]string{debian: "http://mirror.test/apt/", ubuntu: "http://archive.ubuntu.com/ubuntu"} {
		s, err := aptSettings(t.Context(), r)
		if err != nil || s.url != want || s.httpProxy != "http://proxy.test:3142" {
			t.Errorf("%s: got %+v, %v", r.name, s, err)
		}
	}
}
