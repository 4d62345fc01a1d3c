package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/network"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/stock"
)

const (
	labelRecipe = "gauntlet.recipe"
	// Debian as a registry has it, and as it is bootstrapped where none answers.
	pulledDebian       = "debian:bookworm-slim"
	bootstrappedDebian = "gauntlet-debian:bookworm"
)

// UpdateStock builds a stock image, and the one that it starts from, unless they were built from today's recipes.
func (e *Engine) UpdateStock(ctx context.Context, recipe stock.Recipe, progress io.Writer) error {
	if parent, ok := stock.Find(recipe.Parent); ok {
		if err := e.UpdateStock(ctx, parent, progress); err != nil {
			return err
		}
	}
	found, err := e.docker.ImageInspect(ctx, recipe.Name)
	if err == nil && found.Config != nil && found.Config.Labels[labelRecipe] == recipe.Digest {
		return nil
	}
	return e.buildStock(ctx, recipe, progress)
}

// RebuildStock builds a stock image from fresh packages, whatever the engine has cached.
func (e *Engine) RebuildStock(ctx context.Context, recipe stock.Recipe, progress io.Writer) error {
	return e.buildRecipe(ctx, recipe, build.ImageBuildOptions{NoCache: true}, progress)
}

func (e *Engine) buildStock(ctx context.Context, recipe stock.Recipe, progress io.Writer) error {
	return e.buildRecipe(ctx, recipe, build.ImageBuildOptions{}, progress)
}

func (e *Engine) buildRecipe(ctx context.Context, recipe stock.Recipe, options build.ImageBuildOptions, progress io.Writer) (err error) {
	var from string
	if recipe.Parent != "" {
		from, err = e.Image(ctx, &pb.Image{Name: recipe.Parent})
	} else {
		from, err = e.debian(ctx, progress)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "Building %s.\n", recipe.Name)
	options.Tags = []string{recipe.Name}
	options.Labels = map[string]string{labelRecipe: recipe.Digest}
	// These recipes only fetch Debian's packages, which the host can reach even where a VPN or firewall stops the
	// engine's bridge. An engine that remaps users does not lend the host's network.
	if !e.remapsUsers {
		options.NetworkMode = network.NetworkHost
	}
	options.BuildArgs = proxyArguments()
	options.BuildArgs["FROM"] = &from
	return e.build(ctx, []*pb.File{{Path: "Dockerfile", Content: recipe.Dockerfile}}, options, progress)
}

// debian returns the image that stock images start from. GAUNTLET_DEBIAN_IMAGE names one in another registry.
func (e *Engine) debian(ctx context.Context, progress io.Writer) (string, error) {
	if name := os.Getenv("GAUNTLET_DEBIAN_IMAGE"); name != "" {
		return e.obtain(ctx, name, defaultBuildTime, func(ctx context.Context) error { return e.pull(ctx, name, progress) })
	}
	return e.images.get(ctx, e, "debian, by either route", keepImage, func(ctx context.Context) (string, error) {
		for _, name := range []string{pulledDebian, bootstrappedDebian} {
			has, err := e.HasImage(ctx, name)
			if has || err != nil {
				return name, err
			}
		}
		fmt.Fprintf(progress, "Pulling %s.\n", pulledDebian)
		noRegistry := e.pull(ctx, pulledDebian, progress)
		if noRegistry == nil {
			return pulledDebian, nil
		}
		fmt.Fprintln(progress, "No registry offers it, so Debian is made from its packages instead.")
		if err := e.bootstrap(ctx, progress); err != nil {
			return "", fmt.Errorf("%w; and as for %s, %w", err, pulledDebian, noRegistry)
		}
		return bootstrappedDebian, nil
	})
}

// bootstrap goes through a file, so that a tar that was cut short never becomes an image.
func (e *Engine) bootstrap(ctx context.Context, progress io.Writer) error {
	tar, err := os.CreateTemp("", "gauntlet-debian-*.tar")
	if err != nil {
		return err
	}
	defer os.Remove(tar.Name())
	defer tar.Close()
	if err := stock.Bootstrap(ctx, e.info.Arch, tar, progress); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if _, err := tar.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return e.importImage(ctx, bootstrappedDebian, tar, "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}
