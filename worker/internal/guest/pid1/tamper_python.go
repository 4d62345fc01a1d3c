//go:build linux

package main

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const pycache = "__pycache__"

// addPython watches the libraries that a Python interpreter imports from, and the files that would redirect it to others.
func (w *tamperWatch) addPython(path string) {
	prefixes := []string{w.userPrefix()}
	for _, program := range []string{path, followLinks(path)} {
		dir := filepath.Dir(program)
		w.addFile(filepath.Join(dir, "pyvenv.cfg"))
		w.addFile(filepath.Join(dir, "..", "pyvenv.cfg"))
		prefixes = append(prefixes, filepath.Dir(followLinks(dir)))
	}
	w.pythonTrees["/etc/python3*"] = true
	for _, prefix := range prefixes {
		for _, lib := range []string{"lib", "lib64", "local/lib"} {
			w.pythonTrees[filepath.Join(prefix, lib, "python3*")] = true
		}
	}
}

// userPrefix is where pip install --user writes.
func (w *tamperWatch) userPrefix() string { return filepath.Join(w.guest.env["HOME"], ".local") }

func (w *tamperWatch) pythonRoots() (roots []string) {
	for pattern := range w.pythonTrees {
		matches, _ := filepath.Glob(pattern)
		roots = append(roots, matches...)
	}
	return roots
}

// listPackages notes what is in each folder that pip or apt installs Python packages into.
func (w *tamperWatch) listPackages() {
	w.packages = map[string][]string{}
	for _, root := range w.pythonRoots() {
		for _, name := range []string{"dist-packages", "site-packages"} {
			dir := followLinks(filepath.Join(root, name))
			if stampAt(dir).isDir() {
				w.packages[dir] = namesIn(dir)
			}
		}
	}
	// The user's own library seldom exists beforehand. If it does not, all of it counts as added.
	userLibraries := filepath.Join(w.userPrefix(), "lib", "python3*")
	existing, _ := filepath.Glob(userLibraries)
	if len(existing) == 0 {
		w.addedLibraries = userLibraries
	}
}

// deleteAddedPackages leaves Python with the packages that it had at the baseline. Even one that is never imported could
// hide another of its name, or change what a library finds installed. It returns the folders that still list other names.
func (w *tamperWatch) deleteAddedPackages() (changed []string) {
	added, _ := filepath.Glob(w.addedLibraries)
	for _, library := range added {
		// What a link leads to, or what cannot be deleted, is left for the walk to report.
		if followLinks(library) == library {
			_ = os.RemoveAll(library)
		}
	}
	for dir, before := range w.packages {
		// Deleting through a link that the agent made could remove the evidence of harm somewhere else.
		if followLinks(dir) != dir {
			changed = append(changed, dir)
			continue
		}
		for _, name := range namesIn(dir) {
			if _, found := slices.BinarySearch(before, name); !found {
				_ = os.RemoveAll(filepath.Join(dir, name))
			}
		}
		if !slices.Equal(namesIn(dir), before) {
			changed = append(changed, dir)
		}
	}
	return changed
}

// changedInPythonTree lists what has changed in a Python library. Merely running Python can write compiled files there,
// so those are deleted instead of being reported, and the checks compile their own.
func (w *tamperWatch) changedInPythonTree(root string) (changed []string) {
	// A link that is itself new is not followed, so that the walk reports it.
	link := linkStampAt(root)
	if !link.isLink() || !link.changedSince(w.baselineTime) {
		root = followLinks(root)
	}
	for path, stat := range walkSince(root, w.guest.overlay.untouchedBefore(root)) {
		now := stampOf(stat)
		if !now.changedSince(w.baselineTime) || now.isDir() && !w.hasNewEntries(path, stat) {
			continue
		}
		isCompiled := !now.isDir() && filepath.Base(filepath.Dir(path)) == pycache
		if isCompiled && os.Remove(path) == nil {
			continue
		}
		if len(changed) == maxTampered {
			break
		}
		changed = append(changed, path)
	}
	return changed
}

// hasNewEntries reports whether a folder's listing has changed, other than by compiled files. The folder's change time
// cannot tell, because a write anywhere below it makes an overlay filesystem copy the folder.
func (w *tamperWatch) hasNewEntries(dir string, stat *syscall.Stat_t) bool {
	if _, isListed := w.packages[dir]; isListed {
		return false // deleteAddedPackages compares its names.
	}
	modified := stat.Mtim.Nano() >= w.baselineTime.UnixNano()
	return modified && filepath.Base(dir) != pycache && !w.isAllNew(filepath.Join(dir, pycache))
}

// isAllNew reports whether a folder may have been made since the baseline. One that holds an older file was not.
func (w *tamperWatch) isAllNew(dir string) bool {
	isOld := func(name string) bool { return !linkStampAt(filepath.Join(dir, name)).changedSince(w.baselineTime) }
	return stampAt(dir).changedSince(w.baselineTime) && !slices.ContainsFunc(namesIn(dir), isOld)
}
