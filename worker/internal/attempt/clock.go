package attempt

import (
	"sync"
	"time"
)

const (
	// The clock reads the time at least this often from its start until it is stopped.
	clockTick = 250 * time.Millisecond
	// A reading that is later than this shows that the process was suspended, or starved by its host.
	clockLateness = time.Second
)

// clock measures the time that is the agent's own, and rings when it is used up. It starts stopped.
type clock struct {
	ring func(turnOnly bool)
	now  func() time.Time

	mu      sync.Mutex
	limit   time.Duration
	turnEnd time.Duration // The reading at which this turn is over; zero for never.
	used    time.Duration // Up to `since` while running.
	since   time.Time
	pauses  int
	ticking bool
	timer   *time.Timer
	// suspended is all the time in which the process did not run, and longest is the longest stretch of it.
	suspended, longest time.Duration
}

func newClock(limit time.Duration, ring func(turnOnly bool)) *clock {
	return &clock{limit: limit, ring: ring, now: time.Now, pauses: 1}
}

func (c *clock) start() {
	c.adjust(func() {
		c.pauses--
		c.ticking = true
	})
}

// pause stops the clock until every pause has been resumed. The charge is time in the pause that counts after all,
// less any for which the process was suspended.
func (c *clock) pause() (resume func(charge time.Duration)) {
	var suspendedBefore time.Duration
	c.adjust(func() {
		c.pauses++
		suspendedBefore = c.suspended
	})
	return func(charge time.Duration) {
		c.adjust(func() {
			c.pauses--
			c.used += max(0, charge-(c.suspended-suspendedBefore))
		})
	}
}

func (c *clock) beginTurn(limit time.Duration) {
	if limit > 0 {
		c.adjust(func() { c.turnEnd = c.used + limit })
	}
}

// stop ends the measurement for good and returns it.
func (c *clock) stop() (used time.Duration) {
	c.adjust(func() {
		c.pauses++
		c.ticking = false
		used = c.used
	})
	return used
}

func (c *clock) longestSuspension() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.longest
}

// adjust brings `used` up to date, applies a change, then rings or sets the timer.
func (c *clock) adjust(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	elapsed := now.Sub(c.since)
	switch {
	case c.ticking && elapsed > clockLateness:
		c.suspended += elapsed
		c.longest = max(c.longest, elapsed)
	case c.pauses == 0:
		c.used += elapsed
	}
	c.since = now
	change()

	if c.timer != nil {
		c.timer.Stop()
	}
	end := c.limit
	if c.turnEnd > 0 {
		end = min(end, c.turnEnd)
	}
	next := clockTick
	if c.used >= end {
		c.ring(end < c.limit)
	} else if c.pauses == 0 {
		next = min(next, end-c.used)
	}
	if c.ticking {
		c.timer = time.AfterFunc(next, func() { c.adjust(func() {}) })
	}
}
