// Package owncloud mocks ownCloud: WebDAV, the sharing API, public links and plain web pages.
package owncloud

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/webdav"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// maxXML bounds a WebDAV query, each of whose properties is answered for every file.
const maxXML = 8 << 10

// Service is one attempt's ownCloud. It has one account.
type Service struct {
	mu        sync.Mutex
	files     *store
	locks     webdav.LockSystem
	shares    []*share
	lastShare int
	signIn    *httpkit.SignIn
}

type call struct {
	*httpkit.Call
	*Service
}

type handler = httpkit.Handler[*call]

// New starts from the layers of files in order, and then the seed. It keeps the files' contents and never changes them.
func New(layers [][]*pb.File, own *seed.OwnCloud) (*Service, error) {
	s := &Service{files: newStore(), locks: webdav.NewMemLS(), signIn: httpkit.NewSignIn(seed.KindOwnCloud, "ownCloud", "/index.php/login", "oc_session")}
	files := slices.Concat(layers...)
	for _, name := range slices.Sorted(maps.Keys(own.Files)) {
		files = append(files, &pb.File{Path: name, Content: []byte(own.Files[name])})
	}
	for _, name := range append([]string{"Documents"}, own.Folders...) {
		files = append(files, &pb.File{Path: name, Dir: true})
	}
	for _, f := range files {
		if err := s.seedNode(clean(f.Path), f.Content, f.Dir); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	for _, sh := range own.Shares {
		kind := withUser
		if sh.With == "" {
			kind = withLink
		}
		if _, err := s.addShare(sh.Path, share{kind: kind, with: sh.With, permissions: 1}); err != nil {
			return nil, fmt.Errorf("sharing %s: %w", sh.Path, err)
		}
	}
	s.files.quota = httpkit.Quota{} // The cap is on what the agent adds.
	return s, nil
}

func (s *Service) seedNode(name string, data []byte, dir bool) error {
	old := s.files.nodes[name]
	if dir && old != nil && old.dir {
		return nil
	}
	if err := s.seedNode(path.Dir(name), nil, true); err != nil {
		return err
	}
	return s.files.put(name, node{data: data, dir: dir, modified: httpkit.SeedTime(s.files.lastID)})
}

var apiRoutes, pageRoutes = sync.OnceValue(newAPIRoutes), sync.OnceValue(newPageRoutes)

func (s *Service) Serve(request *httpkit.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{request, s}
	name := clean(c.URL.Path)
	for _, prefix := range []string{"/remote.php/webdav", "/remote.php/dav/files/" + s.signIn.Agent.User} {
		if within(name, prefix) {
			c.serveDAV(prefix, clean(name[len(prefix):]))
			return
		}
	}
	if within(name, "/ocs") {
		c.answerOCS(c.run(apiRoutes()))
		return
	}
	value, err := c.run(pageRoutes())
	s.signIn.Answer(request, value, err)
}

func (s *Service) SignIn() *httpkit.SignIn { return s.signIn }

func (c *call) run(routes *httpkit.Router[*call]) (any, error) {
	handle, err := routes.Find(c.Call)
	if err != nil {
		return nil, err
	}
	if err := c.ParseParams(); err != nil {
		return nil, err
	}
	return handle(c)
}

func (c *call) authenticated() bool {
	if user, password, ok := c.BasicAuth(); ok {
		return user == c.signIn.Agent.User && password == c.signIn.Agent.Password
	}
	return c.signIn.User(c.Call) != ""
}

func signedIn(next handler) handler {
	return func(c *call) (any, error) {
		if !c.authenticated() {
			return nil, httpkit.Unauthorized()
		}
		return next(c)
	}
}

func (c *call) serveDAV(prefix, name string) {
	if err := c.checkDAV(prefix, name); err != nil {
		c.Send(httpkit.StatusOf(err), httpkit.Raw{Type: "text/plain", Data: []byte(err.Error() + "\n")})
		return
	}
	n := c.files.nodes[name]
	if n != nil && (c.Method == http.MethodGet || c.Method == http.MethodHead) {
		if n.dir {
			c.Send(http.StatusOK, httpkit.Raw{Type: "text/plain", Data: []byte("This is the WebDAV interface. List a folder with PROPFIND.\n")})
			return
		}
		c.Response.Header().Set("Content-Type", n.download().Type)
	}
	request := c.Clone(c.Context())
	request.URL.Path = prefix + name
	request.Body = io.NopCloser(bytes.NewReader(c.Data))
	if c.Method == "PROPFIND" && c.Header.Get("Depth") == "" {
		request.Header.Set("Depth", "1")
	}
	(&webdav.Handler{Prefix: prefix, FileSystem: c.files, LockSystem: c.locks}).ServeHTTP(&c.Response, request)
}

// checkDAV refuses beforehand what the WebDAV library would leave half done, or would report with a misleading status.
func (c *call) checkDAV(prefix, name string) error {
	switch {
	case !c.authenticated():
		c.Response.Header().Set("WWW-Authenticate", `Basic realm="ownCloud"`)
		return httpkit.Unauthorized()
	case len(name) > maxPath:
		return httpkit.Errorf(http.StatusRequestURITooLong, "A path can have at most %d bytes", maxPath)
	case c.Method != http.MethodPut && len(c.Data) > maxXML:
		return httpkit.Errorf(http.StatusRequestEntityTooLarge, "The query is larger than %d KiB", maxXML>>10)
	}
	switch c.Method {
	case http.MethodPut:
		old := c.files.nodes[name]
		if old != nil {
			return c.files.room(0, len(c.Data)-len(old.data))
		}
		return c.files.room(1, len(c.Data))
	case "MKCOL":
		return c.files.room(1, 0)
	case "LOCK":
		return c.files.quota.Take(len(c.Data) + len(name))
	case "COPY", "MOVE":
		return c.checkDestination(prefix, name)
	case "REPORT", "SEARCH":
		c.Unimplemented = true
		return httpkit.Errorf(http.StatusNotImplemented, "Not Implemented")
	}
	return nil
}

func (c *call) checkDestination(prefix, from string) error {
	destination, err := url.Parse(c.Header.Get("Destination"))
	if err != nil || !within(clean(destination.Path), prefix) {
		return httpkit.BadRequest("The Destination must be under %s", prefix)
	}
	to := clean(clean(destination.Path)[len(prefix):])
	if within(to, from) || within(from, to) {
		return httpkit.Errorf(http.StatusConflict, "The source and the destination overlap")
	}
	if c.files.nodes[from] == nil {
		return httpkit.NotFound("File")
	}
	c.Header.Set("Destination", httpkit.EscapePath(prefix+to))
	if c.Header.Get("Overwrite") == "" {
		c.Header.Set("Overwrite", "T")
	}
	if c.Method == "MOVE" {
		return nil
	}
	names := c.files.subtree(from)
	size := 0
	for _, name := range names {
		size += len(c.files.nodes[name].data)
	}
	return c.files.room(len(names), size)
}

func (n *node) download() httpkit.Raw {
	contentType, _ := n.ContentType(context.Background())
	return httpkit.Raw{Type: contentType, Data: n.data}
}

// State is what checks see as state.owncloud. docs/reference/services.md describes it.
func (s *Service) State() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	var excerpts httpkit.Excerpts
	files := httpkit.Object{}
	folders := []string{}
	for _, name := range s.files.subtree("/")[1:] {
		n := s.files.nodes[name]
		if n.dir {
			folders = append(folders, name[1:])
		} else {
			files[name[1:]] = httpkit.Object{"size": len(n.data), "text": excerpts.OfFile(n.data), "changed": n.changed}
		}
	}
	return httpkit.Object{"files": files, "folders": folders, "shares": httpkit.Map(s.liveShares(), func(sh *share) httpkit.Object {
		return httpkit.Object{"path": strings.TrimPrefix(sh.path, "/"), "public": sh.kind == withLink, "with": sh.with}
	})}
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }
