package packages

import (
	"context"
	"net/url"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	"github.com/gauntlet-grid/gauntlet/worker/internal/mirror"
)

const (
	pypiHost      = grant.PyPI
	pypiFilesHost = "files.pythonhosted.org"
	npmHost       = grant.NPM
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

	debian         = &registry{"Debian", grant.Debian, "/debian", aptSettings, aptRelease("stable", "InRelease")}
	debianSecurity = &registry{
		"Debian-Security", grant.Debian, "/debian-security", aptSettings, aptRelease("stable-security", "InRelease"),
	}
	ubuntu      = &registry{"Ubuntu", grant.Ubuntu, "/ubuntu", aptSettings, aptRelease("devel", "InRelease")}
	ubuntuPorts = &registry{"Ubuntu-Ports", grant.UbuntuPorts, "/ubuntu-ports", aptSettings, aptRelease("devel", "InRelease")}
)

// Serves reports whether the view answers for a host, which must be in lower case, with no port and no final dot.
func Serves(host string) bool {
	return len(registriesAt(host)) > 0 || isImageMirror(host)
}

// registriesAt returns the registries that are publicly served under a host name.
func registriesAt(host string) []*registry {
	switch grant.RegistryAt(host) {
	case grant.PyPI:
		return []*registry{pypi}
	case grant.NPM:
		return []*registry{npm}
	case grant.Debian:
		return []*registry{debian, debianSecurity}
	case grant.DebianSecurity:
		return []*registry{debianSecurity}
	case grant.Ubuntu:
		return []*registry{ubuntu}
	case grant.UbuntuPorts:
		return []*registry{ubuntuPorts}
	}
	return nil
}

// imageMirror returns the mirror from which this machine makes its stock images, or an empty URL. apt in those that the
// first release made asks for it by name.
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
