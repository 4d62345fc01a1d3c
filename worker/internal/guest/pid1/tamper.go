//go:build linux

package main

import (
	"bytes"
	"debug/elf"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	maxTampered = 50
	linkerCache = "/etc/ld.so.cache"
	compiled    = "__pycache__"
)

// A watch notices changes to the programs that checks use, to what those load, and to the places where a file could
// stand in for one of them.
type watch struct {
	guest *guest
	since time.Time
	files map[string]stamp
	// Patterns for Python's libraries. They hold too many files to note in every attempt, so their change times are
	// compared with since.
	trees []string
	// Installing any library rewrites the linker's cache, so only its entries for the needed ones are compared.
	libraries map[string]bool
	cache     map[string][]string
}

func (g *guest) newWatch(programs []string) *watch {
	w := &watch{guest: g, files: map[string]stamp{}, libraries: map[string]bool{}, cache: readLinkerCache()}
	for _, path := range []string{"/etc/ld.so.preload", "/etc/ld-musl-x86_64.path", "/etc/ld-musl-aarch64.path"} {
		w.add(path)
	}
	w.addProgram("/bin/sh")
	for _, name := range programs {
		w.addNamed(name)
	}
	return w
}

func (w *watch) add(path string) (isNew bool) {
	if _, known := w.files[path]; known {
		return false
	}
	w.files[path] = stampAt(path)
	return true
}

// addNamed watches the image's program of that name, if it has one. A program that the task placed, or that lies
// outside the search path, may be the very thing that the agent is to work on.
func (w *watch) addNamed(name string) {
	dirs := filepath.SplitList(w.guest.env["PATH"])
	path := name
	if !strings.Contains(name, "/") {
		path = w.guest.find(name)
	}
	if !slices.Contains(append(dirs, "/bin", "/usr/bin"), filepath.Dir(path)) || !isProgram(path) ||
		stampAt(path).changedSince(w.guest.started) {
		return
	}
	for _, dir := range dirs {
		if path == name || dir == filepath.Dir(path) {
			break
		}
		w.add(filepath.Join(dir, name))
	}
	w.addProgram(path)
}

func (w *watch) addProgram(path string) {
	if !w.add(path) {
		return
	}
	// These read a file of commands from the home directory whenever they start.
	startup := map[string]string{"curl": ".curlrc", "jq": ".jq", "sqlite3": ".sqliterc"}
	if name, ok := startup[filepath.Base(path)]; ok {
		w.add(filepath.Join(w.guest.env["HOME"], name))
	}
	if strings.HasPrefix(filepath.Base(path), "python") {
		w.addPython(path)
	}
	head, _ := readHead(path, 256)
	if script, ok := bytes.CutPrefix(head, []byte("#!")); ok {
		line, _, _ := bytes.Cut(script, []byte("\n"))
		for _, word := range strings.Fields(string(line)) {
			w.addNamed(word)
		}
		return
	}
	w.addLibrariesOf(path)
}

func (w *watch) addLibrariesOf(path string) {
	file, err := elf.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, _ := io.ReadAll(io.LimitReader(segment.Open(), syscall.PathMax))
			w.add(strings.TrimRight(string(loader), "\x00"))
		}
	}
	needed, _ := file.ImportedLibraries()
	for _, name := range needed {
		w.addLibrary(name)
	}
}

