package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/docker/go-units"
)

const maxPathBytes = 512

// View is one attempt's use of the cache. It is safe for concurrent use.
type View struct {
	cache  *Cache
	routes map[string]string

	requests, bytes atomic.Int64

	mu sync.Mutex
	// releases holds the Release file that the attempt last got for each suite. See aptListedFile.
	releases map[string]*release
}

// View returns a view for one attempt. A route for a registry's host wins over the worker's mirror settings.
func (c *Cache) View(routes map[string]string) *View {
	return &View{cache: c, routes: routes, releases: map[string]*release{}}
}

type Request struct {
	Method string
	// Host is in lower case, with no port and no final dot.
	Host string
	// Path is as it was sent: escaped, and with any query.
	Path string
	// Accept chooses between the forms of an index that the view makes. It is not sent on.
	Accept string
}

type Answer struct {
	// Status is 200 or 404.
	Status int
	Header http.Header
	// Body must be closed. If reading it fails, the client must not be left to think that it has the whole.
	Body io.ReadCloser
	// Cached is true if no upstream was asked.
	Cached bool
}

// content is the body of an answer.
type content struct {
	io.ReadCloser
	mediaType string
	// size is negative if it is not known.
	size int64
}

func contentOf(mediaType, text string) content {
	return content{io.NopCloser(strings.NewReader(text)), mediaType, int64(len(text))}
}

// call is the state of one request.
type call struct {
	*View
	Request
	registry *registry
	upstream *upstream
	// askedUpstream is set once the answer has needed more than the cache.
	askedUpstream bool
	// probe tests the part of the upstream that the call has come to depend on.
	probe func(context.Context) error
}

// Get answers a request. Its errors, and those of the answer's body, are a *Refusal or an *UpstreamError, with ctx's error
// if that has ended. A fault of the cache's disk is no error, because the answer is then passed through.
func (v *View) Get(ctx context.Context, request Request) (*Answer, error) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return nil, errBadMethod
	}
	if v.requests.Add(1) > v.cache.limits.attemptRequests {
		return nil, atLimit("the limit of %d requests for packages has been reached", v.cache.limits.attemptRequests)
	}
	if err := v.charge(0); err != nil {
		return nil, err
	}
	path, err := decodePath(request.Path)
	if err != nil {
		return nil, err
	}

	c := &call{View: v, Request: request}
	status := http.StatusOK
	body, err := c.serve(ctx, path)
	if errors.Is(err, errNotFound) {
		status = http.StatusNotFound
		body = contentOf("text/plain; charset=utf-8", "Not Found\n")
	} else if err != nil {
		return nil, c.explain(ctx, err)
	}

	answer := &Answer{Status: status, Header: http.Header{"Content-Type": {body.mediaType}}, Cached: !c.askedUpstream}
	if body.size >= 0 {
		answer.Header.Set("Content-Length", strconv.FormatInt(body.size, 10))
	}
	if request.Method == http.MethodHead {
		body.Close()
		answer.Body = http.NoBody
		return answer, nil
	}
	if err := v.charge(max(body.size, 0)); err != nil {
		body.Close()
		return nil, c.explain(ctx, err)
	}
	answer.Body = &answerBody{content: body, ctx: ctx, call: c}
	return answer, nil
}

var (
	// scopeSlash is the start of a path in which npm has escaped the slash of a name such as @types/node.
	scopeSlash   = regexp.MustCompile(`^(/(?:@|%40)[^/%]+)%2[fF]`)
	escapedSlash = regexp.MustCompile(`%2[fF]`)
)

// decodePath unescapes a path. Each registry then matches it against patterns that allow no dot segment and no percent sign.
func decodePath(escaped string) (string, error) {
	if strings.Contains(escaped, "?") {
		return "", errQuery
	}
	escaped = scopeSlash.ReplaceAllString(escaped, "$1/")
	path, err := url.PathUnescape(escaped)
	if err != nil || len(escaped) > maxPathBytes || escapedSlash.MatchString(escaped) {
		return "", errBadPath
	}
	return path, nil
}

func (c *call) serve(ctx context.Context, path string) (content, error) {
	registries := registriesAt(c.Host)
	switch {
	case slices.Contains(registries, pypi):
		c.registry = pypi
		return c.servePyPI(ctx, path)
	case slices.Contains(registries, npm):
		c.registry = npm
		return c.serveNPM(ctx, path)
	}
	for _, archive := range registries {
		rest, found := strings.CutPrefix(path, archive.root+"/")
		if found {
			c.registry = archive
			return c.serveApt(ctx, rest)
		}
	}
	rest, found := strings.CutPrefix(path, strings.TrimRight(imageMirror().Path, "/")+"/")
	if found && isImageMirror(c.Host) {
		c.registry = debian
		return c.serveApt(ctx, rest)
	}
	return content{}, errBadPath
}

// connect chooses the call's upstream. It comes after the path has been checked, since it may run a package manager.
func (c *call) connect(ctx context.Context) error {
	route := cmp.Or(c.routes[c.Host], c.routes[c.registry.host])
	if c.Host == pypiFilesHost {
		// Files are found through the index, and this host has none.
		route = c.routes[pypiHost]
	}
	c.probe = func(ctx context.Context) error {
		up, err := c.cache.upstreamOf(ctx, c.registry, route)
		if err != nil {
			return err
		}
		_, err = c.cache.fetchIndex(ctx, up, c.registry.probeIndex)
		return err
	}
	var err error
	c.upstream, err = c.cache.upstreamOf(ctx, c.registry, route)
	return err
}

// explain turns any error into one of those that Get promises.
func (c *call) explain(ctx context.Context, err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		own := *refusal // Those who shared a download also share its error.
		own.AskedUpstream = c.askedUpstream
		return &own
	}
	if ctx.Err() != nil {
		// Clients give up sooner than the view does, so this may be the only sign of an upstream that has gone silent.
		return fmt.Errorf("%w: %w", &UpstreamError{Registry: c.registry.name, cause: errSilent, probe: c.probe}, ctx.Err())
	}
	return &UpstreamError{Registry: c.registry.name, cause: faultOf(err), probe: c.probe}
}

// charge counts bytes against the attempt's limit.
func (v *View) charge(size int64) error {
	limit := v.cache.limits.attemptBytes
	if v.bytes.Add(size) > limit {
		return atLimit("the limit of %s for downloads of packages has been reached", units.BytesSize(float64(limit)))
	}
	return nil
}

// answerBody explains the errors of a body, and counts one whose size was not known in advance.
type answerBody struct {
	content
	ctx  context.Context
	call *call
}

func (b *answerBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	if b.size < 0 {
		if err := b.call.charge(int64(n)); err != nil {
			return 0, b.call.explain(b.ctx, err)
		}
	}
	if err != nil && err != io.EOF { //nolint:errorlint // A reader ends with io.EOF itself.
		return n, b.call.explain(b.ctx, err)
	}
	return n, err
}
