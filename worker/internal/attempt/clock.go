package attempt

import (
	"sync"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

const (
	clockTick = 250 * time.Millisecond
	// If two readings are more than suspensionGap apart, the process was suspended or starved by its host.
	suspensionGap = time.Second
)

// clock measures the time that is the agent's own, and enforces the limits on it. A new clock is not running.
type clock struct {
	limit time.Duration
	// turnLimit is zero if turns have no limit of their own.
	turnLimit time.Duration
	// onLimit is called, perhaps more than once, when a limit has been reached.
	onLimit func(end error)
	now     func() time.Time

	mu sync.Mutex
	// used is the agent's time up to lastReading.
	used        time.Duration
	lastReading time.Time
	// turnEnd is the value of used at which the current turn is over, or zero if the turn has no limit.
	turnEnd time.Duration
	// stepEnd is the value of used at which onStepLimit is called. onStepLimit is nil if no step has a limit.
	stepEnd     time.Duration
	onStepLimit func()
	// Time counts as used only while pauses is zero.
	pauses int
	// ticking is set between start and stop, even during a pause.
	ticking bool
	timer   *time.Timer
	// suspended is all the time in which the process did not run, and longest is the longest stretch of that time.
	suspended time.Duration
	longest   time.Duration
}

func newClock(limit, turnLimit time.Duration, onLimit func(end error)) *clock {
	return &clock{limit: limit, turnLimit: turnLimit, onLimit: onLimit, now: time.Now, pauses: 1}
}

func (c *clock) start() {
	c.update(func() {
		c.pauses--
		c.ticking = true
	})
}

// pause stops the clock until every pause has been resumed. The charge given to resume is the part of the pause that is
// the agent's time after all. Any time for which the process was suspended is taken off the charge.
func (c *clock) pause() (resume func(charge time.Duration)) {
	var suspendedBefore time.Duration
	c.update(func() {
		c.pauses++
		suspendedBefore = c.suspended
	})
	return func(charge time.Duration) {
		c.update(func() {
			c.pauses--
			suspendedInPause := c.suspended - suspendedBefore
			c.used += max(0, charge-suspendedInPause)
		})
	}
}

func (c *clock) read() time.Duration {
	var used time.Duration
	c.update(func() { used = c.used })
	return used
}

// set moves the clock to a recorded reading, so that the time which a rebuild takes is not charged twice.
func (c *clock) set(used time.Duration) {
	c.update(func() { c.used = used })
}

func (c *clock) beginTurn() {
	if c.turnLimit > 0 {
		c.update(func() { c.turnEnd = c.used + c.turnLimit })
	}
}

// limitStep calls onLimit, perhaps more than once, when the agent has used the given time from now. Zero lifts the limit.
func (c *clock) limitStep(limit time.Duration, onLimit func()) {
	c.update(func() {
		c.stepEnd = c.used + limit
		c.onStepLimit = nil
		if limit > 0 {
			c.onStepLimit = onLimit
		}
	})
}

// stop ends the measurement for good, and returns the time used.
func (c *clock) stop() time.Duration {
	var used time.Duration
	c.update(func() {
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

func (c *clock) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	elapsed := now.Sub(c.lastReading)
	switch {
	case c.ticking && elapsed > suspensionGap:
		c.suspended += elapsed
		c.longest = max(c.longest, elapsed)
	case c.pauses == 0:
		c.used += elapsed
	}
	c.lastReading = now
	change()
	c.enforceLimits()
}

// enforceLimits reports a limit that has been reached, and sets the timer for the next reading.
func (c *clock) enforceLimits() {
	if c.timer != nil {
		c.timer.Stop()
	}
	end := c.limit
	if c.turnEnd > 0 {
		end = min(end, c.turnEnd)
	}
	next := clockTick
	switch {
	case c.used >= end && end < c.limit:
		c.onLimit(ending.New(pb.Cause_CAUSE_TIME_LIMIT, "a turn took longer than %s", c.turnLimit))
	case c.used >= end:
		c.onLimit(ending.New(pb.Cause_CAUSE_TIME_LIMIT, "the attempt took longer than %s", c.limit))
	case c.onStepLimit != nil && c.used >= c.stepEnd:
		c.onStepLimit()
	case c.pauses == 0:
		next = min(next, end-c.used)
	}
	if c.ticking {
		c.timer = time.AfterFunc(next, func() { c.update(func() {}) })
	}
}
