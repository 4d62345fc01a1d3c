package dockerfile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// mountsDir holds the caches, and whatever a mount hides. The last step of the build removes it.
const mountsDir = "/.build-mounts"

// The classic builder mounts nothing. So a step before the RUN moves each target aside and puts the mount's content in its
// place, and a step after the RUN undoes that.
const (
	// mountScript takes six arguments for each mount: its type, target, hiding place, content, owner and mode. It lists
	// the folders that it makes above a target, so that unmountScript can remove those that stay empty.
	mountScript = `cd /; while [ $# -gt 0 ]; do ` +
		`mkdir -p "$(dirname "$3")"; : >"$3.made"; parent=$(dirname "$2"); ` +
		`while [ ! -e "$parent" ]; do echo "$parent" >>"$3.made"; parent=$(dirname "$parent"); done; ` +
		`mkdir -p "$(dirname "$2")"; ` +
		`if [ -e "$2" ] || [ -L "$2" ]; then mv "$2" "$3"; fi; ` +
		`case $1 in ` +
		`bind) mv "$4" "$2";; ` +
		`tmpfs) mkdir -m 1777 "$2";; ` +
		`cache) [ -d "$4" ] || { mkdir -m "$6" "$4"; chown "$5" "$4"; }; ln -s "$4" "$2";; ` +
		`esac; shift 6; done`
	// unmountScript takes two arguments for each mount: its target and its hiding place.
	unmountScript = `cd /; while [ $# -gt 0 ]; do ` +
		`rm -rf "$1"; ` +
		`if [ -e "$2" ] || [ -L "$2" ]; then mkdir -p "$(dirname "$1")"; mv "$2" "$1"; fi; ` +
		`while read -r parent; do rmdir "$parent" 2>/dev/null || true; done <"$2.made"; ` +
		`shift 2; done`
)

// withMounts surrounds the step that writeRun adds with the steps that stand in for its mounts.
func (s *stage) withMounts(mounts []*instructions.Mount, writeRun func()) error {
	if len(mounts) == 0 {
		writeRun()
		return nil
	}
	// A mount inside another must come after it.
	slices.SortStableFunc(mounts, func(a, b *instructions.Mount) int {
		return strings.Compare(s.absolute(a.Target), s.absolute(b.Target))
	})
	var toMount, toUnmount []string
	for i, mount := range mounts {
		if err := checkMount(mount); err != nil {
			return err
		}
		target := s.absolute(mount.Target)
		if target == "/" {
			return errors.New("a mount cannot cover /")
		}
		content, err := s.mountContent(mount, i)
		if err != nil {
			return err
		}
		hidden := fmt.Sprintf("%s/hidden-%d", mountsDir, i)
		owner := fmt.Sprintf("%d:%d", valueOr(mount.UID, 0), valueOr(mount.GID, 0))
		mode := fmt.Sprintf("%o", valueOr(mount.Mode, 0o755))
		toMount = append(toMount, string(mount.Type), target, hidden, content, owner, mode)
		toUnmount = slices.Insert(toUnmount, 0, target, hidden)
	}
	s.hasMounted = true
	s.runAsRoot(mountScript, toMount...)
	writeRun()
	s.runAsRoot(unmountScript, toUnmount...)
	return nil
}

// mountContent returns where the content of a mount is kept. For a bind mount, it adds the step that copies it there.
func (s *stage) mountContent(mount *instructions.Mount, number int) (string, error) {
	if mount.Type != instructions.MountTypeBind {
		id := cmp.Or(mount.CacheID, path.Clean(mount.Target))
		return fmt.Sprintf("%s/cache-%.8x", mountsDir, sha256.Sum256([]byte(id))), nil
	}
	from, err := s.source(mount.From)
	if err != nil {
		return "", err
	}
	content := fmt.Sprintf("%s/bind-%d", mountsDir, number)
	s.writeCopy("COPY", copyFlags{from: from}, []string{cmp.Or(mount.Source, ".")}, content)
	return content, nil
}

func valueOr(value *uint64, otherwise uint64) uint64 {
	if value == nil {
		return otherwise
	}
	return *value
}
