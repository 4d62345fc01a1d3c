package providers

import (
	"math"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestMaxConcurrentHoldsAcrossWorkersRunsAndARestart(t *testing.T) {
	f := newFleet(t, "builtin", 3, 4)
	f.behave(300*time.Millisecond, nil)
	first, second := f.submit(sweep{repeats: 3, model: "max_concurrent: 2"}), f.submit(sweep{repeats: 3, model: "max_concurrent: 2"})
	f.Eventually("calls flow", func() bool {
		_, calls := f.served()
		return len(calls) >= 6
	})
	f.Coordinators[0].Kill()
	f.Coordinators[0].Start()
	f.expectTrueScores(first)
	f.expectTrueScores(second)
	peak, _ := f.served()
	if peak != 2 {
		t.Errorf("%d calls were in flight at once, under a limit of 2", peak)
	}
}

func TestRequestsPerMinuteHoldsAcrossWorkers(t *testing.T) {
	const workers, perSecond = 2, 3
	f := newFleet(t, "builtin", workers, 4)
	began := time.Now()
	f.expectTrueScores(f.submit(sweep{repeats: 4, model: "requests_per_minute: 180"}))
	_, calls := f.served()
	for i, at := range calls {
		allowed := at.Sub(began).Seconds() * perSecond
		if float64(i) > allowed {
			t.Fatalf("call %d came after %v", i+1, at.Sub(began))
		}
	}
	t.Logf("%.2f calls a second, under a limit of %d", float64(len(calls)-1)/calls[len(calls)-1].Sub(calls[0]).Seconds(), perSecond)
}

func TestRetryAfterHoldsBackEveryWorker(t *testing.T) {
	const wait = 4 * time.Second
	f := newFleet(t, "builtin", 1, 2)
	var refused time.Time
	f.behave(0, func(request) *reply {
		if !refused.IsZero() {
			return nil
		}
		refused = time.Now()
		return &reply{Status: 429, RetryAfter: wait}
	})
	// With one permit, no other call can be on its way when the refusal comes.
	id := f.submit(sweep{repeats: 2, model: "max_concurrent: 1"})
	f.AddWorker("--key", keyVariable+"="+f.url)
	f.expectTrueScores(id)
	_, calls := f.served()
	if calls[0].Sub(refused) < wait {
		t.Errorf("the next call came %v after being told to wait %v", calls[0].Sub(refused), wait)
	}
}

// Each call costs a dollar.
const price = "price: {input: 500, output: 500}"

func TestTheBudgetPausesTheRunAndCanBeRaised(t *testing.T) {
	const budget, atOnce = 5, 4
	f := newFleet(t, "builtin", 2, atOnce/2)
	f.behave(50*time.Millisecond, nil)
	id := f.submit(sweep{repeats: 4, model: price, settings: "budget: {usd: 5}"})
	f.AwaitRun(id, "the run pauses", func(r *pb.Run) bool { return r.GetState() == pb.RunState_RUN_STATE_PAUSED })
	f.awaitQuiet()
	_, calls := f.served()
	if len(calls) < budget || len(calls) > budget+atOnce {
		t.Errorf("$%d was spent of a budget of $%d, with %d attempts at once", len(calls), budget, atOnce)
	}
	t.Logf("$%d spent of $%d", len(calls), budget)

	f.Must("resume", id, "--budget", "100")
	run := f.expectTrueScores(id)
	if run.GetInvalid() > 0 {
		t.Errorf("the pause cost %d attempts", run.GetInvalid())
	}
	f.AwaitRun(id, "every call is counted once", func(r *pb.Run) bool { return math.Abs(r.GetSpentUsd()-16) < 1e-6 })
}

func TestWithoutALeaderWorkersSpendTheirSharesAndWait(t *testing.T) {
	const budget, atOnce = 12, 2
	f := newFleet(t, "builtin", 0, 0)
	// The agents never finish, so only the budget can stop them.
	gate, calls := f.Gate(), 0
	f.url = f.Model(func(r request) reply {
		gate.Pass()
		f.mu.Lock()
		defer f.mu.Unlock()
		calls++
		endless := r.Shell("true")
		endless.Usage = answer(r).Usage
		return endless
	})
	for range atOnce {
		f.AddWorker("--slots", "1", "--key", keyVariable+"="+f.url)
	}
	spent := func() int {
		f.mu.Lock()
		defer f.mu.Unlock()
		return calls
	}
	id := f.submit(sweep{repeats: 1, model: price, settings: "budget: {usd: 12}"})
	gate.Await(atOnce)
	f.Coordinators[0].Kill()
	gate.Open()
	f.awaitQuiet()
	n := spent()
	if n <= atOnce || n > budget+atOnce {
		t.Errorf("$%d was spent without a leader, of a budget of $%d", n, budget)
	}
	t.Logf("$%d of $%d spent without a leader", spent(), budget)

	f.Coordinators[0].Start()
	f.AwaitRun(id, "the rest is spent", func(r *pb.Run) bool { return r.GetState() == pb.RunState_RUN_STATE_PAUSED })
	f.awaitQuiet()
	if spent() > budget+atOnce {
		t.Errorf("$%d was spent in all", spent())
	}
}

// awaitQuiet waits until every running attempt is waiting to make a call.
func (f *fleet) awaitQuiet() {
	f.Eventually("every attempt waits", func() bool {
		for _, w := range f.Workers {
			m := w.Metrics()
			if len(m) == 0 || m["gauntlet_worker_model_calls_waiting"] != m["gauntlet_worker_running"] {
				return false
			}
		}
		return true
	})
}
