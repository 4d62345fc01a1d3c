// Package backends lists the back ends that can run sandboxes, and opens one by name.
// The tests of packages sandbox and sandboxtest run against every back end that is listed here.
package backends

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/docker"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/oci"
)

// Default is the back end that is used unless another is named.
const Default = "docker"

var constructors = map[string]func(context.Context, sandbox.Options) (sandbox.Backend, error){
	"docker": docker.Connect,
	"oci":    connectOCI,
}

// connectOCI lets the OCI back end take images from a Docker engine, where there is one.
func connectOCI(ctx context.Context, options sandbox.Options) (sandbox.Backend, error) {
	return oci.Connect(ctx, options, docker.ConnectImages)
}

func Names() []string { return slices.Sorted(maps.Keys(constructors)) }

// CheckName returns an error unless a back end has that name.
func CheckName(name string) error {
	if constructors[name] == nil {
		return fmt.Errorf("there is no back end %q: choose from %s", name, strings.Join(Names(), ", "))
	}
	return nil
}

// Open connects to the named back end, and returns a host that runs sandboxes on it.
func Open(ctx context.Context, name string, options sandbox.Options) (*sandbox.Host, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	backend, err := constructors[name](ctx, options)
	if err != nil {
		return nil, err
	}
	return sandbox.NewHost(backend, options), nil
}
