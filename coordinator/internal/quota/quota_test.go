package quota

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can still override it.
	m.Run()
}

// fleet is a model of workers that obey their last grant.
type fleet struct {
	ledger           *Ledger
	now              time.Time
	limit, perMinute uint32
	run              Run
	workers          []*worker
}

type worker struct {
	name                   string
	want, inFlight, share  uint32
	succeeded, throttled   uint32
	rate                   float64
	spent, reported, until float64
}

func newFleet(workers int) *fleet {
	f := &fleet{now: time.Unix(1e9, 0)}
	f.ledger = New(f.now, nil)
	for i := range workers {
		f.workers = append(f.workers, &worker{name: fmt.Sprint("w", i)})
	}
	return f
}

func (f *fleet) send(w *worker) *pb.QuotaGrant {
	f.run.SpentUSD += w.spent - w.reported
	w.reported = w.spent
	use := &pb.QuotaUse{
		Pools: []*pb.PoolUse{{
			Pool: "p", MaxConcurrent: f.limit, RequestsPerMinute: f.perMinute,
			HeldConcurrent: max(w.share, w.inFlight), HeldPerMinute: w.rate,
			Demand: max(w.want, w.inFlight), PeakInFlight: w.inFlight, Succeeded: w.succeeded, Throttled: w.throttled,
		}},
		Runs: []*pb.RunUse{{Run: "r", SpentUsd: w.spent, HeldUsd: w.until}},
	}
	w.succeeded, w.throttled = 0, 0
	return f.ledger.Exchange(f.now, w.name, use, Facts{Run: func(string) Run { return f.run }})
}

func (f *fleet) beat(w *worker) *pb.QuotaGrant {
	grant := f.send(w)
	pool := grant.GetPools()[0]
	w.share, w.rate, w.until = pool.GetConcurrent(), pool.GetPerMinute(), grant.GetRuns()[0].GetUntilUsd()
	if pool.Concurrent == nil {
		w.share = w.want
	}
	return grant
}

// step lets a tenth of a second pass, in which every call ends and every worker reports and starts what it may.
func (f *fleet) step() (inFlight uint32) {
	f.now = f.now.Add(100 * time.Millisecond)
	for _, w := range f.workers {
		f.beat(w)
		w.inFlight = min(w.want, w.share)
		inFlight += w.inFlight
	}
	return inFlight
}

func (f *fleet) elect() {
	var holders []string
	for _, w := range f.workers {
		holders = append(holders, w.name)
	}
	f.ledger = New(f.now, holders)
}

func TestLimitsHoldThroughLostAnswersAndElections(t *testing.T) {
	const price = 0.25
	rapid.Check(t, func(t *rapid.T) {
		f := newFleet(rapid.IntRange(1, 6).Draw(t, "workers"))
		f.limit, f.perMinute = rapid.Uint32Range(1, 8).Draw(t, "limit"), rapid.Uint32Range(1, 600).Draw(t, "rate")
		f.run.BudgetUSD = 3
		for range 300 {
			w := rapid.SampledFrom(f.workers).Draw(t, "worker")
			f.now = f.now.Add(20 * time.Millisecond)
			action := rapid.IntRange(0, 30).Draw(t, "action")
			switch {
			case action < 10:
				f.beat(w)
			case action < 18:
				for w.inFlight < w.share && w.spent < w.until {
					w.inFlight++
				}
			case action < 24 && w.inFlight > 0:
				w.inFlight--
				w.spent += price
			case action < 27:
				w.want = rapid.Uint32Range(0, 10).Draw(t, "want")
			case action < 30:
				f.send(w)
			default:
				f.elect()
			}
			var permits uint32
			var rate, spent float64
			for _, w := range f.workers {
				permits, rate, spent = permits+max(w.inFlight, w.share), rate+w.rate, spent+w.spent
			}
			if permits > f.limit || rate > float64(f.perMinute) {
				t.Fatalf("%d permits and %.1f a minute are out; the limits are %d and %d", permits, rate, f.limit, f.perMinute)
			}
			bound := f.run.BudgetUSD + price*float64(len(f.workers)*int(f.limit))
			if spent > bound {
				t.Fatalf("spent $%.2f; the bound is $%.2f", spent, bound)
			}
		}
	})
}

func TestPermitsCirculateAmongMoreWorkersThanPermits(t *testing.T) {
	f := newFleet(10)
	f.limit = 2
	for _, w := range f.workers {
		w.want = 3
	}
	const steps = 3000
	served := map[string]uint32{}
	for range steps {
		f.step()
		for _, w := range f.workers {
			served[w.name] += w.inFlight
		}
	}
	for _, w := range f.workers {
		fair := uint32(steps * 2 / 10)
		if served[w.name] < fair*3/4 {
			t.Errorf("%s held a permit for %d steps; its fair part is %d", w.name, served[w.name], fair)
		}
	}
}

