package sandboxtest

import (
	"crypto/rand"
	"testing"

	"github.com/gauntlet-grid/gauntlet/worker/internal/backends"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/docker/dockertest"
)

// Open returns a host on the default back end, in a cluster of its own, and closes it when the test ends.
// It skips the test under -short. Otherwise a missing engine fails the test.
func Open(t testing.TB) *sandbox.Host { return OpenBackend(t, backends.Default) }

// OpenBackend is like Open, for the named back end.
func OpenBackend(t testing.TB, name string) *sandbox.Host {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a container engine")
	}
	options := sandbox.Options{Cluster: "test-" + rand.Text(), Worker: "worker", AllowBuild: true}
	host, err := backends.Open(t.Context(), name, options)
	if err != nil {
		t.Fatal(err)
	}
	closeAfter(t, host)
	return host
}

func closeAfter(t testing.TB, host *sandbox.Host) {
	t.Cleanup(func() {
		if err := host.Close(); err != nil {
			t.Error(err)
		}
	})
}

// RemoveLayer removes a layer from the default back end, as pruning would.
func RemoveLayer(t testing.TB, layer string) { dockertest.RemoveVolumes(t, layer) }
