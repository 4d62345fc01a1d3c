// Package packages is a read-only, caching view of the apt, PyPI and npm registries. A sandbox asks for a registry by its
// public name, and the worker gets the answer from its own mirror.
//
// No request is passed on as it came. The view works out which index or file the path names, and builds a request of its
// own for it. Answers are rebuilt too, so that neither a mirror's name nor its credentials reach the sandbox, and no error
// or log line of this package holds a URL.
//
// Start reading at View.Get. apt.go, pypi.go and npm.go know each registry's paths. They are built on two kinds of entry:
// an index (index.go), which changes and is read whole, and a file (download.go), which never changes and is streamed.
package packages

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/docker/go-units"
	"github.com/rs/zerolog"
	"golang.org/x/sync/singleflight"
)

const (
	dirVariable  = "GAUNTLET_PACKAGE_CACHE"
	sizeVariable = "GAUNTLET_PACKAGE_CACHE_SIZE"
	defaultSize  = 10 << 30
	// diskReserve is the space that the cache leaves free for results and sandboxes, which may be on the same disk.
	diskReserve = 1 << 30
)

// limits bounds what the view does for its sandboxes.
type limits struct {
	fileBytes  int64
	indexBytes int64
	// The bounds on an attempt count answers from the cache too, so that an attempt gains little from those before it.
	attemptBytes    int64
	attemptRequests int64
	// indexLife is how long an index, or the absence of something, is believed without asking again.
	indexLife time.Duration
	// refreshWait is how long a request waits for a newer index when there is an old one. pip gives up after 15 seconds.
	refreshWait time.Duration
	// silence is how long an upstream may send nothing.
	silence time.Duration
}

var defaultLimits = limits{
	fileBytes:       2 << 30,
	indexBytes:      128 << 20,
	attemptBytes:    8 << 30,
	attemptRequests: 20_000,
	indexLife:       10 * time.Minute,
	refreshWait:     8 * time.Second,
	silence:         time.Minute,
}

type Config struct {
	// Dir is the folder of the cache, which several processes may share. The default is in the user's cache folder.
	// GAUNTLET_PACKAGE_CACHE wins over both.
	Dir string
	Log zerolog.Logger
}

// Cache is what a worker's attempts share. It is safe for concurrent use.
type Cache struct {
	store  *store
	limits limits
	// These join the callers that wait for the same upstream's settings, and for the same index.
	openings, refreshes singleflight.Group

	// lifetime ends at Close. Transfers run under it, since no single request owns them.
	lifetime context.Context
	stop     context.CancelFunc

	mu sync.Mutex
	// upstreams holds those that have been used, by upstreamKey.
	upstreams map[string]*upstream
	// downloads holds the files that are on their way, by key.
	downloads map[string]*download
	transfers sync.WaitGroup
}

// Open reads no mirror settings and touches no disk, so it costs nothing to a worker whose sandboxes install nothing.
func Open(config Config) (*Cache, error) {
	capacity := int64(defaultSize)
	written := os.Getenv(sizeVariable)
	if written != "" {
		var err error
		capacity, err = units.RAMInBytes(written)
		if err != nil || capacity <= 0 {
			return nil, fmt.Errorf("%s is %q, and must be a size such as 10GiB", sizeVariable, written)
		}
	}
	dir := cmp.Or(os.Getenv(dirVariable), config.Dir)
	userCache, err := os.UserCacheDir()
	if dir == "" && err == nil {
		dir = filepath.Join(userCache, "gauntlet", "packages")
	}
	c := &Cache{
		store:     &store{dir: dir, capacity: capacity, reserve: diskReserve, log: config.Log},
		limits:    defaultLimits,
		upstreams: map[string]*upstream{},
		downloads: map[string]*download{},
	}
	c.lifetime, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Close stops the transfers that are under way, and waits until they have removed their partial files.
func (c *Cache) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.transfers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, up := range c.upstreams {
		up.close()
	}
}

// beginTransfer makes Close wait for a call of c.transfers.Done. It fails if the cache is closed.
func (c *Cache) beginTransfer() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.lifetime.Err(); err != nil {
		return err
	}
	c.transfers.Add(1)
	return nil
}
