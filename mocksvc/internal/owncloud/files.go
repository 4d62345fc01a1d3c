package owncloud

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/webdav"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

const (
	maxNodes = 5000
	maxPath  = 1024
)

// A node is a file or a folder. It never changes once stored, and its data may be shared with other attempts.
type node struct {
	id       int
	name     string
	data     []byte
	dir      bool
	modified time.Time
	// changed is false for a file as it was seeded, where it was seeded.
	changed bool
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return int64(len(n.data)) }
func (n *node) ModTime() time.Time { return n.modified }
func (n *node) IsDir() bool        { return n.dir }
func (n *node) Sys() any           { return nil }

func (n *node) Mode() fs.FileMode {
	if n.dir {
		return fs.ModeDir | 0o755
	}
	return 0o644
}

// ContentType never says HTML, so that a browser does not run what was uploaded.
func (n *node) ContentType(context.Context) (string, error) {
	if httpkit.IsText(n.data) {
		return "text/plain; charset=utf-8", nil
	}
	mediaType := mime.TypeByExtension(path.Ext(n.name))
	if mediaType == "application/pdf" || (strings.HasPrefix(mediaType, "image/") && mediaType != "image/svg+xml") {
		return mediaType, nil
	}
	return "application/octet-stream", nil
}

// A store is a webdav.FileSystem with a size cap. Its service does the locking.
type store struct {
	nodes  map[string]*node // By clean absolute path.
	quota  httpkit.Quota
	lastID int
}

func newStore() *store {
	return &store{nodes: map[string]*node{"/": {name: "/", dir: true, modified: httpkit.SeedTime(0)}}}
}

// cleanPath returns a clean absolute path. The result is a copy, so that a stored path does not keep a whole request in
// memory.
func cleanPath(name string) string { return strings.Clone(path.Clean("/" + name)) }

func isWithin(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}

func (s *store) isDir(name string) bool {
	n := s.nodes[name]
	return n != nil && n.dir
}

// subtree returns a path and all below it, sorted.
func (s *store) subtree(name string) []string {
	var names []string
	for other := range s.nodes {
		if isWithin(other, name) {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	return names
}

func (s *store) children(folder string) []*node {
	var children []*node
	for _, name := range s.subtree(folder) {
		if name != folder && path.Dir(name) == folder {
			children = append(children, s.nodes[name])
		}
	}
	return children
}

// checkSpace fails if that many more nodes and bytes would not fit. It reserves nothing.
func (s *store) checkSpace(nodes, size int) error {
	if len(s.nodes)+nodes > maxNodes {
		return httpkit.Errorf(http.StatusInsufficientStorage, "Storage is full: the limit is %d files and folders", maxNodes)
	}
	trial := s.quota // A copy.
	return trial.Reserve(size)
}

// put adds a node to a folder that exists, or replaces a file.
func (s *store) put(name string, n node) error {
	old := s.nodes[name]
	switch {
	case len(name) > maxPath:
		return fmt.Errorf("a path can have at most %d bytes", maxPath)
	case !s.isDir(path.Dir(name)):
		return fs.ErrNotExist
	case old != nil && (old.dir || n.dir):
		return fs.ErrExist
	}
	added := 1
	growth := len(n.data)
	if old != nil {
		added = 0
		growth -= len(old.data)
		n.id = old.id
	} else {
		s.lastID++
		n.id = s.lastID
	}
	if err := s.checkSpace(added, growth); err != nil {
		return err
	}
	n.name = path.Base(name)
	s.nodes[name] = &n
	return s.quota.Reserve(growth)
}

func (s *store) write(name string, data []byte) error {
	return s.put(name, node{data: bytes.Clone(data), modified: time.Now(), changed: true})
}

func (s *store) Mkdir(_ context.Context, name string, _ os.FileMode) error {
	return s.put(cleanPath(name), node{dir: true, modified: time.Now()})
}

func (s *store) Stat(_ context.Context, name string) (os.FileInfo, error) {
	n := s.nodes[cleanPath(name)]
	if n != nil {
		return n, nil
	}
	return nil, fs.ErrNotExist
}

func (s *store) RemoveAll(_ context.Context, name string) error {
	name = cleanPath(name)
	if name == "/" {
		return fs.ErrPermission
	}
	for _, removed := range s.subtree(name) {
		_ = s.quota.Reserve(-len(s.nodes[removed].data)) // Giving back cannot fail.
		delete(s.nodes, removed)
	}
	return nil
}

func (s *store) Rename(_ context.Context, from, to string) error {
	from = cleanPath(from)
	to = cleanPath(to)
	moving := s.subtree(from)
	becomesTooLong := func(name string) bool { return len(name)-len(from)+len(to) > maxPath }
	switch {
	case len(moving) == 0 || !s.isDir(path.Dir(to)):
		return fs.ErrNotExist
	case s.nodes[to] != nil:
		return fs.ErrExist
	case isWithin(to, from) || slices.ContainsFunc(moving, becomesTooLong):
		return fs.ErrInvalid
	}
	for _, name := range moving {
		moved := *s.nodes[name]
		target := to + name[len(from):]
		moved.name = path.Base(target)
		moved.changed = true
		delete(s.nodes, name)
		s.nodes[target] = &moved
	}
	return nil
}

// OpenFile writes only whole files, which is all that WebDAV does.
func (s *store) OpenFile(_ context.Context, name string, flag int, _ os.FileMode) (webdav.File, error) {
	name = cleanPath(name)
	writing := flag&os.O_TRUNC != 0
	if writing {
		if err := s.write(name, nil); err != nil {
			return nil, err
		}
	}
	n := s.nodes[name]
	if n == nil {
		return nil, fs.ErrNotExist
	}
	return &file{Reader: bytes.NewReader(n.data), store: s, path: name, node: n, writing: writing}, nil
}

// A file is an open node. What is written to it is stored on Close.
type file struct {
	*bytes.Reader
	store   *store
	path    string
	node    *node
	writing bool
	written []byte
}

func (f *file) Stat() (fs.FileInfo, error) { return f.node, nil }

func (f *file) Readdir(int) ([]fs.FileInfo, error) {
	return httpkit.Map(f.store.children(f.path), func(n *node) fs.FileInfo { return n }), nil
}

func (f *file) Write(p []byte) (int, error) {
	f.written = append(f.written, p...)
	return len(p), nil
}

func (f *file) Close() error {
	if !f.writing {
		return nil
	}
	return f.store.write(f.path, f.written)
}
