package docker

import (
	"slices"
	"testing"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func TestTheEnginesOwnMasksStay(t *testing.T) {
	t.Parallel()
	options := testOptions()
	host := connect(t, options)
	host.start(t, sandbox.BusyboxImage, sandbox.Spec{})
	containers, err := host.backend.listContainers(t.Context(), labelCluster, options.Cluster)
	must(t, err)
	equal(t, "containers", len(containers), 1)
	found, err := host.engine.ContainerInspect(t.Context(), containers[0].ID)
	must(t, err)
	for _, path := range []string{"/proc/kcore", "/proc/keys", "/sys/firmware", "/proc/1/task"} {
		equal(t, path+" is masked", slices.Contains(found.HostConfig.MaskedPaths, path), true)
	}
}
