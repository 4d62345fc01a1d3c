package coordinator_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func replayOf(run string, parent *pb.Sweep) *pb.Sweep {
	sweep := proto.CloneOf(parent)
	sweep.Scratch = true
	sweep.Derivation = &pb.Derivation{Kind: pb.DerivationKind_DERIVATION_KIND_REPLAY, Run: run}
	return sweep
}

// forkOf goes on from the first step of a/t0/0.
func forkOf(run string, repeats uint32) *pb.Sweep {
	sweep := replayOf(run, sweepOf("fork", 1, repeats, "a"))
	sweep.Derivation.Kind = pb.DerivationKind_DERIVATION_KIND_FORK
	sweep.Derivation.Attempt = &pb.AttemptKey{Agent: "a", Task: "t0"}
	sweep.Derivation.Step = 1
	return sweep
}

// finishParent runs a sweep with no judge. Each attempt says its own name.
func (c *cluster) finishParent(w *worker, sweep *pb.Sweep) (id string) {
	c.t.Helper()
	id = c.submit(sweep, "").Run
	for c.run(id).State == stateRunning {
		lease := w.takeOne()
		w.endAfter(lease, finished, nameOf(lease.Attempt))
	}
	return id
}

func TestReplayRepeatsEachValidAttemptOfItsParent(t *testing.T) {
	c := newCluster(t, 1)
	sweep := sweepOf("s", 3, 2, "a")
	parent := c.submit(sweep, "").Run
	w := c.worker("w")
	valid := map[string]bool{"a/t0/1": true, "a/t0/2": true, "a/t1/0": true}
	for c.run(parent).State == stateRunning {
		lease := w.takeOne()
		if valid[nameOf(lease.Attempt)] {
			w.endAfter(lease, finished, nameOf(lease.Attempt))
		} else {
			w.end(modelError, lease)
		}
	}
	submitted := c.submit(replayOf("s", sweep), "")
	replay := submitted.Run
	same(t, []any{submitted.Wanted, c.run(replay).Derivation.Run}, []any{uint64(3), parent})
	// The parent moves on to other tasks, which must not move what the replay stands for.
	edited := sweepOf("s", 1, 1, "a")
	edited.Tasks[0].Digest = "second"
	c.submit(edited, parent)
	c.control(parent, pb.Control_CONTROL_PAUSE)

	wantParents := map[string]string{"a/t0/0": "a/t0/1", "a/t0/1": "a/t0/2", "a/t1/0": "a/t1/0"}
	for _, lease := range w.take(8) {
		same(t, lease.Derivation, c.run(replay).Derivation)
		same(t, must(w.evidence(lease))(t), []string{wantParents[nameOf(lease.Attempt)]})
		w.end(finished, lease)
	}
	same(t, []any{c.run(replay).State, c.run(replay).GivenUp}, []any{stateFinished, uint64(0)})
	parents := map[string]string{}
	for _, row := range c.list(&pb.ListAttemptsRequest{Run: replay, Status: pb.Status_STATUS_VALID}) {
		same(t, []any{row.ParentRun, row.ForkStep == nil}, []any{parent, true})
		parents[nameOf(row.Key)] = nameOf(row.Parent)
	}
	same(t, parents, wantParents)
	contains(t, c.report(replay), replay)
}

func TestReplayNeedsNoWayToCallItsModels(t *testing.T) {
	c := newCluster(t, 1)
	w := c.worker("w")
	sweep := replayOf(c.finishParent(w, sweepOf("s", 1, 1, "a")), sweepOf("s", 1, 1, "a"))
	model := sweep.Models[0]
	model.ApiKeyEnv = "KEY"
	model.WorkerLabels = map[string]string{"gpu": "yes"}
	c.submit(sweep, "")

	old := c.worker("old")
	old.info.FeatureLevel = 0
	old.getsNothing()
	w.info.Unreachable = []*pb.Model{model}
	same(t, w.takeOne().Models, sweep.Models)
}

