package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/agentspec"
)

// fetcher downloads packages with the host's own package managers, and so through its mirrors and proxies, whether or
// not the engine's containers can have a network. It asks for the engine's platform, and runs no package's code.
type fetcher struct {
	// dir, inside scratch, gets what sandboxes will see.
	scratch, dir string
	arch         string
}

// platform is one architecture's name in each package manager.
type platform struct{ conda, npm, pip string }

var platforms = map[string]platform{
	"amd64": {"linux-64", "x64", "x86_64"},
	"arm64": {"linux-aarch64", "arm64", "aarch64"},
}

func (f *fetcher) fetch(ctx context.Context, in *pb.Install, values agentspec.Values) error {
	conda, badConda := packages("conda", in.GetConda(), values)
	npm, badNpm := packages("npm", in.GetNpm(), values)
	pip, badPip := packages("pip", in.GetPip(), values)
	if err := cmp.Or(badConda, badNpm, badPip, os.Mkdir(f.dir, 0o755)); err != nil {
		return err
	}
	target, known := platforms[f.arch]
	if !known && len(conda)+len(npm)+len(pip) > 0 {
		return fmt.Errorf("packages cannot be fetched for %s", f.arch)
	}
	var err error
	if len(conda) > 0 {
		flags := []string{"--platform", target.conda, "--relocate-prefix", agentPath + "/conda"}
		err = f.conda(ctx, filepath.Join(f.dir, "conda"), append(flags, conda...))
	}
	if err == nil && len(npm) > 0 {
		err = f.npm(ctx, target, npm)
	}
	if err == nil && len(pip) > 0 {
		err = f.pip(ctx, target, pythonVersion(conda), pip)
	}
	return err
}

func packages(manager string, written []string, values agentspec.Values) ([]string, error) {
	var specs []string
	for _, spec := range written {
		spec = values.Expand(spec, nil)
		if err := agentspec.CheckPackage(manager, spec); err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

func (f *fetcher) conda(ctx context.Context, prefix string, args []string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("it needs packages from conda-forge: put micromamba on the worker's PATH")
	}
	// Another platform's solver cannot look at the sandbox's C library, so it is told the oldest in common use.
	return f.run(ctx, []string{"CONDA_OVERRIDE_GLIBC=2.28"}, "micromamba", append([]string{"create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "--skip-run-link-scripts", "--no-pyc", "--always-copy"}, args...)...)
}

// tool finds a package manager on the host, or else gets it from conda-forge.
func (f *fetcher) tool(ctx context.Context, name, condaPackage string) (program string, env []string, err error) {
	if program, err := exec.LookPath(name); err == nil {
		return program, nil, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return "", nil, fmt.Errorf("it needs %s or micromamba on the worker's PATH", name)
	}
	return f.condaTool(ctx, name, condaPackage)
}

// condaTool gets a package manager for the host from conda-forge.
func (f *fetcher) condaTool(ctx context.Context, name string, condaPackages ...string) (program string, env []string, err error) {
	prefix := filepath.Join(f.scratch, name)
	bin := filepath.Join(prefix, "bin")
	env = []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")}
	return filepath.Join(bin, name), env, f.conda(ctx, prefix, condaPackages)
}

func (f *fetcher) npm(ctx context.Context, target platform, specs []string) error {
	npm, env, err := f.tool(ctx, "npm", "nodejs")
	if err != nil {
		return err
	}
	// npm builds a git dependency even when told to ignore scripts, so it gets no git.
	return f.run(ctx, env, npm, append([]string{"install", "--prefix", f.dir, "--ignore-scripts", "--git=false", "--no-audit", "--no-fund",
		"--no-update-notifier", "--engine-strict=false", "--loglevel=error", "--os=linux", "--cpu=" + target.npm, "--libc=glibc"}, specs...)...)
}

// pipFor finds a pip that can install for a version of Python, or for the stock image's if the version is empty.
// Whatever --python-version says, pip judges a package's markers and its range of Pythons by the one that runs pip.
func (f *fetcher) pipFor(ctx context.Context, python string) (program string, env []string, err error) {
	if python == "" {
		return f.tool(ctx, "pip3", "pip")
	}
	return f.condaTool(ctx, "pip3", "python="+python, "pip")
}

// pip takes only wheels, since building a source package runs its code.
func (f *fetcher) pip(ctx context.Context, target platform, python string, specs []string) error {
	pip, env, err := f.pipFor(ctx, python)
	if err != nil {
		return err
	}
	if err := writePlaceholderWheels(f.scratch, filepath.Join(f.dir, "conda")); err != nil {
		return fmt.Errorf("tell pip of conda's packages: %w", err)
	}
	args := []string{"install", "--quiet", "--disable-pip-version-check", "--target", filepath.Join(f.dir, "pip"), "--find-links", f.scratch,
		"--only-binary=:all:", "--no-compile", "--python-version", cmp.Or(python, stockPython), "--platform", "manylinux2014_" + target.pip}
	for glibc := 17; glibc <= 28; glibc++ {
		args = append(args, "--platform", fmt.Sprintf("manylinux_2_%d_%s", glibc, target.pip))
	}
	return f.run(ctx, env, pip, append(args, specs...)...)
}

const stockPython = "3.11"

var pythonSpec = regexp.MustCompile(`^python[=>~]+(3\.\d+)`)

// pythonVersion is that of the manifest's own Python, or empty if it installs none.
func pythonVersion(conda []string) string {
	for _, spec := range conda {
		found := pythonSpec.FindStringSubmatch(spec)
		if found != nil {
			return found[1]
		}
	}
	return ""
}

func (f *fetcher) run(ctx context.Context, env []string, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = f.scratch
	cmd.Env = append(os.Environ(), env...)
	cmd.WaitDelay = 5 * time.Second
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(program), err, tail(userInfo.ReplaceAll(output, []byte("//"))))
	}
	return nil
}

// A mirror's URL may hold a password, and the error goes into the run's records.
var userInfo = regexp.MustCompile(`//[^/@\s]+@`)

// tail is the end of a program's output, where it says what went wrong.
func tail(output []byte) string {
	const size = 600
	text := strings.TrimSpace(string(output))
	if len(text) > size {
		text = "…" + text[len(text)-size:]
	}
	return strings.ToValidUTF8(text, "")
}
