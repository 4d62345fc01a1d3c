package packages

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
)

// errNotStored ends a download that the cache's disk cannot take. Each of its readers then gets the file for itself.
var errNotStored = errors.New("the download cannot be stored")

// download is a file on its way into the cache. Its readers follow the partial file as it grows, because a client would
// give up if a large file had to arrive whole before its first byte was sent.
type download struct {
	key    string
	cancel context.CancelFunc
	// readers is guarded by Cache.mu. The download is cancelled when the last reader leaves, so that an attempt cannot pull
	// more than it is charged for.
	readers int
	// finished is closed when the transfer has stopped using the partial file.
	finished chan struct{}

	mu    sync.Mutex
	state progress
	// changed is closed, and replaced, whenever state changes.
	changed chan struct{}
}

type progress struct {
	// file is open for reading once the upstream has begun to answer.
	file *os.File
	// size is negative if the upstream did not give it.
	size    int64
	written int64
	// end is io.EOF once the file is whole, or the reason why it will not be.
	end error
}

func (p progress) hasEnded() bool { return p.end != nil }

func (d *download) update(change func(*progress)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.state)
	close(d.changed)
	d.changed = make(chan struct{})
}

// await returns the download's state once it is ready or has ended.
func (d *download) await(ctx context.Context, ready func(progress) bool) (progress, error) {
	for {
		d.mu.Lock()
		state := d.state
		changed := d.changed
		d.mu.Unlock()
		if ready(state) || state.hasEnded() {
			return state, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return progress{}, ctx.Err()
		}
	}
}

// download returns a file as it arrives. Those who ask for the same key meanwhile share the transfer.
func (c *Cache) download(ctx context.Context, key string, from source) (content, error) {
	if err := c.beginTransfer(); err != nil {
		return content{}, err
	}
	defer c.transfers.Done()
	reader := &downloadReader{ctx: ctx, cache: c, download: c.join(key, from), from: from}
	state, err := reader.download.await(ctx, func(p progress) bool { return p.file != nil })
	if err == nil && state.file == nil {
		err = state.end
	}
	if errors.Is(err, errNotStored) {
		state.size, err = reader.bypassCache()
	}
	if err != nil {
		reader.Close()
		return content{}, err
	}
	return content{reader, fileMediaType, state.size}, nil
}

// join adds a reader to the download of key, which it starts if there is none.
func (c *Cache) join(key string, from source) *download {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.downloads[key]
	if d == nil {
		ctx, cancel := context.WithCancel(c.lifetime)
		d = &download{key: key, cancel: cancel, finished: make(chan struct{}), changed: make(chan struct{})}
		c.downloads[key] = d
		c.transfers.Go(func() {
			defer close(d.finished)
			end := c.transfer(ctx, d, from)
			c.mu.Lock()
			c.forget(d)
			c.mu.Unlock()
			d.update(func(p *progress) { p.end = end })
		})
	}
	d.readers++
	return d
}

// forget keeps further readers from joining d. The caller holds c.mu.
func (c *Cache) forget(d *download) {
	if c.downloads[d.key] == d {
		delete(c.downloads, d.key)
	}
}

func (c *Cache) leave(d *download) {
	c.mu.Lock()
	d.readers--
	wasLast := d.readers == 0
	if wasLast {
		c.forget(d)
	}
	c.mu.Unlock()
	if wasLast {
		d.cancel()
		<-d.finished
		d.state.file.Close() // A nil file may be closed.
	}
}

// transfer copies the file into the cache, and returns the download's end.
func (c *Cache) transfer(ctx context.Context, d *download, from source) error {
	// Another download may have finished since the caller looked.
	stored, info := c.store.open(d.key)
	if stored != nil {
		d.update(func(p *progress) { *p = progress{file: stored, size: info.Size(), written: info.Size()} })
		return io.EOF
	}
	pending, err := c.store.create(d.key)
	if err != nil {
		c.store.warn(err)
		return errNotStored
	}
	defer func() { _ = pending.Cleanup() }()
	got, err := c.fetchFile(ctx, from)
	if err != nil {
		return err
	}
	defer got.Close()
	partial, err := os.Open(pending.Name())
	if err != nil {
		c.store.warn(err)
		return errNotStored
	}
	d.update(func(p *progress) { *p = progress{file: partial, size: got.size} })

	var written int64
	buffer := make([]byte, 128<<10)
	for {
		n, readErr := got.Read(buffer)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if _, err := pending.Write(buffer[:n]); err != nil {
			c.store.warn(err)
			return errNotStored
		}
		written += int64(n)
		// The last bytes are shown only after the commit, so whoever has had the whole file finds it in the cache.
		if readErr != nil {
			if err := c.store.commit(pending, written); err != nil {
				c.store.warn(err)
				return errNotStored
			}
		}
		d.update(func(p *progress) { p.written = written })
		if readErr != nil {
			return io.EOF
		}
	}
}

// downloadReader is one request's place in a download.
type downloadReader struct {
	ctx      context.Context
	cache    *Cache
	download *download
	from     source
	offset   int64
	// direct is the reader's own transfer, if the shared one could not be stored.
	direct *response
	closed sync.Once
}

func (r *downloadReader) Read(p []byte) (int, error) {
	if r.direct != nil {
		return r.direct.Read(p)
	}
	state, err := r.download.await(r.ctx, func(p progress) bool { return p.written > r.offset })
	if err != nil {
		return 0, err
	}
	if state.written > r.offset {
		n, err := state.file.ReadAt(p[:min(int64(len(p)), state.written-r.offset)], r.offset)
		if err == nil {
			r.offset += int64(n)
			return n, nil
		}
		r.cache.store.warn(err)
	} else if !errors.Is(state.end, errNotStored) {
		return 0, state.end
	}
	if _, err := r.bypassCache(); err != nil {
		return 0, err
	}
	return r.direct.Read(p)
}

// bypassCache asks for the file again, and skips what has been read. It returns the file's size.
func (r *downloadReader) bypassCache() (int64, error) {
	got, err := r.cache.fetchFile(r.ctx, r.from)
	if err != nil {
		return 0, err
	}
	if _, err := io.CopyN(io.Discard, got, r.offset); err != nil {
		got.Close()
		return 0, faultOf(err)
	}
	r.direct = got
	return got.size, nil
}

func (r *downloadReader) Close() error {
	r.closed.Do(func() {
		if r.direct != nil {
			r.direct.Close()
		}
		r.cache.leave(r.download)
	})
	return nil
}
