package throttle

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// caller is a call in the background. Its fields can be read after synctest.Wait.
type caller struct {
	release func(Result)
	err     error
}

func start(ctx context.Context, th *Throttle, run string, m *pb.Model) *caller {
	c := &caller{}
	go func() { c.release, c.err = th.Acquire(ctx, run, m) }()
	synctest.Wait()
	return c
}

func (c *caller) started() bool {
	synctest.Wait()
	return c.release != nil
}

// grant answers one report with the same shares for whatever it lists.
func grant(th *Throttle, pool *pb.PoolShare, run *pb.RunShare) (report *pb.QuotaUse) {
	_ = th.Exchange(func(use *pb.QuotaUse) (*pb.QuotaGrant, error) {
		report = use
		g := &pb.QuotaGrant{}
		for _, p := range use.GetPools() {
			share := &pb.PoolShare{Pool: p.GetPool()}
			proto.Merge(share, pool)
			g.Pools = append(g.Pools, share)
		}
		for _, r := range use.GetRuns() {
			share := &pb.RunShare{Run: r.GetRun()}
			proto.Merge(share, run)
			g.Runs = append(g.Runs, share)
		}
		return g, nil
	})
	synctest.Wait()
	return report
}

func leaderless(th *Throttle) {
	_ = th.Exchange(func(*pb.QuotaUse) (*pb.QuotaGrant, error) { return nil, errors.New("no leader") })
}

func TestRunsOnOneProviderShareItsLimitInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := NewLocal()
		a := &pb.Model{Name: "a", BaseUrls: []string{"http://127.0.0.1:1/v1"}, MaxConcurrent: 1}
		b := &pb.Model{Name: "b", BaseUrls: []string{"http://127.0.0.1:1/v1/"}, MaxConcurrent: 5}
		ctx, giveUp := context.WithCancel(t.Context())
		first, quitter := start(t.Context(), th, "r1", a), start(ctx, th, "r1", a)
		second, third := start(t.Context(), th, "r2", b), start(t.Context(), th, "r1", a)
		if !first.started() || second.started() || !start(t.Context(), th, "r1", &pb.Model{Model: "other"}).started() {
			t.Fatal("the limit should bind this provider's calls, and no others")
		}
		giveUp()
		synctest.Wait()
		first.release(Result{OK: true})
		if !second.started() || third.started() || !errors.Is(quitter.err, context.Canceled) {
			t.Errorf("the permit did not go to the oldest call that still waited (%v)", quitter.err)
		}
	})
}

func TestCallsArePacedAndHonourRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, m := NewLocal(), &pb.Model{RequestsPerMinute: 120}
		call := func(r Result) {
			release, err := th.Acquire(t.Context(), "r", m)
			if err != nil {
				t.Fatal(err)
			}
			release(r)
		}
		began := time.Now()
		for range 120 {
			call(Result{OK: true})
		}
		call(Result{Throttled: true, RetryAfter: 30 * time.Second})
		call(Result{OK: true})
		took := time.Since(began).Round(time.Second)
		if took != 90*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestAWorkerKeepsToItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, m := NewShared(), &pb.Model{MaxConcurrent: 8}
		a, b, c := start(t.Context(), th, "r", m), start(t.Context(), th, "r", m), start(t.Context(), th, "r", m)
		if a.started() || len(th.Urgent()) == 0 {
			t.Fatal("a limited call should ask for a grant and wait")
		}
		use := grant(th, &pb.PoolShare{Concurrent: proto.Uint32(2)}, nil)
		if use.GetPools()[0].GetDemand() != 3 || !b.started() || c.started() {
			t.Fatalf("want two of three calls started, after the report %v", use)
		}
		grant(th, &pb.PoolShare{Concurrent: proto.Uint32(1)}, nil)
		paused := &pb.PoolShare{Concurrent: proto.Uint32(1), Pause: durationpb.New(time.Minute)}
		use = grant(th, paused, nil)
		if use.GetPools()[0].GetHeldConcurrent() != 2 {
			t.Errorf("calls in flight beyond a lowered share must be reported: %v", use)
		}
		a.release(Result{})
		b.release(Result{})
		if c.started() {
			t.Error("a call started during the fleet's pause")
		}
		leaderless(th)
		time.Sleep(time.Minute)
		if !c.started() {
			t.Error("the last share should stay in force without a leader")
		}
	})
}

func TestWithoutALeaderTheBudgetShareIsUsedAndThenCallsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, m := NewShared(), &pb.Model{Price: &pb.Price{Input: 1}}
		defer th.Join("r", []*pb.Model{m})()
		grant(th, nil, &pb.RunShare{UntilUsd: proto.Float64(2)})
		for range 2 {
			leaderless(th)
			start(t.Context(), th, "r", m).release(Result{USD: 1})
		}
		c := start(t.Context(), th, "r", m)
		time.Sleep(time.Hour)
		leaderless(th)
		if c.started() || c.err != nil {
			t.Fatalf("the call should wait (%v)", c.err)
		}
		use := grant(th, nil, &pb.RunShare{UntilUsd: proto.Float64(3)})
		spends := use.GetNews().GetSpends()
		if !c.started() || len(spends) != 1 || spends[0].GetUsd() != 2 {
			t.Errorf("want the call started and $2 reported: %v", use)
		}
		use = grant(th, nil, nil)
		if use.GetNews() != nil {
			t.Errorf("acknowledged news was sent again: %v", use)
		}
	})
}

func TestASpentBudgetFreesTheSlotInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, spent := NewShared(), &pb.RunShare{UntilUsd: proto.Float64(0), Exhausted: true}
		c := start(t.Context(), th, "r", &pb.Model{Price: &pb.Price{}})
		grant(th, nil, spent)
		if c.started() || c.err != nil {
			t.Fatalf("the call should wait for the budget to be raised (%v)", c.err)
		}
		time.Sleep(budgetTimeout + time.Second)
		grant(th, nil, spent)
		if !errors.Is(c.err, errBudgetSpent) {
			t.Errorf("err = %v", c.err)
		}
	})
}

func TestFaultsAndRecoveriesAreSentUntilTheyAreHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := NewShared()
		th.Hold(t.Context(), "r", &pb.ModelHold{Model: "m", Kind: pb.HoldKind_HOLD_KIND_NO_CREDIT})
		th.Recovered("r", "other")
		leaderless(th)
		news := grant(th, nil, nil).GetNews()
		if len(news.GetFaults()) != 1 || len(news.GetRecoveries()) != 1 {
			t.Errorf("the news was not sent again: %v", news)
		}
		news = grant(th, nil, nil).GetNews()
		if news != nil {
			t.Errorf("the news was sent after it was heard: %v", news)
		}
	})
}
