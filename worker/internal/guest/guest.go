// Package guest supplies the static Linux program that runs as the first process of every sandbox.
//
// The main binary cannot be that program: it may be linked dynamically, or built for another system than the engine's.
// So a release carries prebuilt guests, and any other build carries their source and compiles it once into a cache.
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
)

//go:embed protocol/*.go pid1/*.go pid1/session.*
var source embed.FS

const goMod = "module github.com/gauntlet-grid/gauntlet/worker/internal/guest\n\ngo 1.26.0\n"

// Version identifies the guest that this binary speaks to, for a GOARCH.
func Version(arch string) string {
	sum := sha256.New()
	_ = eachSource(func(path string, content []byte) error { // Embedded files cannot fail to be read.
		fmt.Fprintf(sum, "%s %d\n%s", path, len(content), content)
		return nil
	})
	return fmt.Sprintf("%s-%x", arch, sum.Sum(nil)[:8])
}

// Binary returns the guest for a GOARCH.
func Binary(ctx context.Context, arch string) ([]byte, error) {
	if arch != "amd64" && arch != "arm64" {
		return nil, fmt.Errorf("the Docker engine runs on %s, and sandboxes need amd64 or arm64", arch)
	}
	if binary := prebuilt(arch); binary != nil {
		return binary, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return compile(ctx, arch)
	}
	path := filepath.Join(cache, "gauntlet", "guest-"+Version(arch))
	if binary, err := os.ReadFile(path); err == nil {
		return binary, nil
	}
	binary, err := compile(ctx, arch)
	if err == nil {
		_ = store(path, binary) // Without the cache, the next process compiles it again.
	}
	return binary, err
}

func compile(ctx context.Context, arch string) ([]byte, error) {
	tool, err := exec.LookPath("go")
	if err != nil {
		tool, err = exec.LookPath("/usr/local/go/bin/go")
		if err != nil {
			return nil, errors.New("this build of gauntlet compiles the sandbox's guest at first use, and go is not on the PATH: add it, or use a release archive")
		}
	}
	dir, err := os.MkdirTemp("", "gauntlet-guest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := unpack(dir); err != nil {
		return nil, err
	}
	build := exec.CommandContext(ctx, tool, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "guest", "./pid1")
	build.Dir = dir
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOFLAGS=-mod=mod", "GOWORK=off")
	if _, err := os.UserCacheDir(); err != nil && os.Getenv("GOCACHE") == "" {
		build.Env = append(build.Env, "GOCACHE="+filepath.Join(dir, ".cache"))
	}
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the sandbox's guest: %w: %s", err, output)
	}
	return os.ReadFile(filepath.Join(dir, "guest"))
}

func unpack(dir string) error {
	write := func(path string, content []byte) error {
		path = filepath.Join(dir, path)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	return errors.Join(write("go.mod", []byte(goMod)), eachSource(write))
}

func eachSource(visit func(path string, content []byte) error) error {
	return fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		content, err := source.ReadFile(path)
		if err != nil {
			return err
		}
		return visit(path, content)
	})
}

// store writes a file so that no other process can find it half written.
func store(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
