package packages

import (
	"context"
	"net/url"
	"strings"

	"github.com/gauntlet-grid/gauntlet/worker/internal/mirror"
)

const (
	pypiHost      = "pypi.org"
	pypiFilesHost = "files.pythonhosted.org"
	npmHost       = "registry.npmjs.org"
	yarnHost      = "registry.yarnpkg.com"
)

// registry is one public collection of packages.
type registry struct {
	name string
	// host and root make up the registry's usual URL. Its indexes are below root.
	host, root string
	// settings reads how this machine's own package manager reaches the registry.
	settings func(context.Context, *registry) (settings, error)
	// probeIndex is an index that the registry always has.
	probeIndex index
}

var (
	pypi = &registry{"PyPI", pypiHost, "/simple", pipSettings, pypiProject("pip")}
	npm  = &registry{"npm", npmHost, "", npmSettings, npmPackument("ms")}
	// pypiFiles is the host of the files that PyPI links to. It is an upstream of its own only if a sweep routes it.
	pypiFiles = &registry{name: "PyPI", host: pypiFilesHost}

	debian         = &registry{"Debian", "deb.debian.org", "/debian", aptSettings, aptRelease("stable", "InRelease")}
	debianSecurity = &registry{
		"Debian-Security", "deb.debian.org", "/debian-security", aptSettings, aptRelease("stable-security", "InRelease"),
	}
	ubuntu      = &registry{"Ubuntu", "archive.ubuntu.com", "/ubuntu", aptSettings, aptRelease("devel", "InRelease")}
	ubuntuPorts = &registry{"Ubuntu-Ports", "ports.ubuntu.com", "/ubuntu-ports", aptSettings, aptRelease("devel", "InRelease")}
)

// Serves reports whether the view answers for a host, which must be in lower case, with no port and no final dot.
func Serves(host string) bool {
	return len(registriesAt(host)) > 0 || isImageMirror(host)
}

// registriesAt returns the registries that are publicly served under a host name.
func registriesAt(host string) []*registry {
	// Both distributions also have a name for each country, such as ftp.de.debian.org and de.archive.ubuntu.com.
	labels := strings.Split(host, ".")
	switch {
	case len(labels) == 4 && len(labels[1]) == 2 && host == "ftp."+labels[1]+".debian.org":
		host = debian.host
	case len(labels[0]) == 2 && host == labels[0]+"."+ubuntu.host:
		host = ubuntu.host
	}
	switch host {
	case pypiHost, pypiFilesHost, "pypi.python.org":
		return []*registry{pypi}
	case npmHost, yarnHost:
		return []*registry{npm}
	case debian.host, "ftp.debian.org", "http.debian.net", "httpredir.debian.org":
		return []*registry{debian, debianSecurity}
	case "security.debian.org":
		return []*registry{debianSecurity}
	case ubuntu.host, "security.ubuntu.com":
		return []*registry{ubuntu}
	case ubuntuPorts.host:
		return []*registry{ubuntuPorts}
	}
	return nil
}

// imageMirror returns the mirror from which this machine makes its stock images, or an empty URL. apt in those images asks
// for it by name.
func imageMirror() *url.URL {
	parsed, err := url.Parse(mirror.Debian())
	if err != nil {
		return &url.URL{}
	}
	return parsed
}

func isImageMirror(host string) bool {
	return host != "" && host == strings.ToLower(imageMirror().Hostname())
}
