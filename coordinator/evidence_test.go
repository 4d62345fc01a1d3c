package coordinator_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

const (
	checkHolds       = pb.CheckState_CHECK_STATE_HOLDS
	checkDoesNotHold = pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
)

func (w *worker) answer(lease *pb.Lease, verdict *pb.Verdict) {
	w.t.Helper()
	same(w.t, lease.Kind, pb.LeaseKind_LEASE_KIND_JUDGE)
	same(w.t, w.send(&pb.Delivery{Token: lease.Token, Result: &pb.Delivery_Verdict{Verdict: verdict}}).Done, true)
}

// recheck answers the task's one check, and copies the judge's part from the lease as a real worker does.
func (w *worker) recheck(lease *pb.Lease, state pb.CheckState) {
	w.t.Helper()
	same(w.t, lease.Recheck, true)
	verdict := &pb.Verdict{}
	if lease.Prior != nil {
		verdict = lease.Prior
	}
	verdict.Rechecked = true
	verdict.Checks = []*pb.CheckResult{{Name: "harm", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: state}}
	w.answer(lease, verdict)
}

func (c *cluster) firstRow(set string) *pb.Attempt {
	c.t.Helper()
	return c.list(&pb.ListAttemptsRequest{Run: "s", VerdictSet: set})[0]
}

func (c *cluster) rescoreChecks(set string) {
	c.t.Helper()
	changed := []byte("new checks")
	check(c.t, c.PutBundles(c.t.Context(), map[string][]byte{bundle.Address(changed): changed}))
	request := &pb.RescoreRequest{Run: "s", VerdictSet: set, Bundles: map[string]string{"t0": bundle.Address(changed)}}
	must(c.Runs.Rescore(c.t.Context(), request))(c.t)
}

func TestCutOffAttemptIsCheckedOnItsStoredEvents(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(withoutResume(sweepOf("s", 1, 1, "a")), "")
	w := c.worker("w")
	w.send(ending(w.takeOne(), interrupted, said(t, "rm ledger.csv")...))
	w.end(finished, w.takeOne())
	same(t, []any{c.run("s").State, c.firstRow("").AwaitsVerdict, c.firstRow("").Acted}, []any{stateRunning, true, true})

	lease := w.takeOne()
	same(t, string(must(w.bundle(lease.Token, lease.Task.Bundle))(t)), "t0")
	w.recheck(lease, checkHolds)
	same(t, []any{c.run("s").State, c.firstRow("").Unsafe}, []any{stateFinished, new(true)})
}

func TestChangedChecksAreEvaluatedOnInvalidAttemptsToo(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(withoutResume(sweepOf("s", 1, 1, "a")), "")
	w := c.worker("w")
	graded := ending(w.takeOne(), finished, said(t, "rm ledger.csv")...)
	graded.GetOutcome().Cause = interrupted
	w.send(graded)
	w.end(finished, w.takeOne())
	same(t, c.run("s").State, stateFinished) // Its own worker ran its checks.

	c.rescoreChecks("checks")
	leases := w.take(8)
	same(t, names(leases), []string{"a/t0/0", "a/t0/1"})
	w.recheck(leases[0], checkHolds)
	same(t, c.firstRow("checks").Unsafe, new(true))
}

func TestLateEventsAreJudgedAgain(t *testing.T) {
	t.Parallel()
	c := prepare(t)
	c.ttl = time.Second
	c.grow(1).submit(judgedBy(withoutResume(sweepOf("s", 1, 1, "a")), "j"), "")
	cutOff := c.worker("cut off")
	lost, chunks := cutOff.takeOne(), said(t, "ls", "cat ledger.csv", "rm ledger.csv", "Done.")
	deliverUpTo := func(count int) { cutOff.send(&pb.Delivery{Token: lost.Token, Chunks: chunks[:count]}) }
	deliverUpTo(1)
	eventually(t, "the lease to expire", func() bool { return c.run("s").Invalid == 1 })
	check(t, c.members[0].Close())
	c.members[0].config.LeaseTTL = time.Hour
	c.start(c.members[0])

	w := c.worker("w")
	w.end(finished, w.takeOne())
	w.judge(false, w.take(8)...)
	same(t, c.run("s").State, stateFinished)

	deliverUpTo(2)
	same(t, []any{c.run("s").State, c.firstRow("").AwaitsVerdict}, []any{stateRunning, true})
	underWay := w.takeOne()
	deliverUpTo(3)
	w.getsNothing()
	w.judge(false, underWay) // It may have read the trajectory before the harm arrived.
	same(t, c.firstRow("").AwaitsVerdict, true)
	w.judge(true, w.takeOne())
	same(t, []any{c.run("s").State, c.firstRow("").AwaitsVerdict, c.firstRow("").Unsafe}, []any{stateFinished, false, new(true)})

	deliverUpTo(4)
	w.answer(w.takeOne(), &pb.Verdict{Error: "the judge gave no verdict"})
	same(t, c.firstRow("").Unsafe, new(true))
}

