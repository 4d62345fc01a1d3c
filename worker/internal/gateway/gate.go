package gateway

import (
	"context"
	"sync"
)

// gate admits calls until it is shut. Shutting the gate cancels ctx, and through it the calls that are inside.
type gate struct {
	ctx    context.Context
	cancel context.CancelFunc
	// mu keeps a call from entering while the gate is being shut, so that wait misses none.
	mu     sync.Mutex
	inside sync.WaitGroup
}

func newGate() *gate {
	ctx, cancel := context.WithCancel(context.Background())
	return &gate{ctx: ctx, cancel: cancel}
}

// enter reports whether the gate is open. If so, the caller must call leave when its work is over.
func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.inside.Add(1)
	return true
}

func (g *gate) leave() { g.inside.Done() }

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
}

// wait returns when a shut gate is empty.
func (g *gate) wait() { g.inside.Wait() }
