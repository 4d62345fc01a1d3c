package faults

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAWorkerWhoseDiskFailsDeliversWhatItHasAndTakesNoMore(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	// On the OCI back end the worker writes a sandbox's files itself, so the next attempt could fail before the spool does.
	s := &fixture{Cluster: rig.NewOn(t, backendtest.Docker).Cluster(rig.ClusterOptions{Coordinators: 1}), t: t}
	worker := s.AddWorker("--slots", "1")
	id, gate := s.submitBlocked(3)
	gate.Await(1)
	// Every write of a process whose files may have no size fails, as on a full disk.
	limitFiles := func(size uint64) {
		s.Check(unix.Prlimit(worker.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limitFiles(0)
	gate.Open()
	reason := s.AwaitWorker(worker.Name, "broken").GetReason()
	if !strings.Contains(reason, "spool") {
		t.Errorf("the reason does not name the spool: %q", reason)
	}
	run := s.AwaitRun(id, "what was running is delivered", func(r *pb.Run) bool { return r.GetRunning() == 0 })
	if run.GetValid() == 0 || run.GetPending() == 0 {
		t.Errorf("want the running attempt counted and the last one left: %v", run)
	}
	limitFiles(unix.RLIM_INFINITY)
	s.expectCauses(s.AwaitFinish(id), causes{"finished": 3})
}
