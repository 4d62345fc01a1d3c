package leader

import (
	"math/rand/v2"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// lastCell simulates the end of a run, where one deferred cell is left and other cells have succeeded.
type lastCell struct {
	// down says whether the provider is down by itself at a time.
	down func(now time.Duration) bool
	// crashAfter is how long into each attempt the cell brings the provider down, or zero. It never finishes otherwise.
	crashAfter time.Duration
	// lag says how long it takes to notice that the provider is back.
	lag func() time.Duration
}

// blamedWithin runs the cell again and again, and reports whether it is given up in that time.
func (c lastCell) blamedWithin(limit time.Duration) bool {
	inv := newInvestigation(1)
	models := []*pb.Model{{Name: "m"}}
	for now := time.Duration(0); now < limit; {
		for c.down(now) {
			now += time.Second
		}
		now += c.lag()
		for ; inv.deferredRoom(0) == 0 && now < limit; now += time.Second {
			inv.advance(now, false)
			if inv.dueProbes(now) != nil && !c.down(now) {
				inv.probeAnswered("m")
			}
		}
		began := now
		for !c.down(now) && now < limit && (c.crashAfter == 0 || now-began < c.crashAfter) {
			now += time.Second
		}
		end := observation{metOutage: true, deferred: true, alone: true, runHasValid: true, took: now - began, models: models}
		if now < limit && inv.observe(end) {
			return true
		}
	}
	return false
}

func TestProviderThatFlapsByItselfGetsNoCellGivenUp(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		seconds := func(most int) time.Duration { return time.Duration(1+random.IntN(most)) * time.Second }
		up, outage := seconds(600), seconds(30)
		cell := lastCell{
			down: func(now time.Duration) bool { return now%(up+outage) >= up },
			lag:  func() time.Duration { return seconds(30) },
		}
		if cell.blamedWithin(4 * time.Hour) {
			t.Errorf("a provider that is up for %v and down for %v got a cell given up", up, outage)
		}
	}
}

func TestCellThatCrashesASteadyProviderIsGivenUp(t *testing.T) {
	for _, after := range []time.Duration{time.Second, time.Minute, 10 * time.Minute} {
		cell := lastCell{
			down:       func(time.Duration) bool { return false },
			crashAfter: after,
			lag:        func() time.Duration { return 5 * time.Second },
		}
		if !cell.blamedWithin(2*time.Minute + 25*after) {
			t.Errorf("a cell that crashes its provider after %v is still being tried", after)
		}
	}
}

func TestProviderThatFailsAtAllRealWorkGetsNoCellGivenUp(t *testing.T) {
	inv := newInvestigation(1)
	for i := range uint32(50) {
		inv.cooldown = nil
		inv.passedCooldown = maxCooldown
		if inv.observe(observation{cell: cellID{task: i % 2}, metOutage: true, deferred: true, alone: true, runHasValid: true}) {
			t.Fatalf("outage %d was blamed on one of two tasks, with none succeeding meanwhile", i+1)
		}
	}
}
