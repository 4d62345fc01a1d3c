//go:build linux

package main

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	maxBaselineFiles = 50_000
	maxScannedFiles  = 500_000
)

// workspace is the working directory as it was at the baseline.
type workspace struct {
	root  string
	files map[string]stamp
	// partial means that there were more than maxBaselineFiles files.
	partial      bool
	baselineTime time.Time
}

func scanWorkspace(dir string) *workspace {
	w := &workspace{root: followLinks(dir), files: map[string]stamp{}}
	for path, stat := range walk(w.root) {
		if len(w.files) == maxBaselineFiles {
			w.partial = true
			break
		}
		file := stampOf(stat)
		if !file.isDir() {
			w.files[path] = file
		}
	}
	return w
}

type changeList struct {
	protocol.Changes
	files     []changedFile
	pathBytes int
}

type changedFile struct {
	path, change string
	now          stamp
}

func (l *changeList) add(path, change string, now stamp) {
	l.pathBytes += len(path)
	if l.Count == protocol.MaxChanges || l.pathBytes > protocol.MaxPathBytes {
		l.Omitted++
		return
	}
	l.Count++
	l.files = append(l.files, changedFile{path: path, change: change, now: now})
}

// changes lists deletions and modifications first, and then new files from the top down. A reader is shown only the
// start of the list, so a flood of installed packages must come after the agent's own work.
func (w *workspace) changes() *changeList {
	list := &changeList{}
	list.Incomplete = w.partial
	for _, path := range slices.Sorted(maps.Keys(w.files)) {
		now := linkStampAt(path)
		if !now.exists() || now.isDir() {
			list.add(path, "deleted", stamp{})
		} else if now != w.files[path] {
			list.add(path, "modified", now)
		}
	}
	firstAdded := list.Count
	w.listNewFiles(list)
	slices.SortStableFunc(list.files[firstAdded:], func(a, b changedFile) int {
		return cmp.Compare(strings.Count(a.path, "/"), strings.Count(b.path, "/"))
	})
	return list
}

func (w *workspace) listNewFiles(list *changeList) {
	scanned := 0
	for path, stat := range walk(w.root) {
		scanned++
		if scanned > maxScannedFiles {
			list.Incomplete = true
			return
		}
		now := stampOf(stat)
		if now.isDir() && len(path) > maxFolderPath {
			list.Incomplete = true
		}
		// A partial baseline lacks some old files, so only the change time can tell those from new ones.
		isOld := w.files[path].exists() || w.partial && !now.changedSince(w.baselineTime)
		if !isOld && !now.isDir() {
			list.add(path, "added", now)
		}
	}
}

// sendChanges streams the files' contents, since the guest shares the agent's memory limit and has no room for them.
func (g *guest) sendChanges(stream *protocol.Stream, budget protocol.Contents) {
	const bufferSize = 32 << 10
	baseline := g.baseline.Load()
	if baseline == nil {
		reply(stream, nil, errNoBaseline)
		return
	}
	list := baseline.workspace.changes()
	out := bufio.NewWriterSize(stream, bufferSize)
	// A failed write means that the worker has stopped waiting, and every later write fails too.
	_ = protocol.Send(out, protocol.NewReply(list.Changes, nil))
	for i, file := range list.files {
		sent, err := file.send(out, budget.Limit(i))
		if err != nil {
			return
		}
		budget.Total -= sent
	}
	_ = out.Flush()
}

// send writes a change and at most limit bytes of its file. It returns the number of the file's bytes that it wrote.
func (f changedFile) send(out io.Writer, limit int64) (int64, error) {
	hasContent := f.now.isRegular() && f.now.size > 0
	change := protocol.Change{Path: []byte(f.path), Change: f.change, Size: f.now.size, Cut: hasContent}
	if !hasContent || limit == 0 {
		return 0, protocol.Send(out, change)
	}
	file, err := openRegular(f.path, os.O_RDONLY)
	if err != nil {
		return 0, protocol.Send(out, change)
	}
	defer file.Close()
	change.Length = min(change.Size, limit)
	change.Cut = change.Length < change.Size
	if err := protocol.Send(out, change); err != nil {
		return 0, err
	}
	// The length has been promised, and a process that was left running can shorten the file. Zeros make up the rest.
	return io.CopyN(out, io.MultiReader(file, zeros{}), change.Length)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
