// Package framework installs an outside agent from its manifest, and runs it in a sandbox one turn at a time.
package framework

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/agentspec"
	"github.com/gauntlet-grid/gauntlet/shared/digest"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// The paths are the same in every sandbox, and say nothing of an evaluation.
const (
	agentPath = "/opt/.agent"
	homePath  = "/var/lib/.agent"
)

// These bound an installation.
const (
	installTimeout = 20 * time.Minute
	installMemory  = 2 << 30
	installDisk    = 8 << 30
)

// Agent is a manifest whose files are ready on a host.
type Agent struct {
	manifest *pb.Manifest
	mounts   []sandbox.Mount
}

// Install makes a manifest's files available, once for each host.
func Install(ctx context.Context, host *sandbox.Host, manifest *pb.Manifest, log zerolog.Logger) (*Agent, error) {
	install := manifest.GetInstall()
	packageCount := len(install.GetConda()) + len(install.GetNpm()) + len(install.GetPip())
	if packageCount == 0 && !needsSandbox(install) {
		return &Agent{manifest: manifest}, nil
	}
	key := "agent-files-" + digest.Of(&pb.Manifest{Version: manifest.GetVersion(), Install: install})
	layer, err := host.Layer(ctx, key, func(ctx context.Context, layer *sandbox.LayerDraft) error {
		log.Info().Str("agent", manifest.GetName()).Str("version", manifest.GetVersion()).Msg("installing an agent")
		ctx, cancel := context.WithTimeout(ctx, installTimeout)
		defer cancel()
		return installInto(ctx, host, layer, manifest)
	})
	if err != nil {
		return nil, fmt.Errorf("install %s %s: %w", manifest.GetName(), manifest.GetVersion(), err)
	}
	return &Agent{manifest: manifest, mounts: []sandbox.Mount{{Layer: layer, Path: agentPath}}}, nil
}

// Mounts are what a sandbox needs to run the agent.
func (a *Agent) Mounts() []sandbox.Mount { return a.mounts }

func installInto(ctx context.Context, host *sandbox.Host, layer *sandbox.LayerDraft, manifest *pb.Manifest) error {
	scratch, err := os.MkdirTemp("", "gauntlet-agent-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	values := agentspec.Values{Agent: agentPath, Version: manifest.GetVersion()}
	f := &fetcher{scratch: scratch, dir: filepath.Join(scratch, "agent"), arch: host.Info().Arch}
	if err := f.fetch(ctx, manifest.GetInstall(), values); err != nil {
		return err
	}
	if err := writeInventory(f.dir); err != nil {
		return err
	}
	if err := layer.CopyDir(ctx, f.dir); err != nil {
		return err
	}
	if !needsSandbox(manifest.GetInstall()) {
		return nil
	}
	return runInstallScript(ctx, host, layer, manifest, values)
}

func needsSandbox(install *pb.Install) bool {
	return len(install.GetFiles()) > 0 || install.GetScript() != ""
}

// runInstallScript does the part of an install that runs the manifest's or the packages' own code, in a sealed sandbox.
func runInstallScript(ctx context.Context, host *sandbox.Host, layer *sandbox.LayerDraft, manifest *pb.Manifest, values agentspec.Values) error {
	image, err := host.Image(ctx, nil)
	if err != nil {
		return err
	}
	box, err := host.Start(ctx, sandbox.Spec{
		Attempt: "install " + manifest.GetName(),
		Image:   image,
		Mounts:  []sandbox.Mount{layer.Mount(agentPath)},
		Limits:  &pb.Limits{Memory: max(manifest.GetMemory(), installMemory), Disk: installDisk},
	})
	if err != nil {
		return err
	}
	defer box.Close()
	if err := box.WriteFiles(ctx, "", expandFiles(agentPath, manifest.GetInstall().GetFiles(), values)); err != nil {
		return err
	}
	script := values.Expand(manifest.GetInstall().GetScript(), shellword.QuoteIfNeeded)
	result, err := box.Exec(ctx, sandbox.Command{Argv: []string{"/bin/sh", "-ec", script}, Dir: agentPath, Combine: true})
	if err == nil && result.Exit != 0 {
		return fmt.Errorf("its install script exited with %d: %s", result.Exit, tail(result.Stdout))
	}
	return err
}
