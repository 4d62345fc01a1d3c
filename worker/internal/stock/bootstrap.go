package stock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const suite = "bookworm"

// Bootstrap writes a tar of a minimal Debian for a GOARCH, made on this host from Debian's packages.
// GAUNTLET_DEBIAN_MIRROR names another mirror than the usual one.
func Bootstrap(ctx context.Context, arch string, tar, progress io.Writer) error {
	mirror := os.Getenv("GAUNTLET_DEBIAN_MIRROR")
	if tool := find("mmdebstrap"); tool != "" {
		args := []string{"--variant=apt", "--format=tar", "--architectures=" + arch}
		for _, unwanted := range []string{"doc", "locale", "man"} {
			args = append(args, "--dpkgopt=path-exclude=/usr/share/"+unwanted+"/*")
		}
		args = append(args, suite, "-")
		if mirror != "" {
			args = append(args, mirror)
		}
		return run(ctx, tar, progress, tool, args...)
	}
	tool := find("debootstrap")
	if tool != "" && os.Geteuid() == 0 {
		return debootstrap(ctx, tool, arch, mirror, tar, progress)
	}
	return errors.New("building from Debian's packages needs mmdebstrap: run scripts/setup.sh, or apt-get install mmdebstrap uidmap")
}

func debootstrap(ctx context.Context, tool, arch, mirror string, tar, progress io.Writer) error {
	root, err := os.MkdirTemp("", "gauntlet-debian-")
	if err != nil {
		return err
	}
	// An interrupted debootstrap can leave /proc and /sys mounted in there, which must not be entered.
	defer func() {
		_ = run(context.WithoutCancel(ctx), progress, progress, "rm", "-rf", "--one-file-system", root)
	}()
	tree := filepath.Join(root, "tree")
	args := []string{"--variant=minbase", "--arch=" + arch, suite, tree}
	if mirror != "" {
		args = append(args, mirror)
	}
	if err := run(ctx, progress, progress, tool, args...); err != nil {
		return err
	}
	return run(ctx, tar, progress, "tar", "--create", "--directory", tree, "--one-file-system", "--numeric-owner",
		"--exclude=./var/cache/apt/archives/*.deb", ".")
}

func find(tool string) string {
	for _, name := range []string{tool, "/usr/sbin/" + tool} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func run(ctx context.Context, stdout, stderr io.Writer, tool string, args ...string) error {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	// These tools unmount and clean up when they are asked to stop.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(tool), err)
	}
	return nil
}