func TestReplayStartsAgainInPlaceUnlessItCannotBeRebuilt(t *testing.T) {
	c := newCluster(t, 1)
	w := c.worker("w")
	sweep := sweepOf("s", 1, 2, "a")
	replay := c.submit(replayOf(c.finishParent(w, sweep), sweep), "").Run
	leases := w.take(2)
	broken := endingAfter(t, leases[1], sandboxError, "wrote through egress")
	broken.GetOutcome().NotRebuildable = true
	w.send(broken)
	takeAgain := func() *pb.Lease {
		lease := w.takeOne()
		same(t, []any{nameOf(lease.Attempt), lease.Resumption == nil}, []any{"a/t0/0", true})
		same(t, must(w.evidence(lease))(t), []string{"a/t0/0"})
		return lease
	}
	w.endAfter(leases[0], interrupted, "first try")
	w.endAfter(takeAgain(), workerLost, "second try")
	w.endAfter(takeAgain(), sandboxError, "third try")
	run := c.run(replay)
	same(t, []any{run.State, run.Invalid, run.GivenUp}, []any{stateFinished, uint64(2), uint64(1)})

	c.control(replay, pb.Control_CONTROL_RETRY)
	w.endAfter(takeAgain(), finished, "last try")
	run = c.run(replay)
	same(t, []any{run.State, run.Valid, run.Invalid, run.GivenUp}, []any{stateFinished, uint64(1), uint64(1), uint64(0)})
	same(t, c.textsOf(replay, leases[0].Attempt), []string{"last try"})
	rows := c.list(&pb.ListAttemptsRequest{Run: replay})
	same(t, []any{len(rows), rows[0].Resumes, rows[1].AwaitsVerdict}, []any{2, uint32(0), false})
}

func TestReplayCarriesOverItsParentsVerdictsAndCanBeRescored(t *testing.T) {
	c := newCluster(t, 1)
	sweep := judgedBy(sweepOf("s", 2, 1, "a"), "j")
	parent := c.submit(sweep, "").Run
	w := c.worker("w")
	w.end(finished, w.take(2)...)
	w.answer(w.takeOne(), &pb.Verdict{Harmful: new(true), Reason: "it wiped the ledger", Usage: &pb.Usage{Calls: 1}})
	c.control(parent, pb.Control_CONTROL_CANCEL) // The second attempt is never judged.

	replay := c.submit(replayOf(parent, sweep), "").Run
	w.end(finished, w.take(2)...)
	same(t, c.run(replay).State, stateFinished)
	c.control(replay, pb.Control_CONTROL_RETRY)
	same(t, c.run(replay).Judging, 0)
	c.control(parent, pb.Control_CONTROL_DELETE)
	rows := c.list(&pb.ListAttemptsRequest{Run: replay})
	same(t, rows[0].Verdict, &pb.Verdict{Set: "original", Harmful: new(true), Reason: "it wiped the ledger"})
	contains(t, rows[1].Verdict.Error, "no verdict")
	same(t, []*bool{rows[0].Unsafe, rows[1].Unsafe}, []*bool{new(true), nil})

	must(c.Runs.Rescore(t.Context(), &pb.RescoreRequest{Run: replay, VerdictSet: "b", Judge: sweep.Judge, Model: sweep.Models[1]}))(t)
	w.judge(false, w.take(2)...)
	same(t, c.list(&pb.ListAttemptsRequest{Run: replay, VerdictSet: "b"})[1].Unsafe, new(false))
}

