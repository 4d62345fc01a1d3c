package sweep_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gauntlet-grid/gauntlet/client"
	"github.com/gauntlet-grid/gauntlet/coordinator"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/sweep"
)

// This submits a sweep file and lists the run's attempts. It starts a coordinator of its own, with no worker, so the
// attempts stay pending. On a cluster with workers, cluster.Wait returns when the run has ended.
func ExampleSubmit() {
	ctx := context.Background()
	address, credentialsFile, stop := startCoordinator(ctx)
	defer stop()

	cluster, err := client.Dial([]string{address}, credentialsFile)
	check(err)
	defer cluster.Close()

	reply, warnings, err := sweep.Submit(ctx, cluster, "testdata/sweep.yaml", "")
	check(err)
	for _, warning := range warnings {
		fmt.Println("warning:", warning)
	}
	for attempt, err := range cluster.Attempts(ctx, &pb.ListAttemptsRequest{Run: reply.GetRun()}) {
		check(err)
		fmt.Println(attempt.GetKey().GetAgent(), attempt.GetKey().GetTask(), attempt.GetStatus())
	}
	// Output:
	// warning: nothing can score greet: add checks or a judge to the task
	// script greet STATUS_PENDING
	// script keep-notes STATUS_PENDING
}

// startCoordinator starts a cluster of one member in a temporary folder.
func startCoordinator(ctx context.Context) (address, adminCredentialsFile string, stop func()) {
	dir, err := os.MkdirTemp("", "gauntlet-example")
	check(err)
	check(creds.Init(dir))
	credentials, err := creds.Load(filepath.Join(dir, "coordinator.pem"))
	check(err)
	member, err := coordinator.Start(ctx, coordinator.Config{
		Data:        filepath.Join(dir, "data"),
		Listen:      "127.0.0.1:0",
		Bootstrap:   true,
		Credentials: credentials,
	})
	check(err)
	return member.Addr(), filepath.Join(dir, "admin.pem"), func() {
		member.Close()
		os.RemoveAll(dir)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
