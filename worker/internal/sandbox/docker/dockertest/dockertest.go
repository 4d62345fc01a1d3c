// Package dockertest acts on the Docker engine behind a host's back, as an operator might, for tests.
package dockertest

import (
	"context"
	"testing"

	"github.com/docker/docker/client"
)

// Client returns a client of the engine, which is closed when the test ends.
func Client(t testing.TB) *client.Client {
	t.Helper()
	engine, err := client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { engine.Close() })
	return engine
}

// RemoveVolume removes a volume, as pruning would.
func RemoveVolume(t testing.TB, name string) error {
	t.Helper()
	return Client(t).VolumeRemove(context.Background(), name, true)
}
