// Package backends lists the back ends that can run sandboxes, and opens one by name.
package backends

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// Default is the back end that workers use.
const Default = "docker"

// Open connects to the named back end, and returns a host that runs sandboxes on it.
func Open(ctx context.Context, _ string, options sandbox.Options) (*sandbox.Host, error) {
	return sandbox.Connect(ctx, options)
}
