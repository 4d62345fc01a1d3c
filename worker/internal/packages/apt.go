package packages

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"
	"time"
)

const (
	// aptWord is a segment of a path. It cannot begin with a dot.
	aptWord  = `[A-Za-z0-9][A-Za-z0-9._+~-]*`
	aptSuite = `([a-z][a-z0-9.-]{1,40})`
	// maxReleaseBytes is several times the size of the largest real one. An attempt keeps in memory those that it was given.
	maxReleaseBytes = 4 << 20
)

var (
	aptPoolPath = regexp.MustCompile(`^pool/(?:updates/)?[a-z-]{1,30}/(?:lib)?[a-z0-9]/` + aptWord + `/` + aptWord +
		`\.(?:u?deb|dsc|diff\.gz|tar\.(?:gz|xz|bz2|zst)(?:\.asc)?)$`)
	aptDistsPath = regexp.MustCompile(`^dists/` + aptSuite + `/((?:` + aptWord + `/){0,6}` + aptWord + `)$`)
	aptByHash    = regexp.MustCompile(`(?:^|/)by-hash/SHA(?:256|512)/([0-9a-f]+)$`)
	// releaseLine matches a checksum, a size and a path in a Release file.
	releaseLine = regexp.MustCompile(`(?m)^ ((?:[0-9a-f]{64}){1,2}) +\d+ +(\S+)$`)
)

// release is what a suite's Release or InRelease file says of the suite's other indexes.
type release struct {
	index index
	// id is the checksum of the Release file itself.
	id string
	// digests holds a checksum for each path, and paths a path for each checksum.
	digests, paths map[string]string
}

func aptRelease(suite, name string) index {
	convert := func(d document) (converted, error) {
		if len(d.body) > maxReleaseBytes || !releaseLine.Match(d.body) {
			return converted{}, errMalformed
		}
		return converted{body: d.body}, nil
	}
	return index{path: "dists/" + suite + "/" + name, accept: "*/*", mediaType: fileMediaType, convert: convert}
}

// serveApt answers for a path below the root of an archive.
func (c *call) serveApt(ctx context.Context, file string) (content, error) {
	match := aptDistsPath.FindStringSubmatch(file)
	if match == nil && !aptPoolPath.MatchString(file) {
		return content{}, errBadPath
	}
	if err := c.connect(ctx); err != nil {
		return content{}, err
	}
	if match == nil {
		return c.serveFile(ctx, keyOf("file", c.upstream.id, file), c.aptSource(file, ""))
	}
	suite := match[1]
	name := match[2]
	if name != "InRelease" && name != "Release" {
		return c.aptListedFile(ctx, suite, name)
	}
	text, _, err := c.loadRelease(ctx, suite, name)
	return contentOf(fileMediaType, text), err
}

func (c *call) aptSource(file, digest string) source {
	// apt escapes the plus sign, because mirrors on S3 would read it as a space.
	return source{c.upstream, link{URL: c.upstream.resolve(strings.ReplaceAll(file, "+", "%2b")), Digest: digest}}
}

// loadRelease gets a suite's Release file, and remembers it as the one that the attempt has.
func (c *call) loadRelease(ctx context.Context, suite, name string) (string, *release, error) {
	idx := aptRelease(suite, name)
	body, err := c.readIndex(ctx, idx)
	if err != nil {
		return "", nil, err
	}
	text := string(body)
	sum := sha256.Sum256(body)
	r := &release{index: idx, id: hex.EncodeToString(sum[:]), digests: map[string]string{}, paths: map[string]string{}}
	for _, match := range releaseLine.FindAllStringSubmatch(text, -1) {
		r.digests[match[2]] = match[1]
		r.paths[match[1]] = match[2]
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releases[c.upstream.id+suite] = r
	return text, r, nil
}

// releaseOf returns the Release file that the attempt has for a suite.
func (c *call) releaseOf(ctx context.Context, suite string) (*release, error) {
	c.mu.Lock()
	r := c.releases[c.upstream.id+suite]
	c.mu.Unlock()
	if r != nil {
		return r, nil
	}
	_, r, err := c.loadRelease(ctx, suite, "InRelease")
	if errors.Is(err, errNotFound) {
		_, r, err = c.loadRelease(ctx, suite, "Release")
	}
	return r, err
}

// aptListedFile answers with an index such as Packages.xz. apt rejects one that is not exactly what its Release file
// describes. So it is cached under that checksum, as a file that never changes, and is looked up in the Release file that
// this attempt was given, even if the cache has since got a later one.
func (c *call) aptListedFile(ctx context.Context, suite, name string) (content, error) {
	r, err := c.releaseOf(ctx, suite)
	if err != nil {
		return content{}, err
	}
	file := "dists/" + suite + "/" + name
	if name == "Release.gpg" {
		return c.aptSignature(ctx, r, file)
	}
	digest := r.digests[name]
	byHash := aptByHash.FindStringSubmatch(name)
	if byHash != nil {
		// The folder must be the listed file's too, or it would be free text on its way to the upstream.
		listed, found := r.paths[byHash[1]]
		sibling := path.Join(strings.TrimSuffix(name, byHash[0]), path.Base(listed))
		if found && (r.digests[sibling] == r.digests[listed]) {
			digest = byHash[1]
		}
	}
	if digest == "" {
		return content{}, errNotFound
	}
	body, err := c.serveFile(ctx, keyOf("file", c.upstream.id, digest), c.aptSource(file, digest))
	if err != nil {
		return content{}, err
	}
	// A wrong checksum means that the archive has moved on. The next `apt-get update` must then get the later Release file.
	expire := func() { c.cache.store.setTime(c.indexKey(r.index), time.Now().Add(-c.cache.limits.indexLife)) }
	body.ReadCloser = &checksumWatcher{body.ReadCloser, expire}
	return body, nil
}

// aptSignature answers with the detached signature of a Release file. It is cached together with that very file. It has no
// checksum to show that it belongs to it, so it is kept as an index, and a mismatch does not last.
func (c *call) aptSignature(ctx context.Context, r *release, file string) (content, error) {
	convert := func(d document) (converted, error) { return converted{body: d.body}, nil }
	return c.serveIndex(ctx, index{path: file, version: r.id, accept: "*/*", mediaType: fileMediaType, convert: convert})
}

type checksumWatcher struct {
	io.ReadCloser
	onMismatch func()
}

func (w *checksumWatcher) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if errors.Is(err, errChecksum) {
		w.onMismatch()
	}
	return n, err
}
