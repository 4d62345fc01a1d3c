package attempt

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestClockCountsOnlyTheAgentsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rang atomic.Bool
		c := newClock(10*time.Second, 0, func(error) { rang.Store(true) })
		time.Sleep(time.Hour)
		c.start()
		time.Sleep(3 * time.Second)
		outer, inner := c.pause(), c.pause()
		inner(0)
		time.Sleep(time.Hour)
		outer(2 * time.Second)
		time.Sleep(4 * time.Second)
		if rang.Load() {
			t.Fatal("it rang after 9 s")
		}
		time.Sleep(2 * time.Second)
		used := c.stop()
		if !rang.Load() || used != 11*time.Second {
			t.Fatalf("rang %v after %v", rang.Load(), used)
		}
	})
}

func TestEachTurnHasItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rang atomic.Bool
		c := newClock(time.Hour, time.Minute, func(end error) { rang.Store(end.Error() == "a turn took longer than 1m0s") })
		c.start()
		for range 3 {
			c.beginTurn()
			time.Sleep(59 * time.Second)
		}
		if rang.Load() {
			t.Fatal("it rang within a turn's time")
		}
		time.Sleep(2 * time.Second)
		if !rang.Load() {
			t.Fatal("it did not ring for the turn")
		}
		c.stop()
	})
}

func TestClockLeavesOutASuspension(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rang atomic.Bool
		var skipped atomic.Int64
		c := newClock(10*time.Second, 0, func(error) { rang.Store(true) })
		c.now = func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
		c.start()
		skipped.Add(int64(time.Hour))
		time.Sleep(3 * time.Second)

		// The second suspension falls in a model call, whose length is charged afterwards.
		resume := c.pause()
		skipped.Add(int64(time.Minute))
		time.Sleep(2 * time.Second)
		resume(time.Minute + 2*time.Second)

		used := c.stop()
		if rang.Load() || used < 4*time.Second || used > 5*time.Second || c.longestSuspension() < time.Hour {
			t.Fatalf("rang %v after %v, with a suspension of %v", rang.Load(), used, c.longestSuspension())
		}
	})
}