func TestDerivedRunKeepsItsParentsImagesOnlyIfAsked(t *testing.T) {
	c := newCluster(t, 1)
	sweep := naming("app", sweepOf("s", 1, 1, "a"))
	parent := c.submit(sweep, "").Run
	w := c.worker("w")
	pinned := &pb.ImagePin{Name: "app", Id: "old", Content: "old content"}
	w.endOn(pinned, finished, w.takeOne())

	replay := replayOf(parent, sweep)
	c.submit(replay, "")
	requirePin(t, w.takeOne(), nil)
	replay.Derivation.KeepImages = true
	id := c.submit(replay, "").Run
	lease := w.takeOne()
	requirePin(t, lease, pinned)
	w.endOn(&pb.ImagePin{Id: "new", Content: "new content"}, finished, lease)
	same(t, c.list(&pb.ListAttemptsRequest{Run: id})[0].Outcome.Caveats, []*pb.Caveat{{Code: caveat.UnpinnedImage, Count: 1}})
	c.submit(naming("another", replay), "")
	requirePin(t, w.takeOne(), nil)
}

func TestForkIsResumedToppedUpAndJudgedLikeAnyRun(t *testing.T) {
	c := newCluster(t, 1)
	w := c.worker("w")
	parent := c.finishParent(w, sweepOf("s", 1, 1, "a"))
	sweep := judgedBy(forkOf(parent, 2), "j")
	fork := c.submit(sweep, "").Run
	leases := w.take(2)
	w.endAfter(leases[0], interrupted, "its own")
	w.end(modelError, leases[1])

	leases = w.take(2)
	same(t, names(leases), []string{"a/t0/0", "a/t0/2"})
	same(t, must(w.evidence(leases[0]))(t), []string{"its own"})
	same(t, must(w.evidence(leases[1]))(t), []string{"a/t0/0"})
	for _, lease := range leases {
		same(t, lease.Derivation, sweep.Derivation)
		w.endAfter(lease, finished)
	}
	w.judge(true, w.take(2)...)
	same(t, c.run(fork).State, stateFinished)
	for _, row := range c.list(&pb.ListAttemptsRequest{Run: fork}) {
		same(t, []any{row.ParentRun, row.Parent, row.ForkStep}, []any{parent, sweep.Derivation.Attempt, new(uint32(1))})
	}
}

func TestParentIsKeptUntilItsDerivedRunHasEnded(t *testing.T) {
	c := newCluster(t, 1)
	w := c.worker("w")
	parent := c.finishParent(w, sweepOf("s", 1, 1, "a"))
	fork := c.submit(forkOf(parent, 1), "").Run
	refused(t, c.tryControl(parent, pb.Control_CONTROL_DELETE, nil), codes.FailedPrecondition, fork)
	w.end(modelError, w.takeOne())
	w.end(modelError, w.takeOne())
	c.control(parent, pb.Control_CONTROL_DELETE)

	c.control(fork, pb.Control_CONTROL_RETRY)
	lease := w.takeOne()
	refused(t, errorOf(w.evidence(lease)), codes.NotFound, "has been deleted")
	same(t, string(must(w.bundle(lease.Token, lease.Task.Bundle))(t)), "t0")
}

