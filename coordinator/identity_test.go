package coordinator_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestMovedWorkerFolderIsAdmittedOnceItsOldPlaceIsSilent(t *testing.T) {
	c := newCluster(t, 1)
	before, after := c.worker("w"), c.worker("w")
	before.info.Location = "old disk"
	after.info.Location = "new disk"
	before.beat()
	eventually(t, "the moved worker to be admitted", func() bool {
		_, err := after.Heartbeat(t.Context(), &pb.HeartbeatRequest{Worker: after.info})
		if err != nil {
			same(t, status.Code(err), codes.Aborted)
		}
		return err == nil
	})
}
