// Package backends lists the back ends that can run sandboxes, and opens one by name.
//
// To add a back end, write a package that implements sandbox.Backend and give it a line in the list below. The tests of
// packages sandbox and sandboxtest then run against it.
package backends

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/docker"
)

// Default is the back end that workers use.
const Default = "docker"

var constructors = map[string]func(context.Context, sandbox.Options) (sandbox.Backend, error){
	"docker": docker.Connect,
}

// Names returns the names of the back ends, sorted.
func Names() []string { return slices.Sorted(maps.Keys(constructors)) }

// Open connects to the named back end, and returns a host that runs sandboxes on it.
func Open(ctx context.Context, name string, options sandbox.Options) (*sandbox.Host, error) {
	connect, ok := constructors[name]
	if !ok {
		return nil, fmt.Errorf("there is no sandbox back end named %q: choose from %v", name, Names())
	}
	backend, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	return sandbox.NewHost(backend, options), nil
}
