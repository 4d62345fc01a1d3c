package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gauntlet-grid/gauntlet/client"
	"github.com/gauntlet-grid/gauntlet/coordinator"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

// This submits a sweep of one task that is made in code, and lists its attempts. (To submit a sweep file, see package
// sweep.) It starts a coordinator of its own, with no worker, so the attempt stays pending. On a cluster with
// workers, Wait returns when the run has ended.
func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "gauntlet-example"))
	defer os.RemoveAll(dir)
	member := startCoordinator(dir, "127.0.0.1:0")
	defer member.Close()

	c := must(client.Dial([]string{member.Addr()}, filepath.Join(dir, "admin.pem")))
	defer c.Close()

	address, data, err := bundle.Pack(&pb.Task{Id: "greet", Turns: []string{"Say hello."}})
	if err != nil {
		log.Fatal(err)
	}
	sweep := &pb.Sweep{
		Name: "example", K: 1, Repeats: 1, MaxInvalid: 3,
		// Attempts are reused when a run is extended, for as long as these digests stay the same.
		Tasks:  []*pb.TaskRef{{Id: "greet", Digest: address, Bundle: address, Turns: 1}},
		Agents: []*pb.Agent{{Name: "echo", Digest: "1", Kind: pb.AgentKind_AGENT_KIND_SCRIPT, Commands: []string{"echo hello"}}},
	}
	submitted := must(c.Submit(ctx, sweep, map[string][]byte{address: data}, ""))

	for attempt, err := range c.Attempts(ctx, &pb.ListAttemptsRequest{Run: submitted.GetRun()}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(attempt.GetKey().GetAgent(), attempt.GetKey().GetTask(), attempt.GetStatus())
	}
	// Output: echo greet STATUS_PENDING
}

func startCoordinator(dir, address string) *coordinator.Member {
	if err := creds.Init(dir); err != nil {
		log.Fatal(err)
	}
	return must(coordinator.Start(context.Background(), coordinator.Config{
		Data: filepath.Join(dir, "data"), Listen: address, Bootstrap: true, Credentials: must(creds.Load(filepath.Join(dir, "coordinator.pem"))),
	}))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
