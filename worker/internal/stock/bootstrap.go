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

	"github.com/gauntlet-grid/gauntlet/worker/internal/mirror"
)

const (
	debianSuite = "bookworm"
	// stopTimeout is how long a tool has to clean up after it has been asked to stop.
	stopTimeout = 30 * time.Second
)

// Bootstrap makes a minimal Debian for a GOARCH from Debian's packages, on this machine, and writes it as a tar.
// GAUNTLET_DEBIAN_MIRROR names a mirror to use in place of the usual one. The result does not name it.
func Bootstrap(ctx context.Context, arch string, tar, progress io.Writer) error {
	tool := findTool("mmdebstrap")
	if tool != "" {
		args := []string{"--variant=apt", "--format=tar", "--architectures=" + arch, "--customize-hook=" + forgetHostScript()}
		for _, unwanted := range []string{"doc", "locale", "man"} {
			args = append(args, "--dpkgopt=path-exclude=/usr/share/"+unwanted+"/*")
		}
		args = append(args, targetArgs("-")...)
		return runTool(ctx, tar, progress, tool, args...)
	}
	tool = findTool("debootstrap")
	if tool != "" && os.Geteuid() == 0 {
		return debootstrap(ctx, tool, arch, tar, progress)
	}
	return errors.New("building from Debian's packages needs mmdebstrap: " +
		"run scripts/setup.sh, or apt-get install mmdebstrap uidmap")
}

func debootstrap(ctx context.Context, tool, arch string, tar, progress io.Writer) error {
	root, err := os.MkdirTemp("", "gauntlet-debian-")
	if err != nil {
		return err
	}
	// An interrupted debootstrap can leave /proc and /sys mounted under root, and the removal must not enter them.
	defer func() {
		_ = runTool(context.WithoutCancel(ctx), progress, progress, "rm", "-rf", "--one-file-system", root)
	}()
	tree := filepath.Join(root, "tree")
	args := append([]string{"--variant=minbase", "--arch=" + arch}, targetArgs(tree)...)
	if err := runTool(ctx, progress, progress, tool, args...); err != nil {
		return err
	}
	if err := runTool(ctx, progress, progress, "sh", "-c", forgetHostScript(), "sh", tree); err != nil {
		return err
	}
	return runTool(ctx, tar, progress, "tar", "--create", "--directory", tree, "--one-file-system", "--numeric-owner",
		"--exclude=./var/cache/apt/archives/*.deb", ".")
}

// targetArgs returns the last arguments of either tool: the suite, where to write, and the mirror if one is set.
func targetArgs(target string) []string {
	args := []string{debianSuite, target}
	if mirror.Debian() != "" {
		args = append(args, mirror.Debian())
	}
	return args
}

// findTool returns the path of a program, or "". It also looks in /usr/sbin, which an ordinary user's PATH lacks.
func findTool(tool string) string {
	for _, name := range []string{tool, "/usr/sbin/" + tool} {
		path, err := exec.LookPath(name)
		if err == nil {
			return path
		}
	}
	return ""
}

func runTool(ctx context.Context, stdout, stderr io.Writer, tool string, args ...string) error {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	// The tools get SIGTERM and not SIGKILL, so that they can unmount and clean up.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(tool), err)
	}
	return nil
}
