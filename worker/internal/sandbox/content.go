package sandbox

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// An image's content is a digest that is equal on two hosts which have the same image. For a named image it covers the
// layers. An image that each host builds has other layers each time, if only for their timestamps, so its content covers what
// it was built from and the packages that it has.
//
// Runs store contents, so a change to what goes into one makes every run under way report that it mixes images.

const (
	inventoryTimeout = 2 * time.Minute
	// contentTTL is long, since an id always means the same image.
	contentTTL = 24 * time.Hour
)

//go:embed inventory.sh
var inventoryScript string

func contentOf(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// describeNamed returns the pin of the image that has this id, and that has or once had this name.
func (h *Host) describeNamed(ctx context.Context, name, id string) (*pb.ImagePin, error) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout+inventoryTimeout)
	defer cancel()
	image, err := h.backend.FindImage(ctx, id)
	if err != nil {
		return nil, err
	}
	pin := &pb.ImagePin{Name: name, Id: id}
	_, isStock := findStock(name)
	switch {
	case isStock && image.RecipeDigest != "":
		// An image that someone built on top of a stock one, and gave its name, has the same label but more layers.
		pin.Content = h.builtContent(ctx, id, image.RecipeDigest, fmt.Sprint(len(image.Layers)))
	case len(image.Layers) > 0:
		pin.Content = contentOf(slices.Concat([]string{image.Arch, image.Settings}, image.Layers)...)
		pin.RegistryDigest = registryDigest(name, image)
	}
	h.rememberContent(pin)
	return pin, nil
}

// describeBuild builds a task's Dockerfile if need be, and returns the pin of the result.
func (h *Host) describeBuild(ctx context.Context, spec *pb.Image) (*pb.ImagePin, error) {
	plan, err := h.planBuild(ctx, spec)
	if err != nil {
		return nil, err
	}
	id, err := h.buildPlanned(ctx, spec, plan)
	if err != nil {
		return nil, err
	}
	pin := &pb.ImagePin{Id: id}
	inputs := []string{plan.contextDigest}
	for _, name := range slices.Sorted(maps.Keys(plan.bases)) {
		base, err := h.describeNamed(ctx, name, plan.bases[name])
		if err != nil {
			return nil, err
		}
		base.RegistryDigest = ""
		pin.Bases = append(pin.Bases, base)
		inputs = append(inputs, base.GetContent())
	}
	if !slices.Contains(inputs, "") {
		pin.Content = h.builtContent(ctx, id, inputs...)
	}
	h.rememberContent(pin)
	return pin, nil
}

func (h *Host) rememberContent(pin *pb.ImagePin) {
	if pin.GetContent() != "" {
		h.idByContent.Store(pin.GetContent(), pin.GetId())
	}
}

// builtContent returns the content of an image that was built from these inputs, or "" if its packages cannot be listed.
// The image is then known by its id alone, which may draw a needless warning but hides nothing.
func (h *Host) builtContent(ctx context.Context, id string, inputs ...string) string {
	packages, err := h.images.get(ctx, "packages of "+id, contentTTL, func(ctx context.Context) (string, error) {
		return h.cachedPackages(ctx, id)
	})
	if err != nil && ctx.Err() == nil {
		h.options.Log.Debug().Err(err).Str("image", id).Msg("cannot list an image's packages")
	}
	if packages == "" {
		return ""
	}
	return contentOf(slices.Concat([]string{h.Info().Arch, packages}, inputs)...)
}

// cachedPackages is like digestPackages, but shares the result with later processes, since the first attempts on an image wait
// for it. If the cache cannot be written, the next process lists the packages again.
func (h *Host) cachedPackages(ctx context.Context, id string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return h.digestPackages(ctx, id)
	}
	file := filepath.Join(cache, "gauntlet", "images", contentOf(id, inventoryScript))
	saved, err := os.ReadFile(file)
	if err == nil && len(saved) > 0 {
		return string(saved), nil
	}
	packages, err := h.digestPackages(ctx, id)
	if packages != "" {
		_ = os.MkdirAll(filepath.Dir(file), 0o700)
		_ = renameio.WriteFile(file, []byte(packages), 0o600)
	}
	return packages, err
}

// digestPackages lists an image's packages in a sandbox of its own, so that no attempt sees a trace of it. It returns "" for a
// list that is not whole, and no error, since asking again would take as long and end the same way.
func (h *Host) digestPackages(ctx context.Context, id string) (string, error) {
	box, err := h.Start(ctx, Spec{Attempt: "inventory", Image: id, Limits: &pb.Limits{Output: MaxTransfer}})
	if err != nil {
		return "", err
	}
	defer box.Close()
	result, err := box.Exec(ctx, Command{Argv: []string{"/bin/sh", "-c", inventoryScript}, Timeout: inventoryTimeout})
	if err != nil || result.Exit != 0 || result.Cut > 0 {
		return "", err
	}
	lines := strings.Split(string(result.Stdout), "\n")
	slices.Sort(lines)
	return contentOf(lines...), nil
}