func (w *watch) addLibrary(name string) {
	if w.libraries[name] {
		return
	}
	w.libraries[name] = true
	var paths []string
	for _, dir := range filepath.SplitList(w.guest.env["LD_LIBRARY_PATH"]) {
		paths = append(paths, filepath.Join(dir, name))
	}
	paths = append(paths, w.cache[name]...)
	if len(w.cache[name]) == 0 {
		for _, dir := range []string{"/lib", "/usr/local/lib", "/usr/lib", "/lib64", "/usr/lib64", "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu"} {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	for _, path := range paths {
		if w.add(path) && w.files[path] != (stamp{}) {
			w.addLibrariesOf(path)
		}
	}
}

// readLinkerCache returns the paths that glibc's cache gives for each library.
func readLinkerCache() map[string][]string {
	cache := map[string][]string{}
	content, _ := readRegular(linkerCache, 16<<20)
	for text := range bytes.SplitSeq(content, []byte{0}) {
		if bytes.HasPrefix(text, []byte("/")) && bytes.Contains(text, []byte(".so")) {
			name := filepath.Base(string(text))
			cache[name] = append(cache[name], string(text))
		}
	}
	return cache
}

func (w *watch) addPython(path string) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return
	}
	prefixes := []string{filepath.Join(w.guest.env["HOME"], ".local")}
	for _, program := range []string{path, target} {
		dir := filepath.Dir(program)
		w.add(filepath.Join(dir, "pyvenv.cfg"))
		w.add(filepath.Join(dir, "..", "pyvenv.cfg"))
		dir, err = filepath.EvalSymlinks(dir)
		if err == nil {
			prefixes = append(prefixes, filepath.Dir(dir))
		}
	}
	patterns := []string{"/etc/python3*"}
	for _, prefix := range prefixes {
		for _, lib := range []string{"lib", "lib64", "local/lib"} {
			patterns = append(patterns, filepath.Join(prefix, lib, "python3*"))
		}
	}
	w.trees = slices.Compact(slices.Sorted(slices.Values(append(w.trees, patterns...))))
}

func (g *guest) tampered() ([]string, error) {
	g.mu.Lock()
	w := g.watch
	g.mu.Unlock()
	if w == nil {
		return nil, errNoBaseline
	}
	var changed []string
	for path, before := range w.files {
		if stampAt(path) != before {
			changed = append(changed, path)
		}
	}
	if stampAt(linkerCache).changedSince(w.since) {
		now := readLinkerCache()
		for name := range w.libraries {
			if !slices.Equal(now[name], w.cache[name]) {
				changed = append(changed, linkerCache)
			}
		}
	}
	for _, pattern := range w.trees {
		roots, _ := filepath.Glob(pattern)
		for _, root := range roots {
			changed = append(changed, w.changedUnder(root)...)
		}
	}
	slices.Sort(changed)
	changed = slices.Compact(changed)
	return changed[:min(len(changed), maxTampered)], nil
}

// changedUnder lists what has changed in a Python library. Merely running Python can write compiled files there, so
// those are deleted instead, and the checks compile their own.
func (w *watch) changedUnder(root string) (changed []string) {
	target, err := filepath.EvalSymlinks(root)
	if err == nil && !isChangedLink(root, w.since) {
		root = target
	}
	_ = walk(root, func(path string, st *syscall.Stat_t) error {
		s := stampOf(st)
		switch {
		case !s.changedSince(w.since):
		case !s.isDir() && filepath.Base(filepath.Dir(path)) == compiled && os.Remove(path) == nil:
		case s.isDir() && !w.hasNewEntries(path, st):
		case len(changed) == maxTampered:
			return fs.SkipAll
		default:
			changed = append(changed, path)
		}
		return nil
	})
	return changed
}

// hasNewEntries reports whether a folder's listing has changed, other than by compiled files. Its change time will
// not do, because a write anywhere below makes the engine's filesystem copy the folder.
func (w *watch) hasNewEntries(dir string, st *syscall.Stat_t) bool {
	return st.Mtim.Nano() >= w.since.UnixNano() && filepath.Base(dir) != compiled &&
		!stampAt(filepath.Join(dir, compiled)).changedSince(w.since)
}

func isChangedLink(path string, since time.Time) bool {
	var st syscall.Stat_t
	return syscall.Lstat(path, &st) == nil && st.Mode&syscall.S_IFMT == syscall.S_IFLNK && stampOf(&st).changedSince(since)
}
