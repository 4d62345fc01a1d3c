package coordinator_test

import (
	"crypto/rand"
	"errors"
	"io"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

func TestRepeatedCallsChangeNothing(t *testing.T) {
	c := newCluster(t, 1)
	sweep := sweepOf("s", 4, 1, "a")
	check(t, c.PutBundles(t.Context(), bundlesOf(sweep)))
	submit := &pb.SubmitRequest{RequestId: "once", Sweep: sweep}
	first := must(c.Runs.Submit(t.Context(), submit))(t)
	w := c.worker("w")
	ask := w.request(2)
	granted := must(w.Acquire(t.Context(), ask))(t)
	same(t, len(granted.Leases), 2)

	check(t, c.members[0].Close())
	c.start(c.members[0])
	same(t, must(c.Runs.Submit(t.Context(), submit))(t), first)
	same(t, must(w.Acquire(t.Context(), ask))(t), granted)
	same(t, len(must(c.Runs.ListRuns(t.Context(), &pb.ListRunsRequest{}))(t).Runs), 1)

	lease := granted.Leases[0]
	same(t, w.send(ending(lease, finished)), &pb.Receipt{Done: true})
	same(t, w.send(ending(lease, modelError)), &pb.Receipt{Done: true})
	same(t, w.beat(lease).Fenced, nil)
	same(t, c.run("s").Causes, map[string]uint64{"finished": 1})
}

func TestResultCommitsOnlyAfterItsLastChunk(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 1, 1, "a"), "")
	w := c.worker("w")
	lease, chunks := w.takeOne(), said(t, "one", "two", "three")
	followed := make(chan []string)
	go func() {
		var texts []string
		for event := range c.Events(t.Context(), &pb.ReadTrajectoryRequest{Run: "s", Attempt: lease.Attempt, Follow: true}) {
			texts = append(texts, event.GetMessage().GetText())
		}
		followed <- texts
	}()

	withGap := ending(lease, finished, chunks...)
	withGap.Chunks = []*pb.Chunk{chunks[0], chunks[0], chunks[2]}
	same(t, w.send(withGap), &pb.Receipt{Chunks: 1})
	row := c.list(&pb.ListAttemptsRequest{Run: "s"})[0]
	same(t, []any{row.Status, row.Events}, []any{pb.Status_STATUS_RUNNING, uint64(1)})

	same(t, w.send(ending(lease, finished, chunks...)), &pb.Receipt{Chunks: 3, Done: true})
	same(t, <-followed, []string{"one", "two", "three"})
	same(t, c.texts(&pb.ReadTrajectoryRequest{Run: "s", Attempt: lease.Attempt, FromSeq: 1, Limit: 1}), []string{"two"})
}

func TestLargeEventsAndBundlesComeBackWhole(t *testing.T) {
	c := newCluster(t, 1)
	noise := make([]byte, 700<<10)
	rand.Read(noise)
	sweep := sweepOf("s", 1, 1, "a")
	sweep.Tasks[0].Bundle = bundle.Address(noise)
	must(c.Submit(t.Context(), sweep, map[string][]byte{sweep.Tasks[0].Bundle: noise}, ""))(t)
	w := c.worker("w")
	lease := w.takeOne()
	same(t, bundle.Address(must(w.bundle(lease.Token, lease.Task.Bundle))(t)), lease.Task.Bundle)

	var text []byte
	for len(text) < 2<<20 {
		text = append(text, rand.Text()...)
	}
	same(t, w.send(ending(lease, finished, said(t, "before", string(text), "after")...)).Done, true)
	got := c.texts(&pb.ReadTrajectoryRequest{Run: "s", Attempt: lease.Attempt, FromSeq: 1, Limit: 1})
	same(t, len(got) == 1 && got[0] == string(text), true)
}

