// Package wait has the small waits that background loops are made of. Each one ends early when its context does.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d. It returns false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool { return For(ctx, time.After(d)) }

// For waits to receive from c. It returns false if ctx has ended.
func For[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Signal wakes the one loop that receives from it. Notifications that arrive while the loop is busy count as one.
type Signal chan struct{}

func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