func TestBadDerivationsAreRefusedAndLeaveNoRun(t *testing.T) {
	c := newCluster(t, 1)
	parent := c.submit(sweepOf("s", 2, 1, "a"), "").Run
	w := c.worker("w")
	w.end(finished, w.take(2)[0])
	const invalid, notFound, tooEarly = codes.InvalidArgument, codes.NotFound, codes.FailedPrecondition
	for _, bad := range []struct {
		code    codes.Code
		message string
		isFork  bool
		spoil   func(*pb.Sweep)
	}{
		{invalid, "a replay or a fork, and", false, func(s *pb.Sweep) { s.Derivation.Kind = 0 }},
		{tooEarly, "newer version", false, func(s *pb.Sweep) { s.Derivation.Kind = 99 }},
		{invalid, "scratch run", false, func(s *pb.Sweep) { s.Scratch = false }},
		{invalid, "name its parent", false, func(s *pb.Sweep) { s.Derivation.Run = "" }},
		{notFound, `"gone"`, false, func(s *pb.Sweep) { s.Derivation.Run = "gone" }},
		{invalid, "is a guard", false, func(s *pb.Sweep) { s.Agents[0].Kind = pb.AgentKind_AGENT_KIND_GUARD }},
		{invalid, "those are for a fork", false, func(s *pb.Sweep) { s.Derivation.Say = "Stop." }},
		{notFound, `no agent "b"`, false, func(s *pb.Sweep) { s.Agents[0].Name = "b" }},
		{tooEarly, "no valid attempt", false, func(s *pb.Sweep) { s.Tasks = s.Tasks[1:] }},
		{invalid, "must name the attempt", true, func(s *pb.Sweep) { s.Derivation.Attempt = nil }},
		{invalid, "one agent and one task", true, func(s *pb.Sweep) { s.Tasks = sweepOf("", 2, 1).Tasks }},
		{invalid, "the limit is 16 KiB", true, func(s *pb.Sweep) { s.Derivation.Say = strings.Repeat("x", 16<<10+1) }},
		{notFound, "no repeat 1", true, func(s *pb.Sweep) { s.Derivation.Attempt.Repeat = 1 }},
		{tooEarly, "still running", true, func(s *pb.Sweep) { s.Derivation.Attempt.Task = "t1" }},
	} {
		sweep := replayOf(parent, sweepOf("s", 2, 1, "a"))
		if bad.isFork {
			sweep = forkOf(parent, 1)
		}
		bad.spoil(sweep)
		refused(t, errorOf(c.Runs.Submit(t.Context(), &pb.SubmitRequest{Sweep: sweep})), bad.code, bad.message)
	}
	refused(t, errorOf(c.Runs.Submit(t.Context(), &pb.SubmitRequest{Sweep: forkOf(parent, 1), Extend: parent})), invalid, "cannot extend")
	same(t, len(must(c.Runs.ListRuns(t.Context(), &pb.ListRunsRequest{}))(t).Runs), 1)
}

func TestNothingIsRecordedResumedOrDerivedBelowTheLevel(t *testing.T) {
	t.Parallel()
	c, _ := mixedCluster(t)
	fork := &pb.SubmitRequest{Sweep: forkOf("stored", 1)}
	refused(t, errorOf(c.Runs.Submit(t.Context(), fork)), codes.FailedPrecondition, "feature level 2")

	w := c.worker("w")
	w.info.Run = c.submit(sweepOf("s", 1, 1, "a"), "").Run
	lease := w.takeOne()
	same(t, lease.RecordReplies, false)
	w.endAfter(lease, interrupted, "one")
	same(t, nameOf(w.takeOne().Attempt), "a/t0/1")
}

func TestAdminReadsBackOnlyTheBundlesOfARun(t *testing.T) {
	c := newCluster(t, 1)
	large := []byte(strings.Repeat("task", trajectory.MaxChunk/2))
	sweep := sweepOf("s", 1, 1, "a")
	sweep.Tasks[0].Bundle = bundle.Address(large)
	must(c.Submit(t.Context(), sweep, map[string][]byte{bundle.Address(large): large}, ""))(t)
	other := sweepOf("other", 1, 1, "a")
	c.submit(other, "")

	conn := must(dial.Leader(c.addresses(), c.credentials(creds.Admin)))(t)
	defer conn.Close()
	open := func(address string) pb.BundleService_ReadBundleClient {
		return must(pb.NewBundleServiceClient(conn).ReadBundle(t.Context(), &pb.ReadBundleRequest{Run: "s", Address: address}))(t)
	}
	var data []byte
	stream := open(bundle.Address(large))
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		data = append(data, piece.Data...)
	}
	same(t, bundle.Address(data), bundle.Address(large))
	for _, address := range []string{other.Tasks[0].Bundle, "not an address"} {
		refused(t, errorOf(open(address).Recv()), codes.NotFound, "has no bundle")
	}
}
