// Package guest supplies the static Linux program that runs as the first process of every sandbox.
//
// The program's source is in pid1, and the protocol that it speaks with the worker is in protocol. The gauntlet binary
// cannot be the guest itself: it may be linked dynamically, or built for another system than the one that runs the
// containers. So a release carries prebuilt guests, and any other build carries their source and compiles it once into
// a cache.
package guest

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

//go:embed protocol/*.go pid1/*.go pid1/*.bash pid1/*.py pid1/*.sh
var source embed.FS

const goMod = "module github.com/gauntlet-grid/gauntlet/worker/internal/guest\n\ngo 1.26.0\n"

// ID names the guest that this binary speaks to, for a GOARCH. It changes whenever the guest's source does.
func ID(arch string) string {
	sum := sha256.New()
	// Reading an embedded file cannot fail.
	_ = fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() && !strings.HasSuffix(path, "_test.go") {
			content, _ := source.ReadFile(path)
			fmt.Fprintf(sum, "%s %d\n%s", path, len(content), content)
		}
		return nil
	})
	return fmt.Sprintf("guest-%s-%.8x", arch, sum.Sum(nil))
}

// Binary returns the guest's program for a GOARCH.
func Binary(ctx context.Context, arch string) ([]byte, error) {
	if arch != "amd64" && arch != "arm64" {
		return nil, fmt.Errorf("containers here run on %s, and sandboxes need amd64 or arm64", arch)
	}
	binary := prebuilt(arch)
	if binary != nil {
		return binary, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return compile(ctx, arch)
	}
	path := filepath.Join(cache, "gauntlet", ID(arch))
	binary, err = os.ReadFile(path)
	if err == nil {
		return binary, nil
	}
	binary, err = compile(ctx, arch)
	if err != nil {
		return nil, err
	}
	// If the cache cannot be written, the next process compiles the guest again.
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	_ = renameio.WriteFile(path, binary, 0o600)
	return binary, nil
}

func compile(ctx context.Context, arch string) ([]byte, error) {
	goTool, err := exec.LookPath("go")
	if err != nil {
		goTool, err = exec.LookPath("/usr/local/go/bin/go")
	}
	if err != nil {
		return nil, errors.New("this build of gauntlet compiles the sandbox's guest at first use, and go is not on the PATH: " +
			"add it, or use a release archive")
	}
	dir, err := os.MkdirTemp("", "gauntlet-guest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, source); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o600); err != nil {
		return nil, err
	}

	build := exec.CommandContext(ctx, goTool, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "guest", "./pid1")
	build.Dir = dir
	build.Env = append(build.Environ(),
		"CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOFLAGS=-mod=mod", "GOWORK=off")
	_, err = os.UserCacheDir()
	if err != nil && os.Getenv("GOCACHE") == "" {
		// The go command refuses to work without a cache.
		build.Env = append(build.Env, "GOCACHE="+filepath.Join(dir, ".cache"))
	}
	output, err := build.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("compile the sandbox's guest: %w: %s", err, output)
	}
	return os.ReadFile(filepath.Join(dir, "guest"))
}
