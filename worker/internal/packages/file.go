package packages

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"
)

const fileMediaType = "application/octet-stream"

// source is where a file that never changes comes from.
type source struct {
	upstream *upstream
	link
}

func (c *Cache) fetchFile(ctx context.Context, from source) (*response, error) {
	// Otherwise the transport would unpack a .gz that a server has labelled as an encoding.
	header := http.Header{"Accept-Encoding": {"identity"}}
	got, err := from.upstream.get(ctx, from.link, header, c.limits.fileBytes, c.limits.silence)
	if err != nil {
		return nil, err
	}
	// A proxy's sign-in page would be kept for good if there were no checksum to expose it.
	if from.Digest == "" && got.mediaType == "text/html" {
		got.Close()
		return nil, errMalformed
	}
	return got, nil
}

// storedFile returns a file if the cache has it.
func (c *Cache) storedFile(key string) (content, bool) {
	file, info := c.store.open(key)
	if file == nil {
		return content{}, false
	}
	c.store.setTime(key, time.Now())
	return content{file, fileMediaType, info.Size()}, true
}

// serveFile answers with the file that is cached under key, and downloads it first if need be.
func (c *call) serveFile(ctx context.Context, key string, from source) (content, error) {
	stored, found := c.cache.storedFile(key)
	if found {
		return stored, nil
	}
	absenceKey := keyOf("absent", key, from.URL)
	absence, info := c.cache.store.open(absenceKey)
	absence.Close() // A nil file may be closed.
	if absence != nil && c.cache.isFresh(info.ModTime()) {
		return content{}, errNotFound
	}
	c.askedUpstream = true
	body, err := c.cache.download(ctx, key, from)
	if errors.Is(err, errNotFound) {
		c.cache.store.put(absenceKey, nil)
	}
	return body, err
}

// serveLinkedFile answers with a file that an index lists. A file that is cached needs no index.
func (c *call) serveLinkedFile(ctx context.Context, idx index, name string) (content, error) {
	// A sweep that routes only the files must not share them with a sweep that does not.
	key := keyOf("file", c.upstream.id, c.filesRoute(), idx.path, name)
	stored, found := c.cache.storedFile(key)
	if found {
		return stored, nil
	}
	listed, err := c.findLink(ctx, idx, name)
	if err != nil {
		return content{}, err
	}
	c.probe = c.probeFiles
	from, err := c.sourceOf(ctx, listed)
	if err != nil {
		return content{}, err
	}
	return c.serveFile(ctx, key, from)
}

// probeFiles tests the download of files, which may come from another host than the indexes do.
func (c *call) probeFiles(ctx context.Context) error {
	fetched, err := c.cache.fetchIndex(ctx, c.upstream, c.registry.probeIndex)
	if err != nil || len(fetched.links) == 0 {
		return err
	}
	last := slices.Max(slices.Collect(maps.Keys(fetched.links)))
	from, err := c.sourceOf(ctx, fetched.links[last])
	if err != nil {
		return err
	}
	got, err := c.cache.fetchFile(ctx, from)
	if err != nil {
		return err
	}
	return got.Close()
}

func (c *call) filesRoute() string {
	if c.registry != pypi {
		return ""
	}
	return c.routes[pypiFilesHost]
}

// sourceOf returns where to get a listed file. A mirror may have left the links of the public registry as they were.
func (c *call) sourceOf(ctx context.Context, listed link) (source, error) {
	from := source{c.upstream, listed}
	host, path := splitURL(listed.URL)
	switch {
	case c.registry == npm && slices.Contains(registriesAt(host), npm):
		// npm, too, asks its own registry for such a link.
		from.URL = c.upstream.resolve(path)
	case host == pypiFilesHost && c.filesRoute() != "":
		files, err := c.cache.upstreamOf(ctx, pypiFiles, c.filesRoute())
		if err != nil {
			return source{}, err
		}
		from.upstream = files
		from.URL = files.resolve(path)
	}
	return from, nil
}
