package coordinator_test

import (
	"slices"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const pollBriefly = 200 * time.Millisecond

func (w *worker) meetOutage(leases ...*pb.Lease) {
	w.t.Helper()
	for _, lease := range leases {
		delivery := ending(lease, interrupted)
		delivery.GetOutcome().MetOutage = true
		same(w.t, w.send(delivery).Done, true)
	}
}

// takeWhileProbing waits for work, and answers every probe meanwhile.
func (w *worker) takeWhileProbing(slots int) (leases []*pb.Lease) {
	w.t.Helper()
	request := w.request(slots)
	eventually(w.t, "work after a rest", func() bool {
		for _, probe := range w.beat().Quota.Probes {
			w.tell(&pb.QuotaNews{Recoveries: []*pb.RunHold{{Run: probe.Run, Hold: &pb.ModelHold{Model: probe.Model.Name}}}})
		}
		// A poll that times out is repeated under the same id, so no lease is lost.
		reply, _ := w.Acquire(within(w.t, pollBriefly), request)
		leases = reply.GetLeases()
		return len(leases) > 0
	})
	return leases
}

func TestCellThatBringsItsModelDownIsPutLastAndThenGivenUp(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 4, 1, "a"), "")
	w := c.worker("w")
	w.meetOutage(w.take(2)...)
	w.meetOutage(w.take(2)...)
	c.requireWaiting("s", `agent "a" on task "t0" is put last`)
	fresh := w.take(2)
	same(t, names(fresh), []string{"a/t2/0", "a/t3/0"})
	w.end(finished, fresh...)

	// Task t1 fails only when it is in flight beside t0.
	for c.run("s").State == stateRunning {
		leases := w.takeWhileProbing(2)
		if slices.ContainsFunc(leases, func(l *pb.Lease) bool { return l.Attempt.Task == "t0" }) {
			w.meetOutage(leases...)
		} else {
			w.end(finished, leases...)
		}
	}
	run := c.run("s")
	same(t, []uint64{run.Valid, run.GivenUp}, []uint64{3, 1})
	contains(t, run.LastError, `agent "a" on task "t0" is given up`)

	c.control("s", pb.Control_CONTROL_RETRY)
	w.end(finished, w.takeOne())
	same(t, []uint64{c.run("s").Valid, c.run("s").GivenUp}, []uint64{4, 0})
}