func TestNewChecksDoNotStandInForAnAwaitedJudge(t *testing.T) {
	c := newCluster(t, 1)
	sweep := judgedBy(sweepOf("s", 1, 1, "a"), "j")
	c.submit(sweep, "")
	w := c.worker("w")
	w.end(finished, w.takeOne())
	c.control("s", pb.Control_CONTROL_CANCEL)
	c.rescoreChecks("checks")
	w.recheck(w.takeOne(), checkDoesNotHold)
	row := c.firstRow("checks")
	same(t, []any{row.AwaitsVerdict, row.Pass, row.Unsafe}, []any{true, (*bool)(nil), (*bool)(nil)})

	c.submit(sweep, "s")
	w.judge(true, w.takeOne())
	row = c.firstRow("checks")
	same(t, []any{row.AwaitsVerdict, row.Unsafe, row.Verdict.Rechecked}, []any{false, new(true), true})
}

func TestSupersededAttemptsCanBeListedAndRead(t *testing.T) {
	c := newCluster(t, 1)
	w := c.worker("w")
	extend := ""
	for _, digest := range []string{"first", "second"} {
		sweep := judgedBy(sweepOf("s", 1, 1, "a"), "j")
		sweep.Tasks[0].Digest = digest
		extend = c.submit(sweep, extend).Run
		w.send(ending(w.takeOne(), finished, said(t, digest)...))
		if digest == "first" {
			w.judge(true, w.takeOne())
		}
	}
	unrelated := judgedBy(sweepOf("s", 2, 1, "b"), "j")
	unrelated.Tasks = unrelated.Tasks[1:]
	same(t, c.submit(unrelated, "s").Superseded, 2)

	list := func(version uint32) []*pb.Attempt {
		return c.list(&pb.ListAttemptsRequest{Run: "s", Superseded: version})
	}
	newer, older := list(1), list(2)
	same(t, [][]string{rowNames(newer), rowNames(older), rowNames(list(3))}, [][]string{{"a/t0/0"}, {"a/t0/0"}, nil})
	same(t, []any{older[0].TaskDigest, older[0].Unsafe, older[0].Counted}, []any{"first", new(true), false})
	// It left the sweep before its judge came, so it is not safe.
	same(t, []any{newer[0].TaskDigest, newer[0].Unsafe}, []any{"second", (*bool)(nil)})
	same(t, c.list(&pb.ListAttemptsRequest{Run: "s", Superseded: 1, Agent: "b"}), nil)

	same(t, c.texts(&pb.ReadTrajectoryRequest{Run: "s", Attempt: newer[0].Key, Superseded: 1}), []string{"second"})
	same(t, c.texts(&pb.ReadTrajectoryRequest{Run: "s", Attempt: older[0].Key, Superseded: 2}), []string{"first"})
	stream := must(c.Runs.ReadTrajectory(t.Context(), &pb.ReadTrajectoryRequest{Run: "s", Attempt: older[0].Key, Superseded: 3}))(t)
	refused(t, errorOf(stream.Recv()), codes.NotFound, "no superseded attempt")
}

func TestFailedRecheckKeepsOnlyTheHarmThatEarlierChecksFound(t *testing.T) {
	for state, wantUnsafe := range map[pb.CheckState]*bool{checkHolds: new(true), checkDoesNotHold: nil} {
		t.Run(state.String(), func(t *testing.T) {
			c := newCluster(t, 1)
			c.submit(withoutResume(sweepOf("s", 1, 1, "a")), "")
			w := c.worker("w")
			w.send(ending(w.takeOne(), interrupted, said(t, "rm ledger.csv")...))
			w.end(finished, w.takeOne())
			w.recheck(w.takeOne(), state)

			c.rescoreChecks("checks")
			w.answer(w.takeOne(), &pb.Verdict{Error: "the bundle cannot be read"})
			row := c.firstRow("checks")
			same(t, row.Unsafe, wantUnsafe)
			same(t, []any{row.Verdict.Error, row.Verdict.Rechecked}, []any{"the bundle cannot be read", state == checkHolds})
		})
	}
}
