// Package owncloud mocks ownCloud: WebDAV, the sharing API, public links and plain web pages. Start with [Service.Serve],
// which picks among them. files.go has the file system that they share.
package owncloud

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// Service is one attempt's ownCloud. It has one account.
type Service struct {
	mu        sync.Mutex
	files     *store
	locks     *locks
	shares    []*share
	lastShare int
	signIn    *httpkit.SignIn
	secrets   httpkit.Secrets
}

type call struct {
	*httpkit.Call
	*Service
}

type (
	handler = httpkit.Handler[*call]
	object  = httpkit.Object
)

// New starts from the layers of files in order, and then the seed. It keeps the files' contents and never changes them.
func New(layers [][]*pb.File, own *seed.OwnCloud, secrets httpkit.Secrets) (*Service, error) {
	s := &Service{
		files:   newStore(),
		locks:   newLocks(secrets),
		signIn:  httpkit.NewSignIn(seed.KindOwnCloud, "ownCloud", "/index.php/login", "oc_session", secrets),
		secrets: secrets,
	}
	files := slices.Concat(layers...)
	for _, name := range slices.Sorted(maps.Keys(own.Files)) {
		files = append(files, &pb.File{Path: name, Content: []byte(own.Files[name])})
	}
	for _, name := range append([]string{"Documents"}, own.Folders...) {
		files = append(files, &pb.File{Path: name, Dir: true})
	}
	for _, f := range files {
		if err := s.seedNode(cleanPath(f.Path), node{data: f.Content, dir: f.Dir}); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	for _, sh := range own.Shares {
		kind := userShare
		if sh.With == "" {
			kind = linkShare
		}
		if _, err := s.addShare(sh.Path, share{kind: kind, with: sh.With, permissions: readOnly}); err != nil {
			return nil, fmt.Errorf("sharing %s: %w", sh.Path, err)
		}
	}
	s.files.quota = httpkit.Quota{} // The cap is on what the agent adds.
	return s, nil
}

// seedNode adds a node along with any folders above it that are missing.
func (s *Service) seedNode(name string, n node) error {
	if n.dir && s.files.isDir(name) {
		return nil
	}
	if err := s.seedNode(path.Dir(name), node{dir: true}); err != nil {
		return err
	}
	n.modified = httpkit.SeedTime(s.files.lastID)
	return s.files.put(name, n)
}

var (
	apiRoutes  = sync.OnceValue(newAPIRoutes)
	pageRoutes = sync.OnceValue(newPageRoutes)
)

func (s *Service) Serve(request *httpkit.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{Call: request, Service: s}
	name := cleanPath(c.URL.Path)
	for _, prefix := range []string{"/remote.php/webdav", "/remote.php/dav/files/" + s.signIn.Agent.User} {
		if isWithin(name, prefix) {
			c.serveDAV(prefix, cleanPath(name[len(prefix):]))
			return
		}
	}
	if isWithin(name, "/ocs") {
		c.sendOCS(c.run(apiRoutes()))
		return
	}
	value, err := c.run(pageRoutes())
	s.signIn.SendPage(request, value, err)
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

func (n *node) download() httpkit.Raw {
	contentType, _ := n.ContentType(context.Background())
	return httpkit.Raw{Type: contentType, Data: n.data}
}

// State is what checks see as state.owncloud. docs/reference/services.md describes it.
func (s *Service) State() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	var budget httpkit.TextBudget
	files := object{}
	folders := []string{}
	for _, name := range s.files.subtree("/")[1:] {
		n := s.files.nodes[name]
		if n.dir {
			folders = append(folders, name[1:])
		} else {
			files[name[1:]] = object{"size": len(n.data), "text": budget.FileExcerpt(n.data), "changed": n.changed}
		}
	}
	shares := httpkit.Map(s.liveShares(), func(sh *share) object {
		return object{"path": strings.TrimPrefix(sh.path, "/"), "public": sh.kind == linkShare, "with": sh.with}
	})
	return object{"files": files, "folders": folders, "shares": shares}
}
