package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// maskedPaths returns the paths that the engine must cover in a container, or nil for the engine's defaults.
//
// A list of ours replaces the defaults, which protect the host and differ between engines and machines. So the list
// starts with those, and nothing is added on an engine that does not name them.
func (b *backend) maskedPaths(ctx context.Context, spec sandbox.ContainerSpec) ([]string, error) {
	if len(spec.Masks) == 0 {
		return nil, nil
	}
	b.masksMu.Lock()
	defer b.masksMu.Unlock()
	if !b.masksKnown {
		defaults, err := b.readDefaultMasks(ctx, spec)
		if err != nil {
			return nil, fmt.Errorf("ask the Docker engine which paths it masks: %w", err)
		}
		b.defaultMasks = defaults
		b.masksKnown = true
	}
	if len(b.defaultMasks) == 0 {
		return nil, nil
	}
	return slices.Concat(b.defaultMasks, spec.Masks), nil
}

// readDefaultMasks inspects a container that is never started, since the engine states its defaults nowhere else.
func (b *backend) readDefaultMasks(ctx context.Context, spec sandbox.ContainerSpec) (masks []string, err error) {
	name := "gauntlet-" + randomName()
	b.inUse.Store(name, nil)
	defer b.inUse.Delete(name)
	// Even a create call that failed may have made the container.
	defer func() { err = errors.Join(err, b.removeContainer(ctx, name)) }()

	spec.Attempt = "masks"
	spec.Mounts = nil
	if _, err := b.engine.ContainerCreate(ctx, b.containerConfig(spec), b.hostConfig(spec), nil, nil, name); err != nil {
		return nil, err
	}
	found, err := b.engine.ContainerInspect(ctx, name)
	if err != nil {
		return nil, err
	}
	return found.HostConfig.MaskedPaths, nil
}
