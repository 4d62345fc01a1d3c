// Package mirror reads the settings with which this machine reaches the package registries. The stock images and the view
// of packages both follow them.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const toolTimeout = time.Minute

// Debian returns the URL of the mirror that the operator has named for Debian's packages, or "".
func Debian() string {
	return os.Getenv("GAUNTLET_DEBIAN_MIRROR")
}

// Ask returns what a package manager prints, or nothing if this machine does not have it. One that is there and fails is an
// error, since going to the public registry instead could be against the operator's wishes. The error holds none of the
// output, which may have a password in it.
func Ask(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/" // The settings of a project in the working folder are not the machine's.
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("the mirror settings cannot be read: %s %s: %w", program, args[0], err)
	}
	return string(output), nil
}

// Pip holds the settings in pip's files, under names such as global.index-url.
type Pip map[string]string

// pipLine matches a line of `pip config list`, such as global.index-url='https://mirror.example/simple'.
var pipLine = regexp.MustCompile(`(?m)^([^=\n]+)=['"](.*)['"]$`)

func ReadPip(ctx context.Context) (Pip, error) {
	listing, err := Ask(ctx, "pip3", "config", "list")
	if err != nil {
		return nil, err
	}
	pip := Pip{}
	for _, match := range pipLine.FindAllStringSubmatch(listing, -1) {
		pip[match[1]] = strings.ReplaceAll(match[2], `\n`, " ")
	}
	return pip, nil
}

// Get returns, on one line, the value that `pip install` would use for an option such as index-url.
func (p Pip) Get(option string) string {
	variable := "PIP_" + strings.ToUpper(strings.ReplaceAll(option, "-", "_"))
	value := cmp.Or(os.Getenv(variable), p["install."+option], p["global."+option])
	return strings.Join(strings.Fields(value), " ")
}

// Cert returns the path of the certificates that pip trusts, or "" if it uses its own.
func (p Pip) Cert() string {
	return cmp.Or(p.Get("cert"), os.Getenv("REQUESTS_CA_BUNDLE"), os.Getenv("CURL_CA_BUNDLE"))
}
