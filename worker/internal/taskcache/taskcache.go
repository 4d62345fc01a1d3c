// Package taskcache keeps recently used tasks in memory, so that a bundle is fetched and unpacked once for many attempts.
package taskcache

import (
	"container/list"
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

// Cache is safe for concurrent use.
type Cache struct {
	capacity int

	mu      sync.Mutex
	entries map[string]*entry
	// recent holds the loaded entries, the last used first.
	recent list.List
	size   int
}

type entry struct {
	address string
	loaded  chan struct{}
	task    *pb.Task
	size    int
	place   *list.Element
}

// New returns a cache that holds about capacity bytes, and always the latest task.
func New(capacity int) *Cache {
	return &Cache{capacity: capacity, entries: map[string]*entry{}}
}

// Get returns the task at address, which callers share and must not change. One caller fetches while the others wait.
// If it fails, perhaps for a reason of its own, the next one tries.
func (c *Cache) Get(ctx context.Context, address string, fetch func() ([]byte, error)) (*pb.Task, error) {
	for {
		e, mine := c.claim(address)
		if mine {
			return c.load(e, fetch)
		}
		select {
		case <-e.loaded:
			if e.task != nil {
				return e.task, nil
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Cache) claim(address string) (e *entry, mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e = c.entries[address]
	if e != nil {
		if e.place != nil {
			c.recent.MoveToFront(e.place)
		}
		return e, false
	}
	e = &entry{address: address, loaded: make(chan struct{})}
	c.entries[address] = e
	return e, true
}

func (c *Cache) load(e *entry, fetch func() ([]byte, error)) (*pb.Task, error) {
	defer close(e.loaded)
	data, err := fetch()
	if err == nil {
		e.task, err = bundle.Unpack(e.address, data)
		e.size = proto.Size(e.task)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		delete(c.entries, e.address)
		return nil, err
	}
	e.place = c.recent.PushFront(e)
	for c.size += e.size; c.size > c.capacity && c.recent.Len() > 1; {
		oldest := c.recent.Remove(c.recent.Back()).(*entry)
		delete(c.entries, oldest.address)
		c.size -= oldest.size
	}
	return e.task, nil
}
