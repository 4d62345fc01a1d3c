package packages

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// indexTimeout bounds the whole fetch of an index, which goes on when those who asked for it have left.
const indexTimeout = 5 * time.Minute

// index is a document that changes, such as a project's list of files.
type index struct {
	// path is escaped, and relative to the upstream's base.
	path string
	// version keeps apart the copies of an index that must go with different copies of another.
	version string
	// accept is the Accept header with which to ask for it.
	accept    string
	mediaType string
	// convert checks the upstream's document, and makes the one that sandboxes get.
	convert func(document) (converted, error)
}

// document is an index as its upstream sent it.
type document struct {
	body      []byte
	mediaType string
	// url is where it was found, after any redirects.
	url *url.URL
}

type converted struct {
	body []byte
	// links says where the upstream keeps the files that the index lists, by their names. It stays on the worker.
	links map[string]link
}

type link struct {
	URL string `json:"url"`
	// Digest is the file's SHA-256 or SHA-512 in hexadecimal, if the index gives one.
	Digest string `json:"digest,omitempty"`
}

// indexEntry reads an index in its stored form: a line with the links as JSON, and then the body. An empty entry means that
// the upstream has no such index.
type indexEntry struct {
	content
	links []byte
}

// getIndex returns an index from the cache, or from the upstream if the cache has none that is fresh. An old one stands in
// when the upstream fails or is slow.
func (c *call) getIndex(ctx context.Context, idx index) (*indexEntry, error) {
	key := c.indexKey(idx)
	old, info := c.cache.store.open(key)
	if old != nil && c.cache.isFresh(info.ModTime()) {
		return readEntry(idx, old, info.Size())
	}
	// An absence that is out of date says nothing, and must not hide that the upstream is down.
	hasOld := old != nil && info.Size() > 0
	var waitedEnough <-chan time.Time
	if hasOld {
		waitedEnough = time.After(c.cache.limits.refreshWait)
	}

	c.askedUpstream = true
	refreshed := c.cache.refreshes.DoChan(key, func() (any, error) { return c.refreshIndex(key, idx) })
	var err error
	select {
	case result := <-refreshed:
		stored, ok := result.Val.([]byte)
		if ok && result.Err == nil {
			old.Close() // A nil file may be closed.
			return readEntry(idx, io.NopCloser(bytes.NewReader(stored)), int64(len(stored)))
		}
		err = result.Err
	case <-waitedEnough:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if hasOld && ctx.Err() == nil {
		return readEntry(idx, old, info.Size())
	}
	old.Close()
	return nil, err
}

func (c *call) indexKey(idx index) string {
	return keyOf("index", c.upstream.id, idx.path, idx.version)
}

// isFresh distrusts a time in the future, which a clock that was set back leaves behind.
func (c *Cache) isFresh(fetched time.Time) bool {
	return time.Since(fetched).Abs() < c.limits.indexLife
}

// refreshIndex fetches an index and stores it. It returns the stored form, so that a disk that fails loses nothing.
func (c *call) refreshIndex(key string, idx index) ([]byte, error) {
	if err := c.cache.beginTransfer(); err != nil {
		return nil, err
	}
	defer c.cache.transfers.Done()
	ctx, cancel := context.WithTimeout(c.cache.lifetime, indexTimeout)
	defer cancel()
	select {
	case c.upstream.indexSlots <- struct{}{}:
		defer func() { <-c.upstream.indexSlots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	fetched, err := c.cache.fetchIndex(ctx, c.upstream, idx)
	if errors.Is(err, errNotFound) {
		c.cache.store.put(key, nil)
		return []byte{}, nil
	}
	if err != nil {
		return nil, err
	}
	links, err := json.Marshal(fetched.links)
	if err != nil {
		return nil, err
	}
	stored := slices.Concat(links, []byte("\n"), fetched.body)
	c.cache.store.put(key, stored)
	// An attempt could otherwise pull indexes without bound by never reading them. Its next request is the one refused.
	_ = c.charge(int64(len(stored)))
	return stored, nil
}

func (c *Cache) fetchIndex(ctx context.Context, up *upstream, idx index) (converted, error) {
	header := http.Header{"Accept": {idx.accept}}
	got, err := up.get(ctx, link{URL: up.resolve(idx.path)}, header, c.limits.indexBytes, c.limits.silence)
	if err != nil {
		return converted{}, err
	}
	defer got.Close()
	body, err := io.ReadAll(got)
	if err != nil {
		return converted{}, err
	}
	result, err := idx.convert(document{body: body, mediaType: got.mediaType, url: got.url})
	// A mirror may also have put its URL in a field that is passed on as it is.
	result.body = up.disguise(result.body)
	return result, err
}

func readEntry(idx index, stored io.ReadCloser, size int64) (*indexEntry, error) {
	if size == 0 {
		stored.Close()
		return nil, errNotFound
	}
	reader := bufio.NewReader(stored)
	links, err := reader.ReadBytes('\n')
	if err != nil {
		stored.Close()
		return nil, fault("the cached index cannot be read")
	}
	body := readCloser{reader, stored}
	return &indexEntry{content{body, idx.mediaType, size - int64(len(links))}, links}, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// serveIndex answers with an index as it is stored.
func (c *call) serveIndex(ctx context.Context, idx index) (content, error) {
	entry, err := c.getIndex(ctx, idx)
	if err != nil {
		return content{}, err
	}
	return entry.content, nil
}

func (c *call) readIndex(ctx context.Context, idx index) ([]byte, error) {
	entry, err := c.getIndex(ctx, idx)
	if err != nil {
		return nil, err
	}
	defer entry.Close()
	return io.ReadAll(entry)
}

// findLink looks up a file in an index. Since only listed files are fetched, a request cannot choose an upstream's path.
func (c *call) findLink(ctx context.Context, idx index, name string) (link, error) {
	entry, err := c.getIndex(ctx, idx)
	if err != nil {
		return link{}, err
	}
	entry.Close()
	var links map[string]link
	if err := json.Unmarshal(entry.links, &links); err != nil {
		return link{}, fault("the cached index cannot be read")
	}
	found, ok := links[name]
	if !ok {
		return link{}, errNotFound
	}
	return found, nil
}
