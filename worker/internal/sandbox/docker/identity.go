package docker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/docker/docker/api/types/image"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// identityOf returns what is the same about an image on every engine. Its id is not: the classic store gives the digest of the
// image's configuration, and containerd's store that of its manifest or index.
func identityOf(found image.InspectResponse) sandbox.ImageIdentity {
	identity := sandbox.ImageIdentity{Arch: found.Architecture, Layers: found.RootFS.Layers, RepoDigests: found.RepoDigests}
	config := found.Config
	if config != nil {
		volumes := slices.Sorted(maps.Keys(config.Volumes))
		identity.Settings = fmt.Sprintf("%q %q %q %q", config.Env, config.User, config.WorkingDir, volumes)
	}
	return identity
}
