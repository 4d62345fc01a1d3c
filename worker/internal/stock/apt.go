package stock

import (
	"regexp"

	"github.com/gauntlet-grid/gauntlet/worker/internal/mirror"
)

const (
	// publicSource stands in an image where the mirror's URL would, since that may hold a password and agents can read it.
	publicSource = "deb http://deb.debian.org/debian " + debianSuite + " main"

	// mirrorArgument carries the mirror's URL into a build. The engine records every argument in the image's history, except
	// those that name proxies, and no recipe has any other use for this one.
	mirrorArgument = "ftp_proxy"

	// useMirror points apt at the mirror for one step, through files in /dev/shm, which is no part of an image. It also
	// replaces the URL that an earlier release left in the image to start from. Debian's own image has no sources.list and
	// keeps its sources, since it lacks the certificates for a mirror on HTTPS.
	useMirror = `if [ -e /etc/apt/sources.list ]; then` +
		` echo "` + publicSource + `" >/etc/apt/sources.list` +
		` && printf 'deb %s ` + debianSuite + ` main\n' "$` + mirrorArgument + `" >/dev/shm/sources.list` +
		` && echo 'Dir::Etc::SourceList "/dev/shm/sources.list";' >/dev/shm/apt.conf` +
		` && export APT_CONFIG=/dev/shm/apt.conf; fi && `
)

var runInstruction = regexp.MustCompile(`(?m)^RUN `)

// withMirror returns a Dockerfile whose steps fetch from the operator's mirror, if there is one.
func withMirror(dockerfile []byte) []byte {
	if mirror.Debian() == "" {
		return dockerfile
	}
	return runInstruction.ReplaceAllLiteral(dockerfile, []byte("RUN "+useMirror))
}

// MirrorArguments returns the build arguments that the Dockerfile from Recipe.Context needs.
func MirrorArguments() map[string]*string {
	url := mirror.Debian()
	if url == "" {
		return nil
	}
	return map[string]*string{mirrorArgument: &url}
}

// forgetHostScript returns a shell script that removes what a bootstrap has copied from this machine into the tree at $1.
func forgetHostScript() string {
	script := `cd "$1" && rm -f etc/hostname etc/resolv.conf var/log/bootstrap.log var/lib/apt/lists/*_* var/cache/apt/*.bin`
	if mirror.Debian() != "" {
		script += ` && echo "` + publicSource + `" >etc/apt/sources.list`
	}
	return script
}
