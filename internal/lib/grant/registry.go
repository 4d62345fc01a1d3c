package grant

import "regexp"

// The usual names of the registries that Packages stands for.
const (
	PyPI           = "pypi.org"
	NPM            = "registry.npmjs.org"
	Debian         = "deb.debian.org"
	DebianSecurity = "security.debian.org"
	Ubuntu         = "archive.ubuntu.com"
	UbuntuPorts    = "ports.ubuntu.com"
)

// Both distributions also have a name for each country.
var (
	debianCountry = regexp.MustCompile(`^ftp\.[a-z]{2}\.debian\.org$`)
	ubuntuCountry = regexp.MustCompile(`^[a-z]{2}\.archive\.ubuntu\.com$`)
)

// RegistryAt returns the usual name of the registry that Packages stands for at a host, or "" if there is none. The host
// must be in lower case, with no port and no final dot.
func RegistryAt(host string) string {
	switch host {
	case PyPI, "files.pythonhosted.org", "pypi.python.org":
		return PyPI
	case NPM, "registry.yarnpkg.com":
		return NPM
	case Debian, "ftp.debian.org", "http.debian.net", "httpredir.debian.org":
		return Debian
	case Ubuntu, "security.ubuntu.com":
		return Ubuntu
	case DebianSecurity, UbuntuPorts:
		return host
	}
	switch {
	case debianCountry.MatchString(host):
		return Debian
	case ubuntuCountry.MatchString(host):
		return Ubuntu
	}
	return ""
}