func TestSharesFollowDemand(t *testing.T) {
	f := newFleet(3)
	f.limit, f.perMinute = 20, 6000
	f.workers[0].want, f.workers[1].want = 30, 10
	for range 10 {
		f.step()
	}
	a, b, c := f.workers[0], f.workers[1], f.workers[2]
	if a.share != 15 || b.share != 5 || c.share != 0 || a.rate < 4400 || b.rate < 1400 {
		t.Errorf("shares are %+v, %+v and %+v", a, b, c)
	}
	f.ledger.Forget("w0")
	f.beat(f.workers[1])
	if f.workers[1].share < 10 {
		t.Errorf("a lost worker's permits were not passed on: %+v", f.workers[1])
	}
}

func TestTheFleetFindsAProvidersLimitAndRecovers(t *testing.T) {
	f := newFleet(2)
	f.workers[0].want, f.workers[1].want = 16, 16
	play := func(allowed uint32, steps int) (succeeded, refused uint32) {
		for range steps {
			f.step()
			room := allowed
			for _, w := range f.workers {
				w.succeeded = min(w.inFlight, room)
				w.throttled, room = w.inFlight-w.succeeded, room-w.succeeded
				succeeded, refused = succeeded+w.succeeded, refused+w.throttled
			}
		}
		return succeeded, refused
	}
	play(4, 30)
	succeeded, refused := play(4, 1000)
	if succeeded < 3200 || refused > succeeded/20 {
		t.Errorf("%d of a possible 4000 calls succeeded, and %d were refused", succeeded, refused)
	}
	play(100, 600)
	got := f.step()
	if got != 32 || f.beat(f.workers[0]).GetPools()[0].Concurrent != nil {
		t.Errorf("a minute after the refusals ended, %d of 32 calls are in flight, or a limit remains", got)
	}
}

func TestRefusalsSlowTheRate(t *testing.T) {
	f := newFleet(1)
	f.perMinute = 600
	w := f.workers[0]
	w.want, w.inFlight, w.throttled = 4, 4, 4
	f.beat(w)
	if w.rate > 300 {
		t.Errorf("the rate is %.0f after refusals", w.rate)
	}
	for range 300 {
		w.succeeded = 1
		f.step()
	}
	if w.rate < 590 {
		t.Errorf("the rate recovered only to %.0f", w.rate)
	}
}

func TestRetryAfterPausesEveryWorker(t *testing.T) {
	f := newFleet(1)
	f.ledger.Exchange(f.now, "other", &pb.QuotaUse{Pools: []*pb.PoolUse{{Pool: "p", RetryAfter: durationpb.New(5 * time.Second)}}}, Facts{})
	f.now = f.now.Add(2 * time.Second)
	got := f.beat(f.workers[0]).GetPools()[0].GetPause().AsDuration()
	if got != 3*time.Second {
		t.Errorf("pause = %v", got)
	}
}

func TestTheWholeBudgetIsSpentAndCanBeRaised(t *testing.T) {
	f := newFleet(4)
	for _, budget := range []float64{1, 2} {
		f.run.BudgetUSD = budget
		for range 100 {
			f.step()
			for _, w := range f.workers {
				for w.spent < w.until {
					w.spent += 0.01
				}
			}
		}
		exhausted := f.beat(f.workers[0]).GetRuns()[0].GetExhausted()
		spent := f.run.SpentUSD
		if !exhausted || spent < budget || spent > budget+0.041 {
			t.Errorf("spent $%.3f of $%.0f; exhausted is %v", spent, budget, exhausted)
		}
	}
}

func TestANewLeaderStopsWaitingForASilentWorker(t *testing.T) {
	f := newFleet(2)
	f.limit, f.workers[0].want = 4, 4
	f.elect()
	f.beat(f.workers[0])
	if f.workers[0].share != 0 {
		t.Error("a share grew before every holder had reported")
	}
	f.now = f.now.Add(warmUp)
	f.beat(f.workers[0])
	if f.workers[0].share != 4 {
		t.Errorf("share = %d after the warm-up", f.workers[0].share)
	}
}

func TestTheFleetProbesSeldomAndNeverStops(t *testing.T) {
	f := newFleet(50)
	facts := Facts{Down: []*pb.Probe{{Run: "r", Model: &pb.Model{Name: "m"}}}}
	probes := 0
	for range 600 {
		f.now = f.now.Add(time.Second)
		for _, w := range f.workers {
			probes += len(f.ledger.Exchange(f.now, w.name, nil, facts).GetProbes())
		}
	}
	if probes < 20 || probes > 30 {
		t.Errorf("%d probes in ten minutes", probes)
	}
}

func TestWorkersTakeTurnsToProbe(t *testing.T) {
	f := newFleet(3)
	facts := Facts{Down: []*pb.Probe{{Run: "r", Model: &pb.Model{Name: "m"}}}}
	probesIn := func(seconds int, workers ...int) map[int]int {
		probes := map[int]int{}
		for range seconds {
			f.now = f.now.Add(time.Second)
			for _, i := range workers {
				probes[i] += len(f.ledger.Exchange(f.now, f.workers[i].name, nil, facts).GetProbes())
			}
		}
		return probes
	}
	probes := probesIn(8, 0, 1, 2)
	if probes[0] != 1 || probes[1] != 1 || probes[2] != 1 {
		t.Errorf("the first probes went to %v", probes)
	}
	probes = probesIn(600, 2)
	if probes[2] < 20 {
		t.Errorf("once the others had fallen silent, the last worker sent %d probes in ten minutes", probes[2])
	}
}
