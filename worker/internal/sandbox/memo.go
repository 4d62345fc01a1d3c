package sandbox

import (
	"context"
	"maps"
	"sync"
	"time"
)

// failureTTL is how long a memo remembers an error. Without it, every attempt of a task whose image is missing would
// send the registry a request.
const failureTTL = 5 * time.Second

// A memo does slow work once for all the callers who ask for the same key, and remembers the result for a while.
type memo struct {
	host    *Host
	mu      sync.Mutex
	entries map[string]*memoEntry
}

type memoEntry struct {
	done    chan struct{}
	value   string
	err     error
	expires time.Time // zero until done is closed
}

type memoWork func(context.Context) (string, error)

func newMemo(host *Host) *memo {
	return &memo{host: host, entries: map[string]*memoEntry{}}
}

// get returns the result of work, and remembers it for ttl. The work runs under the host's context, so a caller that
// gives up does not fail the others.
func (m *memo) get(ctx context.Context, key string, ttl time.Duration, work memoWork) (string, error) {
	entry, err := m.findOrStart(key, ttl, work)
	if err != nil {
		return "", err
	}
	select {
	case <-entry.done:
		return entry.value, entry.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (m *memo) findOrStart(key string, ttl time.Duration, work memoWork) (*memoEntry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.entries[key]
	if entry != nil && (entry.expires.IsZero() || time.Now().Before(entry.expires)) {
		return entry, nil
	}
	entry = &memoEntry{done: make(chan struct{})}
	if err := m.host.runInBackground(func() { m.fill(entry, ttl, work) }); err != nil {
		return nil, err
	}
	m.entries[key] = entry
	return entry, nil
}

func (m *memo) fill(entry *memoEntry, ttl time.Duration, work memoWork) {
	value, err := work(m.host.ctx)
	if err != nil {
		ttl = min(ttl, failureTTL)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	entry.value = value
	entry.err = err
	entry.expires = time.Now().Add(ttl)
	close(entry.done)
}

// forget drops the entries that hold a value which may be stale.
func (m *memo) forget(value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ string, entry *memoEntry) bool { return entry.value == value })
}
