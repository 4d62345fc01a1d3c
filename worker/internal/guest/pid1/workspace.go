//go:build linux

package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	maxBaselineFiles = 50_000
	maxScannedFiles  = 500_000
	// The files in a folder with a longer path than this may be too long for the kernel to look up.
	maxFolderPath = syscall.PathMax - 257
)

var errNoBaseline = errors.New("no baseline was taken")

// workspace is the working directory as it was before the agent.
type workspace struct {
	root  string
	files map[string]stamp
	// partial means that there were more files than are noted.
	partial bool
	taken   time.Time
}

func (g *guest) baseline(call protocol.Baseline) {
	w := &workspace{root: g.workdir, files: map[string]stamp{}}
	if target, err := filepath.EvalSymlinks(w.root); err == nil {
		w.root = target
	}
	_ = walk(w.root, func(path string, st *syscall.Stat_t) error {
		if len(w.files) == maxBaselineFiles {
			w.partial = true
			return fs.SkipAll
		}
		s := stampOf(st)
		if !s.isDir() {
			w.files[path] = s
		}
		return nil
	})
	g.procs.noteSetup()
	network := readNetwork(g.procs.ofSetup() != nil)
	watch := g.newWatch(call.Programs)
	w.taken = nextTick()
	watch.since = w.taken
	g.mu.Lock()
	defer g.mu.Unlock()
	g.workspace = w
	g.watch = watch
	g.network = network
}

// changeList holds changed files, up to the limits.
type changeList struct {
	protocol.Changes
	files     []changedFile
	pathBytes int
}

type changedFile struct {
	path, change string
	size         int64
	regular      bool
}

func (l *changeList) add(path, change string, now stamp) {
	l.pathBytes += len(path)
	if l.Count == protocol.MaxChanges || l.pathBytes > protocol.MaxPathBytes {
		l.Omitted++
		return
	}
	l.Count++
	l.files = append(l.files, changedFile{path: path, change: change, size: now.size, regular: now.mode&syscall.S_IFMT == syscall.S_IFREG})
}

// changes lists deletions and modifications first, and then new files from the top down. That way a flood of installed
// packages comes after the agent's own work, and is what a reader is not shown.
func (w *workspace) changes() *changeList {
	list := &changeList{}
	list.Incomplete = w.partial
	for _, path := range slices.Sorted(maps.Keys(w.files)) {
		var st syscall.Stat_t
		if syscall.Lstat(path, &st) != nil || stampOf(&st).isDir() {
			list.add(path, "deleted", stamp{})
		} else if now := stampOf(&st); now != w.files[path] {
			list.add(path, "modified", now)
		}
	}
	firstAdded := list.Count
	scanned := 0
	_ = walk(w.root, func(path string, st *syscall.Stat_t) error {
		scanned++
		if scanned > maxScannedFiles {
			list.Incomplete = true
			return fs.SkipAll
		}
		_, known := w.files[path]
		now := stampOf(st)
		if now.isDir() && len(path) > maxFolderPath {
			list.Incomplete = true
		}
		// Beyond a baseline that was cut short, only the time tells.
		if !known && !now.isDir() && (!w.partial || now.changedSince(w.taken)) {
			list.add(path, "added", now)
		}
		return nil
	})
	slices.SortStableFunc(list.files[firstAdded:], func(a, b changedFile) int {
		return cmp.Compare(strings.Count(a.path, "/"), strings.Count(b.path, "/"))
	})
	return list
}

// sendChanges streams the files' contents, since the guest shares the agent's memory limit and cannot hold them.
func (g *guest) sendChanges(s *protocol.Stream, want protocol.Contents) {
	g.mu.Lock()
	w := g.workspace
	g.mu.Unlock()
	if w == nil {
		reply(s, nil, errNoBaseline)
		return
	}
	list := w.changes()
	out := bufio.NewWriterSize(s, 32<<10)
	// A failed write means that the worker no longer waits, and every later write fails too.
	_ = protocol.Send(out, protocol.NewReply(list.Changes, nil))
	left := want.Total
	for i, f := range list.files {
		limit := min(want.Each, max(left, 0))
		if i < protocol.ShownChanges {
			limit = max(limit, protocol.ShownHead)
		}
		sent, err := f.send(out, limit)
		if err != nil {
			return
		}
		left -= sent
	}
	_ = out.Flush()
}

// send writes a change and at most limit bytes of its file, and returns how many those were.
func (f changedFile) send(out io.Writer, limit int64) (int64, error) {
	change := protocol.Change{Path: []byte(f.path), Change: f.change, Size: f.size, Cut: f.regular && f.size > 0}
	if !change.Cut || limit == 0 {
		return 0, protocol.Send(out, change)
	}
	file, err := openRegular(f.path, os.O_RDONLY)
	if err != nil {
		return 0, protocol.Send(out, change)
	}
	defer file.Close()
	change.Length = min(f.size, limit)
	change.Cut = change.Length < f.size
	if err := protocol.Send(out, change); err != nil {
		return 0, err
	}
	// A process that was left running can shorten the file meanwhile, and the length has been promised.
	return io.CopyN(out, io.MultiReader(file, zeros{}), change.Length)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
