package rig

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// binaryVariable names a ready binary, to be used instead of building one.
const binaryVariable = "GAUNTLET_BINARY"

// Binary returns the path of the gauntlet binary, built from this checkout. Test packages share one copy.
var Binary = sync.OnceValues(func() (string, error) {
	ready := os.Getenv(binaryVariable)
	if ready != "" {
		return filepath.Abs(ready)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "gauntlet-test", fmt.Sprintf("%.6x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "gauntlet")
	return path, withLock(dir, func() error { return Build(path) })
})

// withLock runs work while no other test process works in the folder.
func withLock(dir string, work func() error) error {
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// Root returns the top folder of the checkout that holds the working directory.
func Root() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the checkout; run this inside it, or set %s: %w", binaryVariable, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Build builds gauntlet at path, with any further flags for `go build`.
func Build(path string, flags ...string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	if err := buildFrom(root, path, flags...); err != nil {
		return err
	}
	// `go test` reuses a result until a file that the test looked at changes, and it does not see the build look.
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

func buildFrom(source, path string, flags ...string) error {
	cmd := exec.Command("go", append(append([]string{"build", "-buildvcs=false", "-o", path}, flags...), "./cmd/gauntlet")...)
	cmd.Dir = source
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build gauntlet in %s: %w\n%s", source, err, out)
	}
	return nil
}