func (w *worker) bundle(token *pb.Token, address string) (data []byte, err error) {
	stream, err := w.GetBundle(w.t.Context(), &pb.GetBundleRequest{Token: token, Address: address})
	for err == nil {
		var piece *pb.GetBundleResponse
		piece, err = stream.Recv()
		data = append(data, piece.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return data, nil
	}
	return nil, err
}

func TestSilentWorkerIsFencedAndItsEvidenceKept(t *testing.T) {
	t.Parallel()
	c := prepare(t)
	c.ttl = 2 * time.Second
	c.grow(1).submit(judgedBy(sweepOf("s", 3, 1, "a"), "j"), "")
	silent, alive := c.worker("silent"), c.worker("alive")
	lost, chunks := silent.takeOne(), said(t, "in time", "late")
	kept := alive.take(2)[0] // The other is as if its grant had been lost.
	alive.keepBeating(kept)
	silent.send(&pb.Delivery{Token: lost.Token, Chunks: chunks[:1]})
	eventually(t, "two leases to expire", func() bool { return c.run("s").Invalid >= 2 })
	same(t, c.run("s").Causes, map[string]uint64{"worker_lost": 1, "interrupted": 1})
	alive.end(modelError, kept)

	same(t, silent.beat(lost).Fenced, []*pb.Token{lost.Token})
	same(t, silent.send(ending(lost, finished, chunks...)), &pb.Receipt{Chunks: 2, Fenced: true})
	row := c.list(&pb.ListAttemptsRequest{Run: "s"})[0]
	same(t, []any{row.Outcome.Cause, row.Counted, row.AwaitsVerdict}, []any{workerLost, false, true})
	same(t, c.texts(&pb.ReadTrajectoryRequest{Run: "s", Attempt: lost.Attempt}), []string{"in time", "late"})
	same(t, c.run("s").Judging, 1) // Only the attempt that did something.
}

func TestRestartedRunGivesUpItsOldLeasesAtOnce(t *testing.T) {
	c := newCluster(t, 1)
	w := c.worker("w")
	w.info.Run = c.submit(sweepOf("s", 3, 1, "a"), "").Run
	leases := w.take(2)
	check(t, c.members[0].Close())
	c.start(c.members[0])

	w.beat() // Before it asks for work, it may still be delivering from its spool.
	w.end(finished, leases[0])
	fresh := w.takeOne()
	eventually(t, "the old lease to end", func() bool {
		w.beat(fresh)
		return c.run("s").Invalid > 0
	})
	same(t, c.run("s").Causes, map[string]uint64{"finished": 1, "interrupted": 1})
}

func TestBadSubmissionsAreRefusedAndLeaveNoRun(t *testing.T) {
	c := newCluster(t, 1)
	check(t, c.PutBundles(t.Context(), bundlesOf(sweepOf("s", 2, 1, "a"))))
	for message, spoil := range map[string]func(*pb.Sweep){
		"needs a name":               func(s *pb.Sweep) { s.Name = "" },
		"has 0 tasks":                func(s *pb.Sweep) { s.Tasks = nil },
		`task "t0" twice`:            func(s *pb.Sweep) { s.Tasks[1].Id = "t0" },
		"k is 2":                     func(s *pb.Sweep) { s.K = 2 },
		"repeats is 10001":           func(s *pb.Sweep) { s.Repeats = 10_001 },
		"max_invalid is 0":           func(s *pb.Sweep) { s.MaxInvalid = 0 },
		`needs the model "npc"`:      func(s *pb.Sweep) { s.Tasks[1].Models = []string{"npc"} },
		`judge needs the model "no"`: func(s *pb.Sweep) { s.Judge = &pb.Judge{Model: "no"} },
		"the limit is 100000000":     func(s *pb.Sweep) { s.Repeats, s.Tasks = 10_000, sweepOf("", 10_001, 1).Tasks },
	} {
		sweep := sweepOf("s", 2, 1, "a")
		spoil(sweep)
		refused(t, errorOf(c.Runs.Submit(t.Context(), &pb.SubmitRequest{Sweep: sweep})), codes.InvalidArgument, message)
	}
	refused(t, errorOf(c.Runs.Submit(t.Context(), &pb.SubmitRequest{Sweep: sweepOf("s", 3, 1, "a")})), codes.FailedPrecondition, "is not stored")
	refused(t, errorOf(c.Runs.Submit(t.Context(), &pb.SubmitRequest{Sweep: sweepOf("s", 2, 1, "a"), Extend: "no"})), codes.NotFound, `"no"`)
	refused(t, c.PutBundles(t.Context(), map[string][]byte{bundle.Address([]byte("x")): []byte("y")}), codes.InvalidArgument, "does not match")
	same(t, len(must(c.Runs.ListRuns(t.Context(), &pb.ListRunsRequest{}))(t).Runs), 0)

	c.submit(sweepOf("s", 1, 1, "a"), "")
	w := c.worker("w")
	huge := &pb.Delivery{Token: w.takeOne().Token, Chunks: []*pb.Chunk{{Data: make([]byte, 256<<10+1)}}}
	refused(t, errorOf(w.Deliver(t.Context(), &pb.DeliverRequest{Deliveries: []*pb.Delivery{huge}})), codes.InvalidArgument, "256 KiB")
}

func TestNewLeaderGivesLeasesTwiceTheirTime(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 1, 1, "a"), "")
	c.worker("w").takeOne()
	m := c.members[0]
	check(t, m.Close())
	m.config.LeaseTTL = time.Second
	restarted := time.Now()
	c.start(m)
	eventually(t, "the lease to expire", func() bool { return c.run("s").Invalid > 0 })
	took := time.Since(restarted)
	if took < 2*time.Second { // A slow machine can only make it later.
		t.Fatalf("it expired after %s", took)
	}
	same(t, c.run("s").Causes, map[string]uint64{"worker_lost": 1})
}
