// Package taskcache keeps recently used tasks, so that a bundle is fetched and unpacked once for many attempts. Large
// files are kept on disk, as package taskfile describes.
package taskcache

import (
	"container/list"
	"context"
	"io"
	"sync"

	"github.com/gauntlet-grid/gauntlet/internal/lib/spill"
	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Cache is safe for concurrent use.
type Cache struct {
	dir      string
	capacity int64

	mu      sync.Mutex
	entries map[string]*entry
	// recent has the loaded entries, the last used first, and size is the sum of their sizes.
	recent list.List
	size   int64
}

type entry struct {
	address string
	// loaded is closed when loading has ended. If loading failed, task is nil.
	loaded chan struct{}
	task   *pb.Task
	store  *taskfile.Store
	size   int64
	// users counts the callers that have the task or wait for it. An entry that has users is never evicted.
	users   int
	element *list.Element
}

// New returns a cache that keeps large files in the folder dir. It keeps the tasks that are in use and the latest one, and
// other tasks as far as all of them together take at most capacity bytes of memory and disk.
func New(dir string, capacity int64) *Cache {
	return &Cache{dir: dir, capacity: capacity, entries: map[string]*entry{}}
}

// Get returns the task at address, which callers share and must not change. Unless Get fails, the caller must call
// release once, when it has finished with the task's files.
//
// If the task is not cached, fetch must write its bundle. One caller fetches while the others wait. If that caller fails,
// perhaps for a reason of its own such as a lost lease, the next one tries.
func (c *Cache) Get(ctx context.Context, address string, fetch func(io.Writer) error) (task *pb.Task, release func(), err error) {
	for {
		e, isNew := c.acquire(address)
		if isNew {
			err = c.load(e, fetch)
		} else {
			err = e.wait(ctx)
		}
		if err == nil && e.task != nil {
			return e.task, func() { c.release(e) }, nil
		}
		c.release(e)
		if err != nil {
			return nil, nil, err
		}
	}
}

func (e *entry) wait(ctx context.Context) error {
	select {
	case <-e.loaded:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// acquire adds a user to the entry for address. If the entry is new, the caller must load it.
func (c *Cache) acquire(address string) (e *entry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, found := c.entries[address]
	if !found {
		e = &entry{address: address, loaded: make(chan struct{})}
		c.entries[address] = e
	}
	if e.element != nil {
		c.recent.MoveToFront(e.element)
	}
	e.users++
	return e, !found
}

func (c *Cache) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.users--
	c.evict()
}

func (c *Cache) load(e *entry, fetch func(io.Writer) error) error {
	defer close(e.loaded)
	store := taskfile.NewStore(c.dir)
	task, err := c.download(e.address, fetch, store)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		store.Close()
		delete(c.entries, e.address)
		return err
	}
	e.task = task
	e.store = store
	e.size = taskfile.Size(task)
	e.element = c.recent.PushFront(e)
	c.size += e.size
	c.evict()
	return nil
}

func (c *Cache) download(address string, fetch func(io.Writer) error, store *taskfile.Store) (*pb.Task, error) {
	buffer := spill.Buffer{Dir: c.dir}
	defer buffer.Close()
	packed, err := buffer.Append(fetch)
	if err != nil {
		return nil, err
	}
	return taskfile.Unpack(address, packed, store)
}

// evict removes unused entries, the oldest first, until the cache is within its capacity. The caller holds c.mu.
func (c *Cache) evict() {
	element := c.recent.Back()
	for c.size > c.capacity && element != c.recent.Front() {
		e := element.Value.(*entry)
		element = element.Prev()
		if e.users == 0 {
			c.recent.Remove(e.element)
			delete(c.entries, e.address)
			c.size -= e.size
			e.store.Close()
		}
	}
}
