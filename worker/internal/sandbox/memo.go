package sandbox

import (
	"context"
	"maps"
	"sync"
	"time"
)

// rememberFailure spares a registry one request for every attempt of a task whose image is missing.
const rememberFailure = 5 * time.Second

// A memo does slow work once for all who ask for it.
type memo struct {
	mu      sync.Mutex
	entries map[string]*memoEntry
}

type memoEntry struct {
	done    chan struct{}
	value   string
	err     error
	expires time.Time // zero until done
}

// get returns the result of work, which is kept for as long as keep says. The work runs under the engine's context,
// so a caller that gives up does not fail the others.
func (m *memo) get(ctx context.Context, e *Engine, key string, keep time.Duration, work func(context.Context) (string, error)) (string, error) {
	m.mu.Lock()
	entry := m.entries[key]
	if entry == nil || entry.expired() {
		entry = &memoEntry{done: make(chan struct{})}
		if err := e.background(func() { m.fill(e.ctx, entry, keep, work) }); err != nil {
			m.mu.Unlock()
			return "", err
		}
		if m.entries == nil {
			m.entries = map[string]*memoEntry{}
		}
		m.entries[key] = entry
	}
	m.mu.Unlock()
	select {
	case <-entry.done:
		return entry.value, entry.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (m *memo) fill(ctx context.Context, entry *memoEntry, keep time.Duration, work func(context.Context) (string, error)) {
	value, err := work(ctx)
	if err != nil {
		keep = min(keep, rememberFailure)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	entry.value = value
	entry.err = err
	entry.expires = time.Now().Add(keep)
	close(entry.done)
}

func (entry *memoEntry) expired() bool {
	return !entry.expires.IsZero() && time.Now().After(entry.expires)
}

// forget drops a result that has turned out to be stale.
func (m *memo) forget(value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ string, entry *memoEntry) bool { return entry.value == value })
}
