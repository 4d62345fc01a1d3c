package packages

import (
	"net/http"
	"slices"
	"testing"
)

const (
	suitePath    = "/debian/dists/bookworm/"
	suiteURL     = "deb.debian.org" + suitePath
	packagesName = "main/binary-amd64/Packages.xz"
)

func byHash(text string) string { return "main/binary-amd64/by-hash/SHA256/" + sum(text) }

// publish puts a suite with one index on the mirror, and returns its Release file.
func publish(m *testMirror, packages string) string {
	release := "Suite: stable\nSHA256:\n " + sum(packages) + "    2 " + packagesName + "\n"
	m.serve(suitePath+"InRelease", "text/plain", release)
	m.serve(suitePath+packagesName, fileMediaType, packages)
	m.serve(suitePath+byHash(packages), fileMediaType, packages)
	return release
}

func TestEachAttemptGetsThePackagesOfItsOwnRelease(t *testing.T) {
	m, early := setUp(t)
	expect(t, early, suiteURL+"InRelease", publish(m, "v1"), false)
	expect(t, early, suiteURL+byHash("v1"), "v1", false)

	age(t, early.cache)
	late := early.cache.View(m.routes())
	expect(t, late, suiteURL+"InRelease", publish(m, "v2"), false)
	expect(t, late, suiteURL+packagesName, "v2", false)
	expect(t, early, suiteURL+packagesName, "v1", true)
}

func TestAnArchiveThatMovesOnExpiresItsRelease(t *testing.T) {
	m, v := setUp(t)
	expect(t, v, suiteURL+"InRelease", publish(m, "v1"), false)
	later := publish(m, "v2")
	mustFail(t, v, suiteURL+packagesName, "checksum")
	expect(t, v, suiteURL+"InRelease", later, false)
	expect(t, v, suiteURL+packagesName, "v2", false)
}

func TestADetachedSignatureGoesWithItsRelease(t *testing.T) {
	m, v := setUp(t)
	for _, version := range []string{"v1", "v2"} {
		release := "SHA256:\n " + sum(version) + " 2 " + packagesName + "\n"
		m.serve(suitePath+"Release", "text/plain", release)
		m.serve(suitePath+"Release.gpg", "text/plain", version)
		expect(t, v, suiteURL+"Release", release, false)
		age(t, v.cache)
		expect(t, v, suiteURL+"Release.gpg", version, false)
	}
}

func TestOnlyIndexesThatTheReleaseListsAreAskedFor(t *testing.T) {
	m, v := setUp(t)
	publish(m, "v1")
	for _, name := range []string{"main/secret", byHash("secret"), "secret/by-hash/SHA256/" + sum("v1")} {
		mustGet(t, v, suiteURL+name, http.StatusNotFound)
	}
	if !slices.Equal(m.paths(), []string{suitePath + "InRelease"}) {
		t.Errorf("the mirror was asked for %q", m.paths())
	}
}

func TestPoolPathsAsAptSendsThem(t *testing.T) {
	m, v := setUp(t)
	for address, path := range map[string]string{
		"deb.debian.org/debian/pool/main/g/gcc-12/g%2b%2b_1%7erc1_all.deb":        "/debian/pool/main/g/gcc-12/g%2b%2b_1~rc1_all.deb",
		"ftp.de.debian.org/debian/pool/non-free-firmware/libx/libx1/x_1.dsc":      "/debian/pool/non-free-firmware/libx/libx1/x_1.dsc",
		"security.debian.org/debian-security/pool/updates/main/c/curl/c_1.tar.xz": "/debian-security/pool/updates/main/c/curl/c_1.tar.xz",
		"security.ubuntu.com/ubuntu/pool/universe/h/hello/hello_1_amd64.deb":      "/ubuntu/pool/universe/h/hello/hello_1_amd64.deb",
		"ports.ubuntu.com/ubuntu-ports/pool/main/h/hello/hello_1_arm64.deb":       "/ubuntu-ports/pool/main/h/hello/hello_1_arm64.deb",
	} {
		m.serve(path, fileMediaType, path)
		expect(t, v, address, path, false)
	}
}
